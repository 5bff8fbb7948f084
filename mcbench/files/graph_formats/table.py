"""Telling apart the graphs that come as tables, or under a table's extension."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.graph_formats import edge_header, end_names
from mcbench.files.graph_formats.edge_header import NAME_THE_ENDS, EdgeTable
from mcbench.files.graph_formats.edge_list import MAX_UNNAMED_COLUMNS, edge_graph
from mcbench.files.graph_formats.limits import require_table_size
from mcbench.files.graph_formats.matrix_table import (
    MatrixTable,
    find_matrix,
    read_cells_with_row_ids,
)
from mcbench.files.graph_formats.neighbour_lists import read_neighbour_lists
from mcbench.files.graph_formats.networkx_list import is_networkx_list, read_networkx_list
from mcbench.files.graph_formats.pajek import read_pajek
from mcbench.files.graph_formats.raw_graph import RawGraph, refuse_incidence
from mcbench.files.graph_formats.stored_matrices import read_matrix_market_graph
from mcbench.files.tables.cells import PARQUET, WORKBOOKS, Cells
from mcbench.files.tables.columns import matches
from mcbench.files.tables.delimited import open_text

NO_COLUMNS = "it is no table, so it has no columns to choose. Leave the columns out."
_OPENING_CHARACTERS = 1 << 16


@dataclass(frozen=True)
class _Opening:
    """The first lines of a text file, by which several formats declare themselves."""

    comments: Sequence[str] = ()  # those above all other lines
    lines: Sequence[str] = ("",)

    @classmethod
    def of(cls, path: Path) -> _Opening:
        with open_text(path) as stream:
            lines = [line.strip() for line in stream.read(_OPENING_CHARACTERS).split("\n")]
        lines = list(filter(None, lines))
        start = next((at for at, line in enumerate(lines) if line[0] not in "#%"), len(lines))
        return cls(lines[:start], lines[start:] or [""])

    def says(self, pattern: str) -> bool:
        return any(re.match(pattern, comment) for comment in self.comments)

    def header(self, cells: Cells) -> list[str]:
        """The last comment, if it has a word for each column, as from SNAP or `numpy.savetxt`."""
        last = self.comments[-1].lstrip("#% ") if self.comments else ""
        names = last.split(cells.separator if (cells.separator or " ") in last.strip() else None)
        return [name.strip() for name in names] if len(names) == len(cells.columns) else []


def read_graph_table(path: Path, columns: list[str] | None = None) -> RawGraph:
    require_table_size(path)
    opening, other = _Opening(), None
    if path.suffix.lower() in PARQUET:
        other = read_neighbour_lists(path)
    elif path.suffix.lower() not in WORKBOOKS:
        opening = _Opening.of(path)
        other = _other_format(path, opening, columns)
    if other is not None:
        if columns is not None:
            raise InputError(NO_COLUMNS)
        return other
    cells = _with_row_numbers_of_r(read_cells_with_row_ids(path), opening)
    if len(cells.columns) < 2:
        raise InputError(
            "it has one column. Give two nodes in each row, "
            "separated by a comma, a semicolon, a tab or a space."
        )
    if columns is not None:
        return edge_graph(edge_header.given_ends(cells, columns, opening.header(cells)))
    if opening.says(r"%\s*(a?sym|bip)\b"):
        return _konect_graph(cells, opening)
    return _edges_or_matrix(cells, opening.header(cells))


def _other_format(path: Path, opening: _Opening, columns: list[str] | None) -> RawGraph | None:
    if opening.says(r"(?i)%+MatrixMarket"):
        return read_matrix_market_graph(path)
    if re.match(r"(?i)\*(vertices\s+\d|network\b)", opening.lines[0]):
        return read_pajek(path)
    if opening.says(r"# GMT \w{3} \w{3} "):
        raise InputError(
            "it is an adjacency list from networkx. Write it with write_edgelist or write_graphml."
        )
    if columns is None and is_networkx_list(opening.lines[0]):
        return read_networkx_list(path)
    return None


def _with_row_numbers_of_r(cells: Cells, opening: _Opening) -> Cells:
    """R's `write.table` quotes the number of each row, and puts no name above these."""
    rows = opening.lines[1:-1] or opening.lines[1:]
    if not rows or not all(re.match(r'"\d+"\W', row) for row in rows):
        return cells
    top = cells.row(0)
    if not all(top[:-1]) or top[-1] or cells.columns[-1].null_count > 1:
        return cells
    return replace(cells[1:], header=["", *top[:-1]])


def _konect_graph(cells: Cells, opening: _Opening) -> RawGraph:
    """KONECT's first comment says that the file is an edge list, and of which kind."""
    form = "a KONECT edge list"
    if opening.says(r"%\s*bip\b"):
        # Each kind of node is numbered from 1.
        ends = [
            pc.utf8_replace_slice(column, 0, 0, side)
            for side, column in zip("LR", cells.columns, strict=False)
        ]
        cells = replace(cells, columns=ends + cells.columns[2:])
        form = "a bipartite KONECT edge list (L and R before the ids of the two sides)"
    graph = edge_graph(EdgeTable(cells, named=True), form)
    direction = ("direction",) if opening.says(r"%\s*asym\b") else ()
    return replace(graph, dropped=direction + graph.dropped)


def _edges_or_matrix(cells: Cells, comment: list[str]) -> RawGraph:
    matrix = find_matrix(cells)
    # A matrix may have nodes called "start" and "end"; then its rows are called so too.
    if not (matrix and matrix.has_same_names and not _may_be_indexed_edges(matrix)):
        edges = edge_header.named_ends(cells)
        if edges and not (matrix and _names_nodes(edges, matrix)):
            return edge_graph(edges)
        if matrix is None or not _is_matrix(matrix):
            return edge_graph(edge_header.leading_ends(cells, comment))
    assert matrix is not None
    values = matrix.values()
    if not matrix.has_same_names or edge_header.is_numbering(matrix.names or []):
        refuse_incidence(values)
    return RawGraph.from_matrix(f"an adjacency matrix ({matrix.layout})", values, matrix.names)


def _names_nodes(edges: EdgeTable, matrix: MatrixTable) -> bool:
    """Whether a header with names for ends, such as bus1 and bus2, stands above a matrix."""
    wide = len(matrix.body) > MAX_UNNAMED_COLUMNS
    if len(matrix.body) < 3 or (end_names.is_sure_pair(edges.end_names) and not wide):
        return False
    if all(end_names.continues(edges.end_names, name) for name in matrix.names or [""]):
        return True
    with suppress(InputError):  # from a word among the entries
        values = matrix.entries
        return np.array_equal(values, values.T) or (wide and not values.diagonal().any())
    return False


def _may_be_indexed_edges(matrix: MatrixTable) -> bool:
    """Two to four edges from pandas have the same numbers above and before them."""
    names = matrix.column_names or []
    return len(names) <= MAX_UNNAMED_COLUMNS and edge_header.is_numbering(names)


def _is_matrix(matrix: MatrixTable) -> bool:
    """Whether a square table is a matrix, and no list of as many edges as it has columns."""
    if len(matrix.body) < 2:
        return False
    top = [] if matrix.row_names else matrix.column_names or []
    if re.fullmatch(r"\d+ \d+( \d*[.,]\d+)?", " ".join(top)):
        return False  # these names are an edge
    first = matrix.body.columns[0].drop_null()
    if len(first) > 1 and matches(first, r"(?i)\d|true|false").mean() < 0.5:
        return False
    narrow = len(matrix.body) <= MAX_UNNAMED_COLUMNS
    numbered = all(map(str.isdecimal, matrix.row_names or []))
    if not (narrow or numbered):
        return True
    values = matrix.entries
    symmetric = len(values) > 2 and np.array_equal(values, values.T)
    like_matrix = symmetric or not values.diagonal().any()
    if not numbered:
        return like_matrix or len(matrix.body) == MAX_UNNAMED_COLUMNS
    ends = values[:, :2]
    if np.isin(values, (0, 1)).all() or (ends != ends.round()).any():
        return True
    like_edges = len({frozenset(pair) for pair in ends if pair[0] != pair[1]}) == len(ends)
    if not narrow:
        return like_matrix or not like_edges
    if like_matrix == like_edges and (like_edges or not matrix.has_same_names):
        raise InputError(
            f"its {len(values)} × {len(values)} numbers may be a matrix or an edge list. Put node "
            f"names above and before a matrix. For an edge list: {NAME_THE_ENDS}"
        )
    return not like_edges
