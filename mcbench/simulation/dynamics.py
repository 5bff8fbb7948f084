"""The dynamics are the network's state transition Φ in each frame, and its starting state."""

import numpy as np
from scipy import sparse

from mcbench.graphs.graph import Graph


def edge_weights(
    kind: str, graph: Graph, alive: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return Φ's weight on each edge, as [frames, edges], with zero where a link is not alive.

    The thesis's are (P + Pᵀ) / 2N for a uniform P, so its Φ tends to the identity as N grows.
    """
    if kind == "thesis":
        return alive * rng.random((len(graph.edges), 2)).sum(axis=1) / (2 * graph.nodes)
    degrees = [np.bincount(graph.edges[up].ravel(), minlength=graph.nodes) for up in alive]
    return alive / (1 + np.array([degree[graph.edges].max(axis=1) for degree in degrees]))


def transition(graph: Graph, weights: np.ndarray) -> sparse.csr_array:
    """Return the symmetric Φ with these edge weights whose rows add up to one."""
    upper = sparse.csr_array((weights, tuple(graph.edges.T)), shape=(graph.nodes,) * 2)
    flow = upper + upper.T
    return (flow + sparse.diags_array(1 - flow.sum(axis=1))).tocsr()


def disturbed(
    phi: sparse.csr_array, graph: Graph, alive: np.ndarray, factors: np.ndarray
) -> sparse.csr_array:
    """Return a given Φ with a factor on each entry, and with no entry on a link that is down.

    As under the built-in rules, the diagonal makes up for what a row loses.
    """
    entries, codes = phi.tocoo(), np.array([graph.nodes, 1], np.int64)
    down = np.isin(np.sort(np.stack(entries.coords, axis=1)) @ codes, graph.edges[~alive] @ codes)
    changed = sparse.csr_array((entries.data * factors * ~down, entries.coords), phi.shape)
    return (changed + sparse.diags_array(phi.sum(axis=1) - changed.sum(axis=1))).tocsr()


def initial_state(nodes: int) -> np.ndarray:
    """Return the thesis's starting state, in which the nodes hold 1, 2, 3 and so on."""
    return np.arange(1.0, nodes + 1)


def clean_states(phis: list[sparse.csr_array]) -> np.ndarray:
    """Return the trajectory with neither noise nor attack, as [frames + 1, nodes]."""
    states = [initial_state(phis[0].shape[0])]
    for phi in phis:
        states.append(phi @ states[-1])
    return np.array(states)
