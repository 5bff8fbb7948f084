"""Finds the layout of an edge list: which row is its header, and which columns are the ends."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError, listed
from mcbench.files.graph_formats import end_names
from mcbench.files.graph_formats.layout import INDEX_HEADING, EdgeLayout, Ends, is_numbering
from mcbench.files.graph_formats.weights import WEIGHT_NAMES
from mcbench.files.names import match_names
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import matches
from mcbench.files.tables.numbers import NUMBER, is_number

NAME_THE_ENDS = (
    "Name the two ends 'source' and 'target' in a header row, "
    "or give their columns (graph.columns, or columns= in Python). "
    "For positions, head the columns x and y, or lat and lon, and give graph.neighbours."
)
SAMPLE_ROWS = 10_000  # so many rows show what a column is like


def given_ends(cells: Cells, wanted: list[str], commented_header: list[str]) -> EdgeLayout:
    """Return an edge list's layout, given the two columns that hold each edge's end nodes.

    `wanted` has their names, or their positions from 1. Names are sought in the first rows, and
    then in `commented_header`, a header that stood in a comment. Refuse columns that are not there.
    """
    if all(map(str.isdecimal, wanted)):
        ends = int(wanted[0]) - 1, int(wanted[1]) - 1
        if min(ends) < 0 or max(ends) >= len(cells.columns):
            raise InputError(
                f"it has no columns {listed(wanted)}. "
                f"Give positions from 1 to {len(cells.columns)}."
            )
        layout = named_ends(cells) or _with_any_header(EdgeLayout(cells, [], ends, Ends.GIVEN))
        return replace(layout, ends=ends, known=Ends.GIVEN)
    headers = possible_headers(cells)
    for row, header in enumerate([*headers, commented_header]):
        first, second = match_names(wanted, header).tolist()
        if min(first, second) >= 0:
            layout = EdgeLayout(cells, header, (first, second), Ends.GIVEN)
            return _below(layout, row) if row < len(headers) else layout
    top = max(headers, key=lambda header: sum(map(bool, header)))
    raise InputError(
        f"it has no header with both {wanted[0]!r} and {wanted[1]!r}; its first row holds "
        f"{listed(top)}. Give two of its names, or two positions from 1."
    )


def named_ends(cells: Cells) -> EdgeLayout | None:
    """Find an edge list's layout by a header such as `source,target`; None without one."""
    for row, header in enumerate(possible_headers(cells)):
        pairs = end_names.known_pairs(header)
        layouts = [_below(EdgeLayout(cells, [], ends, Ends.NAMED), row) for ends in pairs]
        if not cells.header:
            layouts = [layout for layout in layouts if _is_header(layout, cells, row)]
        if layouts:
            return _only_one(layouts)
    return None


def leading_ends(cells: Cells, commented_header: list[str]) -> EdgeLayout:
    """Return an edge list's layout, where no header row has known names for the ends' columns.

    Those columns are then the ones that a header in a comment names, or else the first two after
    any index.
    """
    top = cells.header or cells.row(0)
    if pairs := end_names.known_pairs(commented_header):
        layout = _only_one(
            [EdgeLayout(cells, commented_header, ends, Ends.NAMED) for ends in pairs]
        )
        if any(map(is_number, top)) or _is_like_an_edge(
            replace(layout, body=cells[1:], header=top)
        ):
            return layout
    if len(top) > 2 and re.fullmatch(INDEX_HEADING, top[0]):
        layout = _below(EdgeLayout(cells, ends=(1, 2)), 0)
        index = layout.body.columns[0]
        if not (matches(index, r"^\d+$").all() and len(index.unique()) == len(index)):
            raise InputError(f"it is no square matrix, and no edge list by name. {NAME_THE_ENDS}")
    else:
        layout = _with_any_header(EdgeLayout(cells))
    if not is_numbering(layout.header):
        _require_plain_header(layout)
    return layout


def share_a_name(first: pa.Array, second: pa.Array) -> bool:
    """Tell whether two columns have a cell in common, other than a blank."""
    return bool(pc.any(pc.is_in(first, second.drop_null())).as_py())


def possible_headers(cells: Cells) -> list[list[str]]:
    """Return the rows that may be the header: the first ones, down to the first with numbers."""
    if cells.header:
        return [cells.header]
    rows = cells.head()
    numeric = (row for row, texts in enumerate(rows) if sum(map(is_number, texts)) > 1)
    return rows[: next(numeric, len(rows)) + 1]


def _below(layout: EdgeLayout, row: int) -> EdgeLayout:
    """Return the layout with this row of its body as the header, and the edges below it."""
    if layout.body.header:  # the format sets the header apart
        return _without_units(replace(layout, header=layout.body.header))
    header = layout.body.row(row)
    body = layout.body[row + 1 :].without_repeats_of(header)
    return _without_units(replace(layout, body=body, header=header))


def _without_units(layout: EdgeLayout) -> EdgeLayout:
    """Return the layout without a row of units, such as `-,-,km`, just below its header."""
    if not len(layout.body):
        return layout
    units = replace(layout, body=layout.body[1:], header=layout.body.row(0))
    no_nodes = all(re.fullmatch(r"|-|[\[(].*[\])]", cell) for cell in units.end_headings)
    if no_nodes and _has_word_above_numbers(units) and not _names_a_node(units.end_headings, units):
        return replace(layout, body=units.body)
    return layout


def _only_one(layouts: list[EdgeLayout]) -> EdgeLayout:
    """Return the only one of these layouts, or the only one whose two ends share nodes.

    Refuse the table if that leaves none, or several.
    """
    header = listed(layouts[0].header)
    if len(layouts) > 1:
        layouts = [layout for layout in layouts if share_a_name(*layout.end_columns)]
    if len(layouts) != 1:
        raise InputError(f"several of its columns ({header}) may be the ends. {NAME_THE_ENDS}")
    return layouts[0]


def _require_plain_header(layout: EdgeLayout) -> None:
    """Refuse a header that gives no reason to take its first two columns for the ends."""
    only_weights = all(layout.header[column].lower() in WEIGHT_NAMES for column in layout.others)
    is_weight = any(heading.lower() in WEIGHT_NAMES[:-1] for heading in layout.end_headings)
    if is_weight or not (only_weights or end_names.is_pair(layout.end_headings)):
        raise InputError(f"its header ({listed(layout.header, 8)}) is not known. {NAME_THE_ENDS}")


def _is_header(layout: EdgeLayout, cells: Cells, row: int) -> bool:
    """Tell whether a row with known names for the ends is really the header.

    It might instead be an edge between nodes that are called, say, `start` and `end`.
    """
    above = [title[end] for title in cells[:row].head() if all(title) for end in layout.ends]
    if above and _names_a_node(above, replace(layout, body=cells[row:])):
        return False  # the rows above it are edges too
    # Without a header, the ends of an edge would stand in the first two columns.
    in_later_columns = min(layout.ends) > 0 and not is_number(layout.header[0])
    if in_later_columns or end_names.is_sure_pair(layout.end_headings):
        return True
    return _has_word_above_numbers(layout) or (
        len(layout.body) > 0 and not _is_like_an_edge(layout)
    )


def _with_any_header(bare: EdgeLayout) -> EdgeLayout:
    """Return the layout with any titles and header set apart from the edges.

    This is for a table in which no known names mark the header. Refuse one whose first row may as
    well be a header as an edge.
    """
    cells = bare.body
    if header_rows := 1 if cells.header else _rows_above_numbers(bare):
        return _below(bare, header_rows - 1)
    headed = _below(bare, 0)
    line = f"line {cells.lines[0]} ({listed(filter(None, headed.header), 8)})"
    if bare.known is not Ends.GIVEN and _holds_counts(headed.header, replace(bare, body=cells[1:])):
        raise InputError(
            f"{line} may be a header or an edge: it fits the counts of nodes and edges. "
            "Delete it if it holds counts, and otherwise put the header 'source,target' above it."
        )
    verdict = _judge_first_row(headed, len(cells))
    if verdict in ("header", "edge"):
        return headed if verdict == "header" else bare
    if verdict == "likely edge" or bare.known is Ends.GIVEN:
        return replace(bare, doubts=(f"took {line} for an edge, not a header",))
    raise InputError(f"{line} may be a header or an edge. {NAME_THE_ENDS}")


def _judge_first_row(
    headed: EdgeLayout, rows: int
) -> Literal["header", "edge", "likely edge", "either"]:
    """Judge whether an edge list's first row is a header or an edge.

    `headed` is the layout that takes it for the header, and `rows` counts all the table's rows.
    """
    top = headed.header
    if is_numbering(top) and headed.body.separator != " " and rows > 1:  # perhaps from pandas
        if not top[0] or not any(map(all_numbers, headed.end_columns)):
            return "header"
        if len(headed.body) < rows - 1:
            return "edge"  # the same row comes again, so either reading gives one graph
        return "likely edge" if len(top) == 2 and _names_a_node(top, headed) else "either"
    if _has_word_above_numbers(headed):
        return "header"
    # pandas heads a stacked matrix level_0,level_1,0.
    has_weight = any(is_number(top[column]) for column in headed.others) and top[0] != "level_0"
    if has_weight or _is_like_an_edge(headed):
        return "likely edge" if end_names.known_pairs(top) else "edge"
    return "header" if len(headed.body) and end_names.is_pair(headed.end_headings) else "either"


def _has_word_above_numbers(layout: EdgeLayout) -> bool:
    """Tell whether the header has a word above a column of numbers, other than the ends."""
    headings = ((layout.header[column], layout.body.columns[column]) for column in layout.others)
    return any(word and not is_number(word) and all_numbers(cells) for word, cells in headings)


def _is_like_an_edge(layout: EdgeLayout) -> bool:
    """Tell whether the supposed header may be an edge, as its two ends look like the nodes.

    They do if they come again as nodes, or are spelled like those below.
    """
    headings = layout.end_headings
    sample = pa.concat_arrays([column[:SAMPLE_ROWS] for column in layout.end_columns])
    nodes = sample.drop_null().unique().tolist()
    spellings = set(map(_spelling, nodes or ["0"]))  # a lone row of numbers is an edge
    return spellings.issuperset(map(_spelling, headings)) or _names_a_node(headings, layout)


def _spelling(name: str) -> str:
    """Return a name with 0 in place of each number, so that `bus7` and `bus12` are alike."""
    return "0" if is_number(name) else re.sub(r"\d+", "0", name)


def _rows_above_numbers(layout: EdgeLayout) -> int:
    """Count the rows of words, such as titles and a header, above edges between numbered nodes.

    Return 0 if there are none, or if those words repeat, as the names of nodes do.
    """
    rows = layout.body.head()
    start = next((row for row, texts in enumerate(rows) if any(map(is_number, texts))), 0)
    words = [texts[end] for texts in rows[:start] for end in layout.ends]
    if not start or (start > 1 and len(set(words)) < len(words)):
        return 0
    return start if all(all_numbers(column[start:]) for column in layout.end_columns) else 0


def _holds_counts(top: list[str], below: EdgeLayout) -> bool:
    """Tell whether a row may hold the numbers of nodes and of edges of the list below it."""
    counts, rows = [int(cell) for cell in top if re.fullmatch(r"\d{1,9}", cell)], len(below.body)
    if rows < 2 or len(counts) < max(sum(map(bool, top)), 2):
        return False
    if len(counts) > 2:  # nodes and edges before a flag, or rows, columns and entries
        orders = [counts[1:3] if counts[0] == counts[1] else counts[:2]]
    else:
        orders = [counts, counts[::-1]]
    # An undirected edge may be listed in both directions.
    if not (fitting := [(nodes, edges) for nodes, edges in orders if rows in (edges, 2 * edges)]):
        return False
    names = pa.concat_arrays(below.end_columns).drop_null().unique()
    numbered = matches(names, r"^\d{1,9}$").all()
    highest = np.max(names.cast(pa.int64()), initial=0) if numbered else len(names)
    # Nodes without links are counted too.
    return any(
        nodes == len(names) or (edges == rows and highest <= nodes <= 2 * highest)
        for nodes, edges in fitting
    )


def all_numbers(column: pa.Array) -> bool:
    """Tell whether a column holds numbers, and otherwise only blanks."""
    cells = column.drop_null()
    parts = cells[:SAMPLE_ROWS], cells[SAMPLE_ROWS:]  # a column of words fails on the first
    return len(cells) > 0 and all(matches(part, NUMBER).all() for part in parts)


def _names_a_node(names: list[str], layout: EdgeLayout) -> bool:
    """Tell whether one of these names is an end of an edge in the layout's body."""
    return any(share_a_name(end, pa.array(names, pa.string())) for end in layout.end_columns)
