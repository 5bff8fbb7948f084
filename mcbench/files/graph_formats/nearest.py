"""Links each sensor to its nearest, from a file of positions or of distances."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from mcbench.errors import InputError, counted
from mcbench.files.graph_formats.limits import MAX_EDGES
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.graphs.graph import Links

_GIVE_NEIGHBOURS = (
    "give graph.neighbours=K (neighbours= in Python) to link each sensor to its K nearest"
)


def link_nearest(raw: RawGraph, neighbours: int) -> RawGraph:
    """Return the unweighted graph that links each node to so many of its nearest."""
    if neighbours > (most := min(raw.nodes - 1, MAX_EDGES // raw.nodes)):
        raise InputError(f"it has {counted(raw.nodes, 'node')}. Give at most {most:,} neighbours.")
    if raw.points is None:
        pairs = _nearest_by_distance(_distances(raw), raw.nodes, neighbours)
    else:
        pairs = _nearest_points(raw.points, neighbours)
    form = f"{raw.form}, each node linked to its {neighbours} nearest"
    return RawGraph(form, raw.nodes, np.unique(np.sort(pairs), axis=0), raw.names, (), raw.doubts)


def require_links(raw: RawGraph, ends_are_given: bool) -> RawGraph:
    """Return the graph, unless it holds positions or distances in place of links.

    A value for nearly every pair of nodes is taken for distances, and refused like positions. Where
    the user gave the ends of an edge list, such values only raise a doubt.
    """
    if raw.points is not None:
        raise InputError(
            f"it seems to be {raw.form}. If so, {_GIVE_NEIGHBOURS}. If it is an edge list, "
            "give the columns of its two ends (graph.columns, or columns= in Python)."
        )
    if not _values_every_pair(raw):
        return raw
    if ends_are_given:
        return replace(raw, doubts=(*raw.doubts, "took nearly every pair of nodes for an edge"))
    raise InputError(
        "it has a value for nearly every pair of nodes. If these are distances, "
        f"{_GIVE_NEIGHBOURS}. If 0 means no link, delete the rows with 0. For a complete graph, "
        "give an edge list and the columns of its ends (graph.columns, or columns= in Python)."
    )


def _values_every_pair(raw: RawGraph) -> bool:
    """Tell whether a table or a matrix gives nearly all pairs what may be distances, or zeros."""
    nearly_all = 0.9 * raw.nodes * (raw.nodes - 1) / 2
    is_long = len(raw.pairs) > nearly_all if raw.nodes > 3 else len(raw.pairs) == raw.nodes**2
    if raw.read_distances and is_long:
        with suppress(InputError):
            ends, values = raw.read_distances() or Links(raw.pairs[:0], np.empty(0))
            apart = ends[:, 0] != ends[:, 1]
            if np.count_nonzero(np.bincount(np.sort(ends[apart]) @ [raw.nodes, 1])) > nearly_all:
                vary = values.min() >= 0 and np.ptp(values[apart]) > 0 and not values[~apart].any()
                return bool((vary and raw.nodes > 4) or not values[apart].all())
    return False


def _distances(raw: RawGraph) -> Links:
    """Return a file's weights as distances, and refuse weights that cannot be distances."""
    read = raw.read_distances or raw.read_links
    links = read() if read and not raw.is_power_grid else None
    if links is None:
        raise InputError(
            f"it is {raw.form}, without positions or distances. Leave the neighbours out, or head "
            "the columns of positions x and y, or lat and lon."
        )
    if (links.weights < 0).any() or links.weights[links.ends[:, 0] == links.ends[:, 1]].any():
        raise InputError(
            "its values are no distances: one is negative, or a node is not at 0 from itself. "
            "Give distances, or leave the neighbours out."
        )
    return links


def _nearest_by_distance(links: Links, nodes: int, neighbours: int) -> np.ndarray:
    """Pair each node with the nearest of those to which its distance is given, one way or both."""
    ends = np.concatenate([links.ends, links.ends[:, ::-1]])
    codes, listing = np.unique(ends @ [nodes, 1], return_inverse=True)
    distances = np.bincount(listing, np.tile(links.weights, 2)) / np.bincount(listing)
    node, other = np.divmod(codes, nodes)
    if len(codes) > nodes**2 / 2:
        # A matrix cannot tell 0 from no entry, but two sensors at one place have the same row.
        rows = sparse.coo_array((distances, (node, other)), (nodes, nodes)).toarray()
        place = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        is_known = place[:, None] == place
        is_known[node, other] = True
        node, other = np.nonzero(is_known)
        distances = rows[node, other]
    order = np.lexsort((distances, node))
    pairs = np.stack([node, other], axis=1)[order[node[order] != other[order]]]
    rank = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return pairs[rank < neighbours]


def _nearest_points(points: np.ndarray, neighbours: int) -> np.ndarray:
    """Pair each point with its nearest others."""
    from scipy.spatial import KDTree

    node = np.arange(len(points))
    nearest = KDTree(points).query(points, neighbours + 1, workers=-1)[1]
    # Among points at one place, a point need not come first in its own list.
    others = np.argsort(nearest == node[:, None], axis=1, kind="stable")[:, :neighbours]
    return np.stack([node.repeat(neighbours), np.take_along_axis(nearest, others, 1).ravel()], 1)
