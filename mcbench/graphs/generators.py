"""Generate sparse graphs from a seed, in time and memory about linear in the nodes."""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph

from mcbench.errors import require_choice, require_whole
from mcbench.graphs.graph import MAX_NODES, Graph

NEIGHBOURS = 6
CLIQUE = 5
CLIQUE_CUT = 5
REWIRED = 0.1


def sensor(nodes: int, rng: np.random.Generator) -> Graph:
    """Link random points in the unit square to their 6 nearest, and stray groups to the rest."""
    from scipy.spatial import KDTree

    points = rng.random((nodes, 2))
    ranks = range(1, min(NEIGHBOURS + 1, nodes) + 1)
    _, nearest = KDTree(points).query(points, ranks, workers=-1)
    pairs = [_pairs(np.arange(nodes)[:, None], nearest)]
    graph = Graph.from_pairs(nodes, pairs[0])
    count, part = csgraph.connected_components(graph.adjacency, directed=False)
    if count == 1:
        return graph
    in_main = part == np.bincount(part).argmax()
    main, stray = np.flatnonzero(in_main), np.flatnonzero(~in_main)
    distance, target = KDTree(points[main]).query(points[stray])
    order = np.argsort(distance)
    closest = order[np.unique(part[stray[order]], return_index=True)[1]]
    pairs.append(_pairs(stray[closest], main[target[closest]]))
    return Graph.from_pairs(nodes, np.concatenate(pairs))


def community(nodes: int, rng: np.random.Generator) -> Graph:
    """Connect cliques of 5 by random links, of which at most 5 leave each clique."""
    clique = np.arange(nodes) // CLIQUE
    cliques = int(clique[-1]) + 1
    inside = _pairs(np.arange(nodes)[:, None], clique[:, None] * CLIQUE + np.arange(CLIQUE))
    inside = inside[inside[:, 1] < nodes]

    # A path through the cliques connects them and takes two of each one's links at most.
    path = rng.permutation(cliques)
    spare = np.full(cliques, CLIQUE_CUT - 2)
    spare[path[[0, -1]]] += 1
    # Pairs linked with probability 1/N, given that the cut holds, leave 3.6 links a clique.
    stubs = rng.permutation(np.repeat(np.arange(cliques), rng.binomial(spare, 0.6)))
    links = np.concatenate(
        [_pairs(path[:-1], path[1:]), stubs[: len(stubs) // 2 * 2].reshape(-1, 2)]
    )
    ends = links * CLIQUE + rng.integers(np.bincount(clique)[links])
    return Graph.from_pairs(nodes, np.concatenate([inside, ends]))


def grid(nodes: int, rng: np.random.Generator) -> Graph:
    """Build a square lattice, filled row by row."""
    side = math.isqrt(nodes - 1) + 1
    node = np.arange(nodes)
    across = node[(node + 1) % side != 0]
    pairs = np.concatenate([_pairs(across, across + 1), _pairs(node, node + side)])
    return Graph.from_pairs(nodes, pairs[pairs[:, 1] < nodes])


def random(nodes: int, rng: np.random.Generator) -> Graph:
    """Draw an Erdős–Rényi graph with a mean degree of about 6."""
    return Graph.from_pairs(nodes, rng.integers(nodes, size=(nodes * NEIGHBOURS // 2, 2)))


def scale_free(nodes: int, rng: np.random.Generator) -> Graph:
    """Grow a Barabási–Albert graph: each node links to two earlier ones, drawn by degree."""
    source = np.arange(2 * (nodes - 1)) // 2 + 1
    # Each link copies a random end of an earlier node's link; an odd end is itself a copy.
    end = rng.integers(np.maximum(4 * (source - 1), 1))
    end[:2] = -2
    while (copies := np.flatnonzero(end % 2)).size:
        end[copies] = end[end[copies] // 2]
    return Graph.from_pairs(nodes, _pairs(source, end // 4 + 1))


def small_world(nodes: int, rng: np.random.Generator) -> Graph:
    """Draw a Watts–Strogatz graph: a ring of degree 4, with a tenth of its links rewired."""
    node = np.arange(nodes)[:, None]
    pairs = _pairs(node, (node + np.array([1, 2])) % nodes)
    rewired = rng.random(len(pairs)) < REWIRED
    pairs[rewired, 1] = rng.integers(nodes, size=rewired.sum())
    return Graph.from_pairs(nodes, pairs)


GENERATORS: dict[str, Callable[[int, np.random.Generator], Graph]] = {
    build.__name__: build for build in (sensor, community, grid, random, scale_free, small_world)
}


def generate(name: str, nodes: int, rng: np.random.Generator) -> Graph:
    """Draw a graph from the generator of that name, after checking the name and the size."""
    require_choice("graph", name, GENERATORS)
    return GENERATORS[name](require_whole("graph.nodes", nodes, 2, MAX_NODES), rng)


def _pairs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Broadcast sources against targets, and return the result as [pairs, 2]."""
    return np.stack(np.broadcast_arrays(sources, targets), axis=-1).reshape(-1, 2)
