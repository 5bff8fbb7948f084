"""Telling an edge list from an adjacency matrix."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcbench.errors import InputError
from mcbench.files.graph_formats import edge_list
from mcbench.files.graph_formats.matrix_table import MatrixTable, find_matrix
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.tables.cells import read_cells


def read_graph_table(path: Path, columns: Sequence[str | int] | None = None) -> RawGraph:
    cells = read_cells(path)
    if columns is not None:
        return edge_list.edge_links(edge_list.with_given_ends(cells, columns))
    matrix = find_matrix(cells)
    # A matrix may have nodes called "start" and "end"; then its rows are called so too.
    if not (matrix and _has_same_names(matrix)):
        if (edges := edge_list.with_named_ends(cells)) is not None:
            return edge_list.edge_links(edges)
        narrow = len(cells.columns) <= edge_list.MAX_UNNAMED_COLUMNS
        if matrix is None or (narrow and not _is_matrix(matrix)):
            return edge_list.edge_links(edge_list.with_leading_ends(cells))
    return RawGraph.from_matrix(matrix.values(), matrix.names)


def _has_same_names(matrix: MatrixTable) -> bool:
    """Whether most of the names above the columns also stand before the rows."""
    rows, columns = set(matrix.row_names or ()), set(matrix.column_names or ())
    return len(columns) > 1 and 2 * len(rows & columns) > len(columns)


def _is_matrix(matrix: MatrixTable) -> bool:
    """Judge a square table that is narrow enough to be an edge list too."""
    if len(matrix.body) < 2:
        return False
    values = MatrixTable(matrix.body, row_names=matrix.row_names).values()
    symmetric = len(values) > 2 and np.array_equal(values, values.T)
    like_matrix = symmetric or not values.diagonal().any()
    if matrix.row_names:
        return like_matrix
    ends = values[:, :2]
    if np.isin(values, (0, 1)).all() or (ends != ends.round()).any():
        return True
    like_edges = len({frozenset(pair) for pair in ends if pair[0] != pair[1]}) == len(ends)
    if like_matrix == like_edges:
        raise InputError(
            f"its {len(values)} × {len(values)} numbers may be a matrix or an edge list. Put the "
            "header 'source,target' above edges, or node names above and before a matrix."
        )
    return like_matrix
