"""The network's state transition Φ and its starting state."""

import numpy as np
from scipy import sparse

from mcbench.graphs.graph import Graph


def edge_weights(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """Φ on each edge: (P + Pᵀ) / 2N for a P of uniform weights, as in the thesis's section 6.1."""
    return rng.random((len(graph.edges), 2)).sum(axis=1) / (2 * graph.nodes)


def transition(graph: Graph, weights: np.ndarray) -> sparse.csr_array:
    """The symmetric Φ with these edge weights whose rows add up to one."""
    upper = sparse.csr_array((weights, tuple(graph.edges.T)), shape=(graph.nodes,) * 2)
    flow = upper + upper.T
    return (flow + sparse.diags_array(1 - flow.sum(axis=1))).tocsr()


def initial_state(nodes: int) -> np.ndarray:
    return np.arange(1.0, nodes + 1)
