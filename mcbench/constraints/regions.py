"""Grow large connected sets with a small cut from many seeds.

Growing one node at a time never reaches them: the sets on the way pass the cut limit.
"""

import numpy as np
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.items import Members
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import packed

MAX_CUT = 8
MAX_SEEDS = 20_000
_RESTARTS = 4


def grow_regions(graph: Graph, constraint: Constraint, max_cut: int) -> tuple[Members, np.ndarray]:
    """Find some connected sets with a small cut, greedily; return their members and their cuts.

    Each set starts from one node, and keeps adding the neighbour that raises the cut least, with
    ties broken at random. Every set on the way is returned whose cut is at most `max_cut`, and at
    most the larger of `MAX_CUT` and the starting nodes' median degree.
    """
    rng = np.random.default_rng(0)
    eligible = constraint.eligible(graph)
    seeds = rng.permutation(np.tile(np.flatnonzero(eligible), _RESTARTS))[:MAX_SEEDS]
    members, cut = seeds[:, None], graph.degrees[seeds]
    lowest = np.median(cut) if len(cut) else 0  # on a dense graph, at least single nodes count
    by_size = []
    while True:
        small = cut <= min(max_cut, max(MAX_CUT, lowest))
        by_size.append(np.column_stack([packed(members[small], constraint.max_nodes), cut[small]]))
        if members.shape[1] == constraint.max_nodes or not len(members):
            break
        starts = np.arange(0, members.size + 1, members.shape[1])
        inside = sparse.csr_array(
            (np.ones(members.size), members.ravel(), starts), (len(cut), graph.nodes)
        )
        touching = inside @ graph.adjacency
        frontier = (touching - touching * inside).tocoo()
        region, node, edges = (
            a[eligible[frontier.col]] for a in (frontier.row, frontier.col, frontier.data)
        )
        change = graph.degrees[node] - 2 * edges.astype(int)
        order = np.argsort(region * 1e7 + change + rng.random(len(node)))
        best = order[np.diff(region[order], prepend=-1) > 0]
        members = np.column_stack([members[region[best]], node[best]])
        cut = cut[region[best]] + change[best]
    regions = np.unique(np.concatenate(by_size), axis=0).astype(np.int32)
    return regions[:, :-1], regions[:, -1]
