"""Which row of an edge list is its header, and which columns are the ends."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError, listed
from mcbench.files.graph_formats import end_names
from mcbench.files.graph_formats.raw_graph import WEIGHT_NAMES
from mcbench.files.names import match_names
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import matches
from mcbench.files.tables.numbers import NUMBER, is_number

NAME_THE_ENDS = (
    "Name the two ends 'source' and 'target' in a header row, "
    "or give their columns (graph.columns, or columns= in Python)."
)
_SAMPLE = 1000
_NO_NODE = re.compile(r"|-|[\[(].*[\])]")
_INDEX_NAME = re.compile(r"|Unnamed: \d+|#")


@dataclass(frozen=True)
class EdgeTable:
    """The rows of an edge list below its header, and the two columns that are the ends."""

    body: Cells
    header: list[str] = field(default_factory=list)
    ends: tuple[int, int] = (0, 1)
    named: bool = False  # a header or the format says which columns are the ends
    given: bool = False  # the user says so
    doubts: tuple[str, ...] = ()

    @property
    def end_columns(self) -> list[pa.Array]:
        return [self.body.columns[at] for at in self.ends]

    @property
    def end_names(self) -> list[str]:
        return [self.header[at] for at in self.ends]

    @property
    def others(self) -> list[int]:
        """The other columns that hold anything, except an index."""
        return [
            at
            for at, column in enumerate(self.body.columns)
            if at not in self.ends
            and column.null_count < len(column)
            and not (at < min(self.ends) and self.header and _INDEX_NAME.fullmatch(self.header[at]))
        ]


def named_ends(cells: Cells) -> EdgeTable | None:
    """The table below a header that has known names for the two ends."""
    for at, header in enumerate(_possible_headers(cells)):
        if pairs := end_names.known_pairs(header):
            tables = [replace(_below(cells, at, header), ends=pair, named=True) for pair in pairs]
            if tables := [table for table in tables if cells.header or _heads(table, cells[:at])]:
                return _only_one(tables)
    return None


def given_ends(cells: Cells, wanted: list[str], comment: list[str]) -> EdgeTable:
    """The table with the ends that the user gave, by name or by position from 1."""
    if all(map(str.isdecimal, wanted)):
        ends = int(wanted[0]) - 1, int(wanted[1]) - 1
        if min(ends) < 0 or max(ends) >= len(cells.columns) or ends[0] == ends[1]:
            raise InputError(
                f"it has no columns {listed(wanted)}. "
                f"Give positions from 1 to {len(cells.columns)}."
            )
        table = named_ends(cells) or _split_header(EdgeTable(cells, ends=ends, given=True))
        return replace(table, ends=ends, given=True)
    headers = _possible_headers(cells)
    for at, header in enumerate([*headers, comment]):
        first, second = match_names(wanted, header).tolist()
        if min(first, second) >= 0 and first != second:
            table = _below(cells, at, header) if at < len(headers) else EdgeTable(cells, header)
            return replace(table, ends=(first, second), given=True)
    top = max(headers, key=lambda header: sum(map(bool, header)))
    raise InputError(
        f"it has no header with both {wanted[0]!r} and {wanted[1]!r}; its first row holds "
        f"{listed(top)}. Give two of its names, or two positions from 1."
    )


def leading_ends(cells: Cells, comment: list[str]) -> EdgeTable:
    """The table with its first two columns, after any index, as the ends."""
    top = cells.header or cells.row(0)
    if pairs := end_names.known_pairs(comment):
        table = _only_one([EdgeTable(cells, comment, pair, named=True) for pair in pairs])
        top_as_header = replace(table, body=cells[1:], header=top)
        if any(map(is_number, top)) or _like_edge(top_as_header):
            return table
    if len(top) > 2 and _INDEX_NAME.fullmatch(top[0]) and all(top[1:]):
        table = replace(_below(cells, 0, top), ends=(1, 2))
        numbers = table.body.columns[0]
        if not (matches(numbers, r"^\d+$").all() and len(numbers.unique()) == len(numbers)):
            raise InputError(f"it is no square matrix, and no edge list by name. {NAME_THE_ENDS}")
    else:
        table = _split_header(EdgeTable(cells))
    if not table.header or is_numbering(table.header):
        return table
    others = [table.header[at].lower() for at in table.others]
    known = end_names.is_pair(table.end_names) or all(name in WEIGHT_NAMES for name in others)
    if not known or any(name.lower() in WEIGHT_NAMES[:-1] for name in table.end_names):
        raise InputError(f"its header ({listed(table.header, 8)}) is not known. {NAME_THE_ENDS}")
    return table


def without_units(table: EdgeTable) -> EdgeTable:
    """Leave out a row such as `-,-,km` or `[id],[id],[km]` below the header."""
    if not table.header or len(table.body) < 2:
        return table
    below = replace(table, body=table.body[1:], header=table.body.row(0))
    no_nodes = all(_NO_NODE.fullmatch(cell) for cell in below.end_names)
    if no_nodes and _names_weights(below) and not _recurs(below.end_names, below.end_columns):
        return replace(table, body=below.body)
    return table


def is_numbering(header: list[str]) -> bool:
    """Whether a row is what pandas writes above columns without names, after any index."""
    names = header[1:] if header[:1] == [""] else header
    return names == [str(at) for at in range(len(names))]


def share_a_name(first: pa.Array, second: pa.Array) -> bool:
    return bool(pc.any(pc.is_in(first, second.drop_null())).as_py())


def _possible_headers(cells: Cells) -> list[list[str]]:
    """The first rows, down to the first with numbers."""
    if cells.header:
        return [cells.header]
    rows = cells.head()
    last = next((at for at, row in enumerate(rows) if sum(map(is_number, row)) > 1), len(rows))
    return rows[: last + 1]


def _below(cells: Cells, row: int, header: list[str]) -> EdgeTable:
    body = cells if cells.header else cells[row + 1 :].without_repeats_of(header)
    return EdgeTable(body, header)


def _only_one(tables: list[EdgeTable]) -> EdgeTable:
    """Of several pairs of columns with fitting names, the ends are those that share nodes."""
    fitting = tables if len(tables) == 1 else [t for t in tables if share_a_name(*t.end_columns)]
    if len(fitting) != 1:
        header = listed(tables[0].header)
        raise InputError(f"several of its columns ({header}) may be the ends. {NAME_THE_ENDS}")
    return fitting[0]


def _heads(table: EdgeTable, titles: Cells) -> bool:
    """Whether a row with names for ends is a header, and no edge from `start` to `end`."""
    above = [row[at] for row in titles.head() if all(row) for at in table.ends]
    if set(above) & set(table.end_names) or _recurs(above, table.end_columns):
        return False
    # Without a header, the ends of an edge would stand in the first two columns.
    later = min(table.ends) > 0 and not is_number(table.header[0])
    if later or end_names.is_sure_pair(table.end_names):
        return True
    return _names_weights(table) or (len(table.body) > 0 and not _like_edge(table))


def _names_weights(table: EdgeTable) -> bool:
    """Whether a word stands above a further column of numbers."""
    return any(
        table.header[at]
        and not is_number(table.header[at])
        and _all_numbers(table.body.columns[at])
        for at in table.others
    )


def _like_edge(table: EdgeTable) -> bool:
    """Whether the header's row has a node that comes again, or is named as the nodes below are."""
    names = table.end_names
    below = {name for column in table.end_columns for name in column[:_SAMPLE].drop_null().tolist()}
    shapes = {re.sub(r"\d+", "0", name) for name in below}
    return (
        all(re.sub(r"\d+", "0", name) in shapes for name in names)
        or any(end_names.continues(names, name) for name in below)
        or _recurs(names, table.end_columns)
    )


def _split_header(table: EdgeTable) -> EdgeTable:
    """Set titles and a header apart from the edges, where no known names mark them."""
    cells = table.body
    if cells.header:
        return replace(table, header=cells.header)
    rows = cells.head()
    if start := _rows_above_numbers(table, rows):
        return replace(_below(cells, start - 1, rows[start - 1]), ends=table.ends)
    top, line = rows[0], f"line {cells.lines[0]} ({listed(filter(None, rows[0]), 8)})"
    headed = replace(_below(cells, 0, top), ends=table.ends)
    if not table.given and _are_counts(top, replace(table, body=cells[1:])):
        raise InputError(
            f"{line} may be a header or an edge: it fits the counts of nodes and edges. "
            "Delete it if it holds counts, and otherwise put the header 'source,target' above it."
        )
    if is_numbering(top) and cells.separator != " " and len(cells) > 1:
        if not top[0] or not any(map(_all_numbers, headed.end_columns)):
            return headed
        if len(headed.body) < len(cells) - 1:
            return table  # the same edge comes again, so either reading gives one graph
        is_edge = len(top) == 2 and _recurs(top, headed.end_columns)
    elif _names_weights(headed):
        return headed
    elif _like_edge(headed) or _has_weight(headed):
        if not end_names.known_pairs(top):
            return table
        is_edge = True
    elif len(headed.body) and end_names.is_pair(headed.end_names):
        return headed
    elif all(map(is_number, top)) and (not len(headed.body) or _all_numbers(headed.end_columns[0])):
        return table
    else:
        is_edge = False
    if is_edge or table.given:
        return replace(table, doubts=(f"took {line} for an edge, not a header",))
    raise InputError(f"{line} may be a header or an edge. {NAME_THE_ENDS}")


def _rows_above_numbers(table: EdgeTable, rows: list[list[str]]) -> int:
    """Count the rows of words above numbered nodes."""
    start = next((at for at, row in enumerate(rows) if any(map(is_number, row))), 0)
    words = [row[at] for row in rows[:start] for at in table.ends]
    if not start or (start > 1 and len(set(words)) < len(words)):
        return 0
    return start if all(_all_numbers(column[start:]) for column in table.end_columns) else 0


def _are_counts(top: list[str], below: EdgeTable) -> bool:
    """Whether a row holds the number of rows below it, and another fit for the number of nodes."""
    counts = [int(cell) for cell in top if cell.isdecimal() and len(cell) < 10]
    rows = len(below.body)
    if rows < 2 or len(counts) < max(sum(map(bool, top)), 2):
        return False
    if len(counts) == 2:
        orders = [counts, counts[::-1]]
    else:  # nodes and edges before a flag, or rows, columns and entries
        orders = [counts[1:3] if counts[0] == counts[1] else counts[:2]]
    # An undirected edge may be listed in both directions.
    fits = [(nodes, edges) for nodes, edges in orders if rows in (edges, 2 * edges)]
    if not fits:
        return False
    names = pa.concat_arrays(below.end_columns).drop_null().unique()
    numbered = matches(names, r"^\d{1,9}$").all()
    highest = np.max(names.cast(pa.int64()), initial=0) if numbered else len(names)
    # Nodes without links are counted too.
    return any(
        nodes == len(names) or (edges == rows and highest <= nodes <= 2 * highest)
        for nodes, edges in fits
    )


def _has_weight(table: EdgeTable) -> bool:
    return any(is_number(table.header[at]) for at in table.others)


def _all_numbers(column: pa.Array) -> bool:
    cells = column.drop_null()
    return len(cells) > 0 and all(
        matches(part, NUMBER).all() for part in (cells[:_SAMPLE], cells[_SAMPLE:])
    )


def _recurs(names: list[str], columns: list[pa.Array]) -> bool:
    return any(share_a_name(column, pa.array(names, pa.string())) for column in columns)
