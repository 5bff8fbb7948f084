"""Edge lists in tables. A reading stands only if all rows bear it out."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from mcbench.errors import InputError, listed
from mcbench.files.graph_formats import end_names
from mcbench.files.graph_formats.edge_header import (
    NAME_THE_ENDS,
    EdgeTable,
    is_numbering,
    share_a_name,
    without_units,
)
from mcbench.files.graph_formats.node_names import number_nodes
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.names import counts_up
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import flags, matches
from mcbench.files.tables.delimited import MARKED
from mcbench.files.tables.numbers import NUMBER, is_number
from mcbench.graphs.graph import require_size

MAX_UNNAMED_COLUMNS = 4  # two ends, a weight and a time
_SAMPLE = 10_000
_MATRIX_ENTRY = r"(?i)^(-?[01]([.,]0+(e\+0+)?)?|true|false)$"
_HALF_BRACKET = r"^[^(\[{]*[)\]}]|[(\[{][^)\]}]*$|^\{.*\}$"
_QUOTE_NAMES = "Separate the ends by a comma or a tab, and put names with separators in quotes."

Pairs = Int[np.ndarray, "rows 2"]


def edge_graph(table: EdgeTable, form: str | None = None) -> RawGraph:
    """Link the two ends of each row. Nodes come in the order in which they are first named."""
    if not len(table.body):
        raise InputError("it has a header but no edges. Export it again, with its rows.")
    table = without_units(table)
    _require_whole_rows(table)
    names, pairs = number_nodes(table.end_columns)
    _require_whole_names(table, names, pairs)
    if not table.given:
        if not table.named:
            _require_nodes(table, names, pairs)
        if not (table.named or table.header) or (table.header and is_numbering(table.header)):
            _require_weights(table, names, pairs)
        _refuse_third_end(table)
        _refuse_all_pairs(table, len(names))
    require_size(len(names))
    dropped = ("weights and other columns",) if table.others else ()
    form = form or _described(table)
    return RawGraph(form, len(names), pairs, names.tolist(), dropped, table.doubts)


def refuse_rows(cells: Cells, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        at = int(wrong.argmax())
        shown = ", ".join(filter(None, cells.row(at)))[:80]
        raise InputError(f"line {cells.lines[at]} ({shown!r}) {problem}")


def _described(table: EdgeTable) -> str:
    def title(at: int) -> str:
        name = table.header[at] if table.header else ""
        return repr(name) if name else f"column {at + 1}"

    parts = [f"ends {title(table.ends[0])} and {title(table.ends[1])}"]
    if not table.header:
        parts.insert(0, "no header")
    if table.others:
        parts.append(f"left out {listed(map(title, table.others), 6)}")
    return f"an edge list ({'; '.join(parts)})"


def _require_whole_rows(table: EdgeTable) -> None:
    body, header = table.body, table.header
    first, second = (flags(end.is_null()) for end in table.end_columns)
    refuse_rows(
        body,
        first | second,
        "does not name two nodes. Complete or delete it; a node without links may be given twice.",
    )
    if header and not header[-1] and len(header) - 1 not in table.ends:
        refuse_rows(
            body,
            flags(body.columns[-1].is_valid()),
            "has more cells than the header. Name every column, and quote names with separators.",
        )
    # Between spaces, a name of two words moves every cell after it.
    spaced = body.separator == " " and any(_words(body.columns[at]) for at in table.others[:1])
    if table.others and (not header or spaced):
        filled = body.filled()
        refuse_rows(
            body,
            filled != filled[0],
            f"differs in length from line {body.lines[0]}. Give one edge in each row, and no "
            f"line of counts. {_QUOTE_NAMES}",
        )


def _require_whole_names(table: EdgeTable, names: pa.Array, pairs: Pairs) -> None:
    """Refuse names which show that a row was cut in the wrong place, or is no edge."""
    body = table.body
    numeric = flags(pc.ascii_is_decimal(names))
    if numeric.all():
        return
    if body.separator is not None and (marked := matches(names, MARKED)).any():
        refuse_rows(
            body,
            marked[pairs[:, 0]] & ~marked[pairs[:, 1]].any(),
            "may be an edge or a comment. Put a space after a comment's mark, or rename the node.",
        )
    if body.separator is not None and (split := matches(names, r"[;\t\n]")).any():
        refuse_rows(
            body,
            split[pairs].any(axis=1),
            "has a separator inside a name. Use one separator throughout, or rename the node.",
        )
    if table.given:
        return
    if not table.header and (halves := matches(names, _HALF_BRACKET)).any():
        refuse_rows(body, halves[pairs].any(axis=1), f"is cut within brackets. {_QUOTE_NAMES}")
    if (lists := matches(names, r"^[\[{].*[\]}]$")).any() and lists[pairs[:, 1]].all():
        refuse_rows(body, ~lists[pairs[:, 0]], "has a list for an end. Give one edge in each row.")
    last, earlier = pairs[-1], pairs[:-1].max(initial=-1)
    if len(pairs) > 2 and last[0] > earlier and not numeric[last[0]]:
        among_numbers = numeric[: earlier + 1].all() and last[1] > earlier
        if among_numbers or re.match(r"(?i)(grand )?(total|sum)\b", names[last[0]].as_py()):
            refuse_rows(body[-1:], np.ones(1, bool), "may be a footer. Delete it, or move it up.")


def _require_nodes(table: EdgeTable, names: pa.Array, pairs: Pairs) -> None:
    """Refuse leading columns that look like anything but the two ends of a graph's edges."""
    body = table.body
    few = len(names) <= 3 and (len(body) > 2 or bool(table.others))
    entries = few and len(body) > 1 and matches(names, _MATRIX_ENTRY).all()
    fractions = matches(names[:_SAMPLE], r"^-?\d*[.,]\d*[1-9]\d*([eE].*)?$")
    measured = fractions.any() and (
        matches(names[:_SAMPLE], r"^-?0[.,]|\d[eE][-+]\d").any() or not _ends_overlap(pairs)
    )
    unnamed = not table.header or is_numbering(table.header)
    if entries or measured or (unnamed and len(table.others) + 2 > MAX_UNNAMED_COLUMNS):
        raise InputError(
            f"its {len(body):,} rows and {len(body.columns):,} columns are no square matrix. Give "
            "an adjacency matrix, not an incidence or bipartite one. "
            f"For an edge list: {NAME_THE_ENDS}"
        )
    if not unnamed and not end_names.is_pair(table.end_names):
        first, second = table.end_names
        refuse_rows(
            body,
            pairs[:, 0] == pairs[:, 1],
            f"may link two kinds of node, {first!r} and {second!r}, that share ids. If so, put a "
            f"letter before the ids of one kind. If not: {NAME_THE_ENDS}",
        )


def _require_weights(table: EdgeTable, names: pa.Array, pairs: Pairs) -> None:
    """Refuse further columns without names that may hold nodes, or parts of their names."""
    if not table.others:
        return
    first, second = (end[:_SAMPLE] for end in table.end_columns)
    overlap = _ends_overlap(pairs)
    # "a,1 b,2" has two cells between spaces as well as three between commas.
    cut_badly = not overlap and matches(second, " ").all() and not matches(first, " ").any()
    for at in table.others:
        column = table.body.columns[at]
        if (words := _words(column)) is not None:
            # Without a shared node, only a column of few kinds is surely no end.
            kinds = table.body.separator != " " and len(words) <= len(second.unique())
            repeats = len(first.unique()) < len(first)
            cut_badly |= share_a_name(names, words) or not (overlap or (kinds and repeats))
        elif not overlap:
            cut_badly |= share_a_name(second, column[:_SAMPLE]) and not is_number(first[0].as_py())
    if cut_badly:
        raise InputError(
            f"its rows have {len(table.body.columns)} cells, and the first two may not be the "
            "ends: a name may hold a separator, or the first column may name the edges. "
            + NAME_THE_ENDS
        )
    third = table.body.columns[table.others[0]]
    if _like_edge_ids(first.tolist(), second.tolist(), third[:_SAMPLE].tolist()):
        raise InputError(f"its first column may name the edges or their ends. {NAME_THE_ENDS}")
    if _like_third_end(third, table.end_columns, names):
        raise InputError(f"its third column may hold weights or a third end. {NAME_THE_ENDS}")


def _like_edge_ids(first: list[str], second: list[str], third: list[str]) -> bool:
    """Whether the first column may number the rows, and the next two be the ends."""
    if not len(set(first)) == len(first) > 1 or set(third) == {"1"}:
        return False
    if any(re.fullmatch(r"\d*[.,]\d*[1-9]\d*", cell) for cell in third):
        return False
    shared = set(second) & set(third)
    if len(set(third)) > 1 and 2 * len(shared) >= len(set(second)):
        return True
    if not (counts_up(first) and all(map(str.isdecimal, second + third))):
        return False
    # A path may be listed from its start, and a tree by child and parent.
    steps = np.array(second, float) - np.array(first, float)
    return not ((steps[:-1] == 1).all() or (steps < 0).all())


def _like_third_end(column: pa.Array, ends: list[pa.Array], names: pa.Array) -> bool:
    """Whether a column names many of the nodes, and never one that its own row has already."""
    values = column[:_SAMPLE].unique()
    nodes = pc.sum(pc.is_in(names, values)).as_py()
    if nodes < 3 or 4 * nodes < 3 * len(values) or 3 * nodes < min(len(names), _SAMPLE):
        return False
    return not any(pc.any(pc.equal(column, end)).as_py() for end in ends)


def _refuse_third_end(table: EdgeTable) -> None:
    for at in table.others if table.header else ():
        if end_names.continues(table.end_names, table.header[at]):
            raise InputError(
                f"its column {table.header[at]!r} holds a third end. Give one edge in each row, "
                "or the two columns to read (graph.columns, or columns= in Python)."
            )


def _refuse_all_pairs(table: EdgeTable, nodes: int) -> None:
    """Refuse a matrix in long form, which would read as the complete graph."""
    if len(table.others) == 1 and nodes > 3 and 2 * len(table.body) >= nodes * (nodes - 1):
        first, second = table.end_columns
        zero = matches(table.body.columns[table.others[0]], r"(?i)^(0([.,]0*)?(e\+0+)?|false)$")
        refuse_rows(
            table.body,
            zero & flags(pc.not_equal(first, second)),
            "may be a pair without a link, since every pair of nodes is listed. Delete the rows "
            "with 0, or, if they are edges, that column.",
        )


def _ends_overlap(pairs: Pairs) -> bool:
    is_first = np.zeros(pairs.max() + 1, bool)
    is_first[pairs[:, 0]] = True
    return bool(is_first[pairs[:, 1]].any())


def _words(column: pa.Array) -> pa.Array | None:
    """The cells that are no numbers, if there are any."""
    try:
        column.cast(pa.float64())
    except pa.ArrowInvalid:
        distinct = column.drop_null().unique()
        if len(words := distinct.filter(~matches(distinct, NUMBER))):
            return words
    return None
