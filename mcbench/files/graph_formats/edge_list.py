"""Reads an edge list by its layout, and refuses a layout that the rows do not bear out."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from mcbench.errors import InputError, counted
from mcbench.files.graph_formats import end_names, weights
from mcbench.files.graph_formats.edge_header import NAME_THE_ENDS, SAMPLE_ROWS, share_a_name
from mcbench.files.graph_formats.layout import MAX_UNNAMED_COLUMNS, EdgeLayout, Ends, is_numbering
from mcbench.files.graph_formats.node_names import number_nodes
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.graph_formats.service import out_of_service
from mcbench.files.names import counts_up
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import flags, matches
from mcbench.files.tables.delimited import MARKED
from mcbench.files.tables.numbers import NUMBER, is_number

_MATRIX_ENTRY = r"(?i)^(-?[01]([.,]0+(e\+0+)?)?|true|false)$"
_FRACTION = r"^-?\d*[.,]\d*[1-9]\d*([eE].*)?$"
_HALF_BRACKET = r"^[^(\[{]*[)\]}]|[(\[{][^)\]}]*$|^\{.*\}$"
_QUOTE_NAMES = "Separate the ends by a comma or a tab, and put names with separators in quotes."

Pairs = Int[np.ndarray, "rows 2"]  # the positions of each row's ends among the names


def read_edges(layout: EdgeLayout) -> RawGraph:
    """Read an edge list as a graph, with an edge between the two nodes that each row names.

    Nodes come in the order in which they are first named.
    """
    _require_whole_rows(layout)
    names, pairs = number_nodes(layout.end_columns)
    has_words = not pc.all(pc.ascii_is_decimal(names)).as_py()
    if has_words and layout.body.separator:
        _refuse_stray_marks(layout.body, names, pairs)
    if has_words and layout.known is not Ends.GIVEN:
        _refuse_brackets(layout, names, pairs)
        _refuse_footer(layout.body, names, pairs)
    if layout.known is Ends.ASSUMED:
        _refuse_matrix(layout, names, pairs)
        if not is_numbering(layout.header):
            _refuse_two_kinds_of_node(layout, pairs)
        elif layout.others:
            _refuse_other_ends(layout, names, pairs)
    if layout.known is not Ends.GIVEN:
        _refuse_third_end(layout)
    return _with_other_columns(RawGraph(str(layout), len(names), pairs, names.tolist()), layout)


def _with_other_columns(graph: RawGraph, layout: EdgeLayout) -> RawGraph:
    """Return the graph without edges that are out of service, and able to read its weights."""
    is_out, status_columns, doubts = out_of_service(layout)
    graph = replace(graph, doubts=layout.doubts + doubts)
    columns = [column for column in layout.others if column not in status_columns]
    others = replace(layout.body, columns=[layout.body.columns[column] for column in columns])
    if is_out.any():
        dropped = (counted(int(is_out.sum()), "out-of-service line"),)
        graph, others = replace(graph, pairs=graph.pairs[~is_out], dropped=dropped), others[~is_out]
    if not columns:
        return graph
    if is_numbering(layout.header):  # the weights then follow the ends
        before = sum(column < max(layout.ends) for column in columns)
        others, headings = replace(others, columns=others.columns[before:]), []
    else:
        headings = [layout.header[column] for column in columns]
    read_links = partial(weights.from_columns, graph.pairs, others, headings)
    return replace(
        graph,
        dropped=("weights and other columns", *graph.dropped),
        read_links=read_links,
        read_distances=partial(read_links, any_heading=True),
    )


def _refuse_rows(cells: Cells, wrong: np.ndarray, problem: str) -> None:
    """Refuse the file if any row is wrong, and show the first such row with its line."""
    if wrong.any():
        row = int(wrong.argmax())
        shown = ", ".join(filter(None, cells.row(row)))[:80]
        raise InputError(f"line {cells.lines[row]} ({shown!r}) {problem}")


def _require_whole_rows(layout: EdgeLayout) -> None:
    """Refuse a list without rows, or with a row that lacks an end or has a cell too many."""
    body, header = layout.body, layout.header
    if not len(body):
        raise InputError("it has a header but no edges. Export it again, with its rows.")
    first, second = (flags(end.is_null()) for end in layout.end_columns)
    remedy = "Complete or delete it; a node without links may be given twice."
    _refuse_rows(body, first | second, f"does not name two nodes. {remedy}")
    if header and not header[-1]:
        remedy = "Name every column, and quote names with separators."
        overlong = flags(body.columns[-1].is_valid())
        _refuse_rows(body, overlong, f"has more cells than the header. {remedy}")
    if layout.others and not header:
        filled = body.filled()
        remedy = f"Give one edge in each row, and no line of counts. {_QUOTE_NAMES}"
        problem = f"differs in length from line {body.lines[0]}. {remedy}"
        _refuse_rows(body, filled != filled[0], problem)


def _refuse_stray_marks(body: Cells, names: pa.Array, pairs: Pairs) -> None:
    """Refuse a row of text that may be a comment, or that has another separator than the rest."""
    if (marked := matches(names, MARKED)).any() and not marked[pairs[:, 1]].any():
        remedy = "Put a space after a comment's mark, or rename the node."
        _refuse_rows(body, marked[pairs[:, 0]], f"may be an edge or a comment. {remedy}")
    if (uncut := matches(names, r"[;\t\n]")).any():
        remedy = "Use one separator throughout, or rename the node."
        _refuse_rows(body, uncut[pairs].any(axis=1), f"has a separator inside a name. {remedy}")


def _refuse_brackets(layout: EdgeLayout, names: pa.Array, pairs: Pairs) -> None:
    """Refuse an edge list in which a name like `(1, 2)` was split, or an end is a whole list."""
    if not layout.header and (cut := matches(names, _HALF_BRACKET)).any():
        _refuse_rows(layout.body, cut[pairs].any(axis=1), f"is cut within brackets. {_QUOTE_NAMES}")
    if (lists := matches(names, r"^[\[{].*[\]}]$")).any() and lists[pairs[:, 1]].all():
        problem = "has a list for an end. Give one edge in each row."
        _refuse_rows(layout.body, ~lists[pairs[:, 0]], problem)


def _refuse_footer(body: Cells, names: pa.Array, pairs: Pairs) -> None:
    """Refuse an edge list whose last row looks like a footer, and not like an edge.

    It does if it opens with a new name: `Total`, or any word below numbered nodes.
    """
    known = pairs[:-1].max(initial=-1) + 1  # the count of nodes that earlier rows name
    if len(pairs) < 3 or pairs[-1, 0] < known:
        return
    name = names[pairs[-1, 0]].as_py()
    is_apart = pairs[-1, 1] >= known and pc.all(pc.ascii_is_decimal(names[:known])).as_py()
    if (is_apart and not name.isdecimal()) or re.match(r"(?i)(grand )?(total|sum)\b", name):
        _refuse_rows(body[-1:], np.ones(1, bool), "may be a footer. Delete it, or move it up.")


def _refuse_matrix(layout: EdgeLayout, names: pa.Array, pairs: Pairs) -> None:
    """Refuse a supposed edge list that looks like a matrix.

    It does if it is wide and has no names, or if its first two columns hold entries and not nodes.
    """
    rows, width = len(layout.body), len(layout.others) + 2
    is_wide = is_numbering(layout.header) and width > MAX_UNNAMED_COLUMNS
    sample = names[:SAMPLE_ROWS]
    are_switches = rows * width > 4 and matches(sample, _MATRIX_ENTRY).all()
    # Ids such as 2.1 come again at the other end, and have no leading 0 and no exponent.
    are_measured = matches(sample, _FRACTION).any() and (
        matches(sample, r"^-?0[.,]|\d[eE][-+]\d").any() or not _ends_overlap(pairs)
    )
    if is_wide or are_switches or are_measured:
        raise InputError(
            f"its {rows:,} rows and {len(layout.body.columns):,} columns are no square matrix. "
            "Give an adjacency matrix, not an incidence or bipartite one. "
            f"For an edge list: {NAME_THE_ENDS}"
        )


def _refuse_two_kinds_of_node(layout: EdgeLayout, pairs: Pairs) -> None:
    """Refuse a list of two kinds of node, such as `user,film`, that has one id in both columns.

    That id may stand for two different nodes.
    """
    if not end_names.is_pair(layout.end_headings):
        first, second = layout.end_headings
        _refuse_rows(
            layout.body,
            pairs[:, 0] == pairs[:, 1],
            f"may link two kinds of node, {first!r} and {second!r}, that share ids. If so, put a "
            f"letter before the ids of one kind. If not: {NAME_THE_ENDS}",
        )


def _refuse_other_ends(layout: EdgeLayout, names: pa.Array, pairs: Pairs) -> None:
    """Refuse a list without a header if its first two columns may not be the edges' ends."""
    others = [layout.body.columns[column] for column in layout.others]
    words = [_words(column) for column in others]
    if any(len(cells) and share_a_name(names, cells) for cells in words) or not (
        _ends_overlap(pairs) or _may_be_two_sides(layout, others, words)
    ):
        raise InputError(
            f"its rows have {len(layout.body.columns)} cells, and the first two may not be the "
            "ends: a name may hold a separator, or the first column may name the edges. "
            + NAME_THE_ENDS
        )
    leading = [*layout.end_columns, others[0]]
    if _may_number_edges(*(column[:SAMPLE_ROWS].tolist() for column in leading)):
        raise InputError(f"its first column may name the edges or their ends. {NAME_THE_ENDS}")
    if _may_be_an_end(others[0], layout.end_columns, names):
        raise InputError(f"its third column may hold weights or a third end. {NAME_THE_ENDS}")


def _may_be_two_sides(layout: EdgeLayout, others: list[pa.Array], words: list[pa.Array]) -> bool:
    """Tell whether two columns with no node in common may still be the ends of the edges.

    They are so in a star, or in another bipartite graph. `words` has, for each of the `others`, its
    distinct cells that are no numbers.
    """
    first, second = (end[:SAMPLE_ROWS] for end in layout.end_columns)
    # "a,1 b,2" has two cells between spaces as well as three between commas.
    if matches(second, " ").all() and not matches(first, " ").any():
        return False
    has_hubs = len(first.unique()) < len(first) and layout.body.separator != " "
    for column, kinds in zip(others, words, strict=True):
        if len(kinds) and not (has_hubs and len(kinds) <= len(second.unique())):
            return False  # only a column of few kinds is surely no end
        if share_a_name(second, column[:SAMPLE_ROWS]) and not is_number(first[0].as_py()):
            return False
    return True


def _may_number_edges(first: list[str], second: list[str], third: list[str]) -> bool:
    """Tell whether the first of three columns may number the rows, and the others be the ends."""
    has_weights = set(third) == {"1"} or any(re.match(_FRACTION, cell or "") for cell in third)
    if has_weights or not len(set(first)) == len(first) > 1:
        return False
    if 2 * len(set(second) & set(third)) >= len(set(second)):
        return True
    if not (counts_up(first) and all(cell and cell.isdecimal() for cell in second + third)):
        return False
    # A path may be listed from its start, and a tree by child and parent.
    steps = np.array(second, float) - np.array(first, float)
    return not ((steps[:-1] == 1).all() or (steps < 0).all())


def _may_be_an_end(column: pa.Array, ends: list[pa.Array], names: pa.Array) -> bool:
    """Tell whether a further column looks like an end of the edges.

    It does if it names many of the nodes, and never one that its own row has already.
    """
    values = column[:SAMPLE_ROWS].unique()
    nodes = pc.sum(pc.is_in(names, values)).as_py()
    if nodes < max(3, 0.75 * len(values), min(len(names), SAMPLE_ROWS) / 3):
        return False
    return not any(pc.any(pc.equal(column, end)).as_py() for end in ends)


def _refuse_third_end(layout: EdgeLayout) -> None:
    """Refuse an edge list with a third column of ends, as `bus2` after `bus0` and `bus1`."""
    for column in layout.others if layout.header else ():
        if end_names.continues(layout.end_headings, layout.header[column]):
            raise InputError(
                f"its column {layout.header[column]!r} holds a third end. Give one edge in each "
                "row, or the two columns to read (graph.columns, or columns= in Python)."
            )


def _ends_overlap(pairs: Pairs) -> bool:
    """Tell whether any node is the first end of one row and the second end of another."""
    is_first = np.zeros(pairs.max() + 1, bool)
    is_first[pairs[:, 0]] = True
    return bool(is_first[pairs[:, 1]].any())


def _words(column: pa.Array) -> pa.Array:
    """Return the distinct cells of a column that are no numbers."""
    try:
        column.cast(pa.float64())  # quick, where all are plain numbers
    except pa.ArrowInvalid:
        distinct = column.drop_null().unique()
        return distinct.filter(~matches(distinct, NUMBER))
    return column[:0]
