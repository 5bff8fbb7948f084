"""Reads a graph from a table: finds whether it holds edges, a matrix or positions, and reads it."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.graph_formats import edge_header, end_names, matrix_table
from mcbench.files.graph_formats.edge_header import NAME_THE_ENDS
from mcbench.files.graph_formats.edge_list import read_edges
from mcbench.files.graph_formats.layout import (
    MAX_UNNAMED_COLUMNS,
    EdgeLayout,
    Ends,
    MatrixLayout,
    PositionLayout,
    is_numbering,
)
from mcbench.files.graph_formats.networkx_list import is_networkx_list, read_networkx_list
from mcbench.files.graph_formats.positions import find_positions, read_positions
from mcbench.files.graph_formats.raw_graph import RawGraph, refuse_incidence
from mcbench.files.graph_formats.text import opening_lines
from mcbench.files.names import match_names
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.columns import matches

_MAX_POSITION_COLUMNS = 200  # a wider table is a matrix, and slow to search for a header


def read_graph_table(path: Path, columns: list[str] | None, for_neighbours: bool) -> RawGraph:
    """Read an edge list, an adjacency matrix or positions.

    `columns` are the ends, if the user gives them. `for_neighbours` says that the user expects
    positions or distances.
    """
    opening = opening_lines(path)
    comments = list(takewhile(lambda line: line[0] in "#%", opening))
    first_rows = [*opening[len(comments) :], "", ""][:2]
    if any(re.match(r"# GMT \w{3} \w{3} ", comment) for comment in comments):
        raise InputError(
            "it is an adjacency list from networkx. Write it with write_edgelist or write_graphml."
        )
    if columns is None and is_networkx_list(first_rows[0]):
        return read_networkx_list(path)
    cells = matrix_table.read_cells_with_row_ids(path)
    if len(cells.columns) < 2:
        raise InputError(
            "it has one column. Give two nodes in each row, "
            "separated by a comma, a semicolon, a tab or a space."
        )
    # R's write.table quotes the number of each row, and puts no heading above these.
    is_short = cells.columns[-1].null_count == 1 and not cells.columns[-1][0].is_valid
    if is_short and re.match(r'"\d+"\W', first_rows[1]):
        cells = replace(cells[1:], header=["", *cells.row(0)[:-1]])
    commented = _commented_header(comments, cells)
    if columns is not None:
        return read_edges(edge_header.given_ends(cells, columns, commented))
    if konect := re.search(r"(?m)^%\s*(sym|asym|bip)\b", "\n".join(comments)):
        return _read_konect(cells, konect[1])
    layout = _find_layout(cells, commented, for_neighbours)
    if isinstance(layout, PositionLayout):
        return read_positions(layout)
    return read_edges(layout) if isinstance(layout, EdgeLayout) else _read_adjacency(layout)


def _commented_header(comments: list[str], cells: Cells) -> list[str]:
    """Return the last comment's words if it has one for each column, as from SNAP or NumPy."""
    comment = comments[-1].lstrip("#% ") if comments else ""
    separator = (cells.separator or "").strip(" ")
    words = comment.split(separator if separator and separator in comment else None)
    return [word.strip() for word in words] if len(words) == len(cells.columns) else []


def _read_konect(cells: Cells, kind: str) -> RawGraph:
    """Read an edge list from KONECT, whose first comment calls it "sym", "asym" or "bip"."""
    form = "a KONECT edge list"
    if kind == "bip":  # each side is numbered from 1
        sides = zip("LR", cells.columns, strict=False)
        ends = [pc.utf8_replace_slice(column, 0, 0, side) for side, column in sides]
        cells = replace(cells, columns=ends + cells.columns[2:])
        form = "a bipartite KONECT edge list (L and R before the ids of the two sides)"
    graph = read_edges(EdgeLayout(cells, known=Ends.NAMED))
    direction = ("direction",) if kind == "asym" else ()
    return replace(graph, form=form, dropped=direction + graph.dropped)


def _read_adjacency(matrix: MatrixLayout) -> RawGraph:
    """Read a matrix as a graph, unless it may be an incidence matrix."""
    values, names = matrix_table.read_matrix(matrix)
    if not _names_both_sides(matrix) or is_numbering(matrix.header):
        refuse_incidence(values)
    return RawGraph.from_matrix(str(matrix), values, names)


def _find_layout(
    cells: Cells, commented_header: list[str], for_neighbours: bool
) -> EdgeLayout | MatrixLayout | PositionLayout:
    """Find whether a table holds edges, a matrix or positions, and where these stand in it.

    `commented_header` is a header that stood in a comment, if any. `for_neighbours` says that the
    user expects positions or distances.
    """
    matrix = matrix_table.find_matrix(cells)
    # A few edges from pandas also have the same numbers above and before them.
    if matrix and _names_both_sides(matrix) and not is_numbering(matrix.header):
        return matrix
    edges = edge_header.named_ends(cells)
    if edges and not (matrix and _header_names_nodes(matrix, edges.end_headings)):
        return edges
    if len(cells.columns) <= _MAX_POSITION_COLUMNS and not end_names.known_pairs(commented_header):
        positions = find_positions(cells, commented_header, for_neighbours)
        if positions and not (matrix and _like_adjacency(matrix_table.read_entries(matrix))):
            return positions
    if matrix and _is_matrix(matrix):
        return matrix
    return edge_header.leading_ends(cells, commented_header)


def _names_both_sides(matrix: MatrixLayout) -> bool:
    """Tell whether most of the names above the columns also stand before the rows."""
    matched = match_names(matrix.header, matrix.row_names) >= 0
    return len(matched) > 1 and matched.mean() > 0.5


def _header_names_nodes(matrix: MatrixLayout, end_headings: list[str]) -> bool:
    """Tell whether a square table is a matrix, although headings like bus1, bus2 suggest edges."""
    is_wide = len(matrix.body) > MAX_UNNAMED_COLUMNS
    if len(matrix.body) < 3 or (end_names.is_sure_pair(end_headings) and not is_wide):
        return False
    if matrix.header and all(end_names.continues(end_headings, name) for name in matrix.header):
        return True
    with suppress(InputError):  # from a word among the entries
        values = matrix_table.read_entries(matrix)
        return _like_adjacency(values) if is_wide else np.array_equal(values, values.T)
    return False


def _is_matrix(matrix: MatrixLayout) -> bool:
    """Tell whether a square table is a matrix, and no list of as many edges as it has columns."""
    size, first_column = len(matrix.body), matrix.body.columns[0].drop_null()
    is_edge = re.fullmatch(r"\d+ \d+( \d*[.,]\d+)?", " ".join(matrix.header))
    if size < 2 or (is_edge and not matrix.row_names):
        return False
    if len(first_column) > 1 and matches(first_column, r"(?i)\d|true|false").mean() < 0.5:
        return False
    if not all(map(str.isdecimal, matrix.row_names)):
        return size >= MAX_UNNAMED_COLUMNS or _like_adjacency(matrix_table.read_entries(matrix))
    values = matrix_table.read_entries(matrix)
    ends = values[:, :2]
    if np.isin(values, (0, 1)).all() or (ends != ends.round()).any():
        return True
    like_matrix = _like_adjacency(values)
    like_edges = len({frozenset(pair) for pair in ends if pair[0] != pair[1]}) == size
    if _names_both_sides(matrix) and (size > MAX_UNNAMED_COLUMNS or not like_edges):
        return True
    if size <= MAX_UNNAMED_COLUMNS and like_matrix == like_edges:
        raise InputError(
            f"its {size} × {size} numbers may be a matrix or an edge list. Put node names above "
            f"and before a matrix. For an edge list: {NAME_THE_ENDS}"
        )
    return like_matrix or not like_edges


def _like_adjacency(values: np.ndarray) -> bool:
    """Tell whether a square of numbers has a zero diagonal, or is symmetric and at least 3 × 3."""
    return not values.diagonal().any() or (len(values) > 2 and np.array_equal(values, values.T))
