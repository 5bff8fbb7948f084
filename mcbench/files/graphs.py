"""Graphs and square matrices from files. docs/graph-files.md gives the formats and rules."""

from __future__ import annotations

import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import networkx as nx
import numpy as np
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.graph_formats import attributed, epanet, matpower, stored_matrices
from mcbench.files.graph_formats.matrix_table import find_matrix
from mcbench.files.graph_formats.raw_graph import RawGraph, counted
from mcbench.files.graph_formats.table import read_graph_table
from mcbench.files.tables import cells
from mcbench.files.tables.access import naming, reading
from mcbench.graphs.graph import Graph

MAX_MATRIX_ROWS = 20_000  # 3.2 GB when dense

_READERS: dict[str, Callable[[Path], RawGraph]] = {
    **dict.fromkeys((*cells.SUFFIXES, ".edges", ".edgelist"), read_graph_table),
    ".graphml": attributed.read_graphml,
    ".gml": attributed.read_gml,
    ".mtx": lambda path: RawGraph.from_matrix(stored_matrices.read_matrix_market(path)),
    ".mat": stored_matrices.read_mat,
    ".m": matpower.read_matpower,
    ".inp": epanet.read_epanet,
}


def read_graph_file(
    path: str | os.PathLike[str], columns: Sequence[str | int] | None = None
) -> Graph:
    """Read a simple undirected graph, and log one warning if the file held more than that."""
    with reading(path, _READERS) as file:
        reader = _READERS[file.suffix.lower()]
        if columns is not None and reader is not read_graph_table:
            raise InputError("it is no table, so it has no columns to choose. Leave them out.")
        raw = reader(file) if columns is None else read_graph_table(file, columns)
        return _simplified(raw, file.name)


def read_graph(
    path: str | os.PathLike[str], columns: Sequence[str | int] | None = None
) -> nx.Graph:
    """Read a graph with the file's own node names, or with 0, 1, … where it has none.

    `columns` gives the two ends of an edge list, by name or by position from 0.
    """
    return read_graph_file(path, columns).to_networkx()


def from_networkx(graph: nx.Graph) -> Graph:
    """Make a user's graph simple and undirected, with the warning that a file gets."""
    raw = attributed.raw_graph(graph)
    return replace(_simplified(raw, str(graph.name or "The graph")), names=list(graph))


def _simplified(raw: RawGraph, source: str) -> Graph:
    graph = Graph.from_pairs(raw.nodes, raw.pairs, raw.names)
    loops = int((raw.pairs[:, 0] == raw.pairs[:, 1]).sum())
    repeats = len(raw.pairs) - loops - len(graph.edges)
    dropped = raw.dropped + counted(loops, "self-loop") + counted(repeats, "repeated edge")
    notes = [f"dropped {', '.join(dropped)}"] if dropped else []
    if notes := notes + _look_alikes(raw.names or []):
        logging.getLogger(__name__).warning("%s: %s.", source, "; ".join(notes))
    return graph


def read_sparse_matrix(path: str | os.PathLike[str]) -> tuple[sparse.csr_array, list[str] | None]:
    """Read a square matrix of finite numbers, with the names of its nodes if it has any."""
    with reading(path, (*cells.SUFFIXES, ".mtx", ".mat")) as file:
        if file.suffix.lower() == ".mtx":
            values, names = stored_matrices.read_matrix_market(file), None
        elif file.suffix.lower() == ".mat":
            values, names = stored_matrices.read_mat_matrix(file)
        elif table := find_matrix(cells.read_cells(file)):
            values, names = table.values(blank_is_zero=False), table.names
        else:
            raise InputError("it is no square matrix. Give as many rows of numbers as columns.")
        matrix = sparse.csr_array(values)
        if np.iscomplexobj(matrix) or not np.isfinite(matrix.data).all():
            raise InputError("it holds NaN, Inf or complex numbers. Give finite real numbers.")
    matrix.eliminate_zeros()
    return matrix.astype(float, copy=False), names


def read_matrix_file(path: str | os.PathLike[str]) -> tuple[np.ndarray, list[str] | None]:
    """The same as a dense array."""
    matrix, names = read_sparse_matrix(path)
    with naming(path):
        if (rows := matrix.shape[0]) > MAX_MATRIX_ROWS:
            raise InputError(f"it has {rows:,} rows. Give a matrix of at most {MAX_MATRIX_ROWS:,}.")
    return matrix.toarray(), names


def _look_alikes(names: list[str]) -> list[str]:
    """Mention the first two names that differ only in case or a full stop: one may be a slip."""
    seen: dict[str, str] = {}
    for name in filterfalse(str.isdigit, names):
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            return [f"kept {first!r} and {name!r} as two nodes"]
    return []
