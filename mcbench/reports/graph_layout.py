"""Chooses which nodes of a graph are drawn, and where."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from mcbench.graphs.graph import Graph


def nearest_nodes(graph: Graph, centres: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of the `most` nodes that are the fewest hops from any of `centres`."""
    if graph.nodes <= most:
        return np.arange(graph.nodes)
    hops = csgraph.dijkstra(graph.adjacency, indices=centres, unweighted=True, min_only=True)
    return np.sort(np.argsort(hops, kind="stable")[:most])


def stress_layout(adjacency: sparse.csr_array) -> np.ndarray:
    """Place the nodes in the plane so that their distances follow the hops between them.

    Separate pieces lie just beyond the longest path. The method is from Gansner, Koren and North,
    "Graph Drawing by Stress Majorization".
    """
    hops = csgraph.shortest_path(adjacency, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / len(hops))
    # Start from the hops' two main directions, which keeps the drawing from folding over.
    centred = hops**2 - (hops**2).mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    places = jitter = np.random.default_rng(0).normal(0, 1e-3, (len(hops), 2))
    if len(hops) > 2:
        for _ in range(20):
            places = np.linalg.qr(centred @ places)[0]
    places, wanted = places + jitter, weights * hops
    for _ in range(80):
        pull = wanted / (cdist(places, places) + 1e-6)
        places = inverse @ (pull.sum(axis=1, keepdims=True) * places - pull @ places)
    return places
