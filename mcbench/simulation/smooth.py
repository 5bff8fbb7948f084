"""An unknown smooth signal lies in the span of the graph Laplacian's lowest eigenvectors."""

import warnings

import numpy as np
from scipy import linalg, sparse

from mcbench.graphs.graph import Graph

_DENSE_NODES = 3000
_ITERATIONS = 150


def smooth_basis(graph: Graph, rank: int) -> np.ndarray:
    """Return an orthonormal [nodes, rank] basis of the smoothest signals on the graph.

    On a large graph it is smooth, but only near the eigenvectors.
    """
    laplacian = sparse.diags_array(graph.degrees.astype(float)) - graph.adjacency
    if graph.nodes <= _DENSE_NODES:
        return linalg.eigh(laplacian.toarray(), subset_by_index=(0, rank - 1))[1]
    start = np.random.default_rng(0).normal(size=(graph.nodes, rank))
    scaling = sparse.diags_array(1 / np.maximum(graph.degrees, 1))
    with warnings.catch_warnings(action="ignore"):  # of stopping short of full accuracy
        _, vectors = sparse.linalg.lobpcg(
            laplacian, start, M=scaling, largest=False, maxiter=_ITERATIONS
        )
    return np.linalg.qr(vectors)[0]
