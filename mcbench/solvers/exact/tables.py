"""Lay out the arrays that the branch and bound reads, and those that it works in."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.constraints.items import Items
from mcbench.solvers.exact.tournament import empty_tree

_MOST_LOADS = 48
_CLIQUE_SURPLUS = 5  # edges
_MOST_BOUNDS, _MOST_CANDIDATES = 2**23, 2**20


class SearchTables(NamedTuple):
    """Holds what the branch and bound reads of the items and the limits.

    An item's *load* is what the bounds count beside its size: its cost, or else its degree, in
    steps that are coarse where there are many. Its *shadow* is the nodes that it conflicts with.
    """

    members: Int[np.ndarray, "items width"]
    uses: Int[np.ndarray, "items 4"]  # size, cost, degree above the lowest possible, and load
    combines: Bool[np.ndarray, " items"]  # whether it leaves room for another
    item_starts: Int[np.ndarray, " nodes+1"]
    items_of: np.ndarray  # each node's
    shadow_starts: Int[np.ndarray, " items+1"]
    shadow: np.ndarray
    sizes: np.ndarray  # that may have a set
    spare_degree: Int[np.ndarray, " sizes+1"]  # above the lowest possible
    max_load: Int[np.ndarray, " sizes+1"]
    least_load: Int[np.ndarray, " sizes+1"]
    budget: int
    max_inner_edges: int
    uses_cliques: bool  # in a bound, which pays only where conflicts are common
    first_pool: int  # nodes
    most_of_a_node: int  # candidates that it can lead


class SearchSpace(NamedTuple):
    """Holds the arrays that one thread's branch and bound works in."""

    tree: Float[np.ndarray, "places lanes"]
    node: Int[np.ndarray, " rows"]  # of each leaf of the tree
    bounds: Float[np.ndarray, "leaders sizes+1 loads"]
    flat_bounds: Float[np.ndarray, "leaders cells"]  # the same memory
    load: Float[np.ndarray, " cells"]
    item: Int[np.ndarray, " candidates"]
    leader: Int[np.ndarray, " candidates"]
    value: Float[np.ndarray, " candidates"]
    conflicts: Int[np.ndarray, " nodes"]  # how many chosen items have it in their shadow
    clique: Int[np.ndarray, " nodes"]  # −1 outside the pool
    first: Int[np.ndarray, " leaders"]  # candidate
    clique_size: Int[np.ndarray, " leaders"]
    tally: Int[np.ndarray, " leaders"]  # of a node's neighbours in each clique
    used_in: Int[np.ndarray, " leaders"]  # the last scan that took a node of the clique
    scans: Int[np.ndarray, "1"]
    path: Int[np.ndarray, " sizes+1"]  # the chosen candidates
    edges: Int[np.ndarray, " sizes+1"]  # left before each
    totals: Float[np.ndarray, " sizes+1"]  # likewise
    best: Float[np.ndarray, " sizes+1"]


def tables_of(family: Family, items: Items, sizes: np.ndarray) -> SearchTables:
    """Lay out the items and the family's limits for a search of the given sizes."""
    graph, constraint = family.graph, family.constraint
    budget = family.decomposition.budget
    largest, every_size = constraint.max_nodes, np.arange(constraint.max_nodes + 1)
    lowest = 0 if constraint.max_degree is None else int(graph.degrees.min())
    excess = items.degree - lowest * items.size
    spare = (constraint.max_degree or 0) - lowest * every_size
    load, most = (excess, spare) if constraint.limited_by_inner_edges else (items.cost, budget)
    # Each load that no set reaches would cost the bounds a column, or make their steps coarser.
    most_items = every_size if constraint.limited_by_inner_edges else np.full(largest + 1, largest)
    most = np.clip(most, 0, most_items * int(load.max(initial=0)))
    step = int(most[1:].max()) // _MOST_LOADS + 1

    nodes = items.members[items.members >= 0]
    holds = sparse.csr_array(
        (np.ones(len(nodes), bool), nodes, np.append(0, np.cumsum(items.size))),
        shape=(len(items.size), graph.nodes),
    )
    by_node = holds.tocsc()
    counts_edges = constraint.most_inner_edges < math.comb(largest, 2)
    shadow = graph.adjacency[nodes] if counts_edges else holds
    return SearchTables(
        np.ascontiguousarray(items.members, np.int32),
        np.column_stack([items.size, items.cost, excess, load // step]).astype(np.int32),
        family.decomposition.combines(items),
        by_node.indptr.astype(np.uint32),
        by_node.indices.astype(np.uint32),
        shadow.indptr.astype(np.uint32),
        shadow.indices.astype(np.uint32),
        np.array([size for size in sizes if spare[size] >= 0], np.int64),
        spare,
        most // step,
        _least_load(items.size, load // step, largest),
        budget,
        constraint.most_inner_edges if counts_edges else 0,
        counts_edges and family.surplus_edges > _CLIQUE_SURPLUS,
        family.ranks_needed(chance=0.5),
        int(np.diff(by_node.indptr).max()),
    )


def _least_load(size: np.ndarray, load: np.ndarray, largest: int) -> np.ndarray:
    """Return, for each total number of nodes, the least `load` that items can add up to.

    The items may overlap, so this is a lower bound.
    """
    least = np.full(largest + 1, 2**30)
    np.minimum.at(least, size, load)
    least[0] = 0
    for nodes in range(2, largest + 1):
        least[nodes] = (least[: nodes + 1] + least[nodes::-1]).min()
    return least


def space_for(problem: SearchTables, rows: int, dtype: type) -> SearchSpace:
    """Allocate the working arrays for draws of `rows` weights."""
    nodes, sizes = len(problem.item_starts) - 1, len(problem.max_load)
    loads = int(problem.max_load[1:].max()) + 1
    leaders = min(rows + 2, _MOST_BOUNDS // (sizes * loads))
    candidates = min(len(problem.uses), _MOST_CANDIDATES) + problem.most_of_a_node + 2
    bounds = np.empty((leaders, sizes, loads))
    return SearchSpace(
        empty_tree(rows, dtype),
        np.arange(rows, dtype=np.int32),
        bounds,
        bounds.reshape(leaders, -1),
        np.tile(np.arange(loads, dtype=float), sizes),
        np.empty(candidates, np.uint32),
        np.empty(candidates, np.uint32),
        np.empty(candidates),
        np.zeros(nodes, np.int32),
        np.full(nodes, -1, np.int32),
        *(np.zeros(length, np.int64) for length in [leaders] * 4 + [1, sizes, sizes]),
        *(np.empty(sizes) for _ in range(2)),
    )
