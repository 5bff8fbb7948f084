"""A user's matrix over the nodes of a graph, brought into the graph's order."""

from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.graphs import read_sparse_matrix
from mcbench.files.names import require_names
from mcbench.graphs.graph import Graph


def matrix_over_nodes(what: str, source: Any, graph: Graph) -> sparse.csr_array:
    """From a file, a data frame, an array or a sparse matrix.

    Rows are matched by name where both it and the graph have names, and otherwise by position.
    """
    if isinstance(source, str | PathLike):
        (matrix, names), what = read_sparse_matrix(source), f"{what} in {source}"
    else:
        matrix, names = _from_memory(what, source)
    if matrix.shape != (graph.nodes, graph.nodes):
        raise InputError(
            f"{what} is {' × '.join(map(str, matrix.shape))}, but the graph has {graph.nodes} "
            "nodes; give one row and one column for each node."
        )
    if names is not None and graph.names is not None:
        order = require_names(graph.names, names, f"{what} has no row")
        matrix = matrix[order][:, order]
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _from_memory(what: str, source: Any) -> tuple[sparse.csr_array, list | None]:
    names = None
    if hasattr(source, "columns") and list(source.columns) != list(range(len(source.columns))):
        names = list(source.columns)
        if list(source.index) != list(range(len(source))):
            source = source.iloc[require_names(names, source.index, f"{what} has no row")]
    try:
        values = source if sparse.issparse(source) else np.asarray(source)
        matrix = sparse.csr_array(values, copy=True)
    except (TypeError, ValueError):
        raise InputError(f"{what} is a {type(source).__name__}; give a matrix or a file.") from None
    if np.iscomplexobj(matrix) or not np.isfinite(matrix.data).all():
        raise InputError(f"{what} holds NaN, Inf or complex numbers; give finite real numbers.")
    return matrix.astype(float), names
