"""Find the heaviest connected set of each size by branch and bound, a draw at a time on the host.

Each set grows from its heaviest node, the *seed*, one neighbour at a time. The heaviest few nodes
are seeds first, and then any other that is heavy enough to lead a better set than theirs.

The i-th node to join lies within i steps of the seed, so it weighs no more than the heaviest node
there. That gives each size a weight which a growing set *needs*, to have a chance of beating the
best set of that size or of a larger one.
"""

import threading
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.engine.threads import check_stop
from mcbench.graphs.graph import Graph
from mcbench.solvers.compiling import LANES, compiled, inner, read_only, saying_if_it_compiles
from mcbench.solvers.exact.search import CALL_STEPS, MAX_STEPS
from mcbench.solvers.exact.tournament import (
    empty_tree,
    fill_tree,
    first_leaf,
    heaviest_leaf,
    places_above,
    remove_leaf,
)
from mcbench.solvers.sets import Solution

_RANKED_SEEDS = 10  # go from the heaviest down; ranking the many others would not pay
_MOST_RING_EDGES = 40_000_000  # that are followed to find one more ring around every node


class _Surroundings(NamedTuple):
    """Holds each node's *rings*: the nodes at one step from it, those at two steps, and so on."""

    starts: Int[np.ndarray, " nodes*radius+1"]  # of each ring; a node's rings follow each other
    nodes: Int[np.ndarray, " entries"]
    radius: int  # the rings of each node
    neighbour_starts: Int[np.ndarray, " nodes+1"]  # the first rings again, close together
    neighbours: Int[np.ndarray, " 2*edges"]
    degrees: Int[np.ndarray, " nodes"]
    max_degree: int
    unbeaten: Float[np.ndarray, " sizes+1"]  # `best` at the start: −inf, or +inf if no set exists


class _Growth(NamedTuple):
    """Holds one thread's working arrays. Most have a row for each size of the growing set.

    The *frontier* of a set is its neighbours that may still join it. Those of the set's earlier
    sizes lie before it in the same arrays.
    """

    tree: Float[np.ndarray, "places lanes"]  # a node that is in a frontier weighs −inf here
    places: Int[np.ndarray, " places+1"]  # in the tree, of the seeds that are not ranked
    best: Float[np.ndarray, " sizes+1"]
    needed: Float[np.ndarray, " sizes+1"]
    heaviest_within: Float[np.ndarray, " sizes+1"]  # so many steps of the seed
    runner_up: Float[np.ndarray, "1"]  # the second heaviest node within reach of the seed
    path: Int[np.ndarray, " sizes+1"]  # the members, in the order in which they joined
    total: Float[np.ndarray, " sizes+1"]
    spare_degree: Int[np.ndarray, " sizes+1"]
    frontier_node: Int[np.ndarray, " entries"]
    frontier_weight: Float[np.ndarray, " entries"]
    untried: Int[np.ndarray, " sizes+1"]  # where the frontier's untried nodes start
    end: Int[np.ndarray, " sizes+1"]  # and where they end
    hidden_node: Int[np.ndarray, " entries"]  # the nodes whose weights the tree must get back
    hidden_weight: Float[np.ndarray, " entries"]
    hidden: Int[np.ndarray, " sizes+1"]  # how many those are


class ConnectedSearch:
    """Searches a graph for its heaviest connected set of each of the given sizes."""

    def __init__(
        self,
        graph: Graph,
        constraint: Constraint,
        sizes: np.ndarray,
        max_steps: int = MAX_STEPS,
        dtype: type = np.float32,
    ) -> None:
        """Tabulate the nodes at each distance from each node, for the search to read."""
        self.max_nodes, self.max_steps, self.dtype = constraint.max_nodes, max_steps, dtype
        rings = _rings(graph, self.max_nodes - 1)
        by_node = sparse.hstack(rings, format="csr")
        lengths = np.column_stack([np.diff(ring.indptr) for ring in rings])
        self.surroundings = _Surroundings(
            np.append(0, np.cumsum(lengths)).astype(np.uint32),
            (by_node.indices % graph.nodes).astype(np.uint32),
            len(rings),
            graph.adjacency.indptr.astype(np.uint32),
            graph.adjacency.indices.astype(np.uint32),
            graph.degrees,
            2**40 if constraint.max_degree is None else constraint.max_degree,
            np.where(np.isin(np.arange(self.max_nodes + 1), sizes), -np.inf, np.inf),
        )
        self.longest_frontier = min(
            int(np.sort(graph.degrees)[-self.max_nodes :].sum()), graph.nodes
        )
        self.of_thread = threading.local()
        with saying_if_it_compiles("Compiling the search takes about 3 s, once for all runs."):
            self(np.zeros((graph.nodes, 0)))

    def __call__(self, weights: Float[np.ndarray, "nodes draws"]) -> Solution:
        """Solve each draw, and flag as unproved those whose steps run out."""
        (nodes, draws), done = weights.shape, 0
        if not hasattr(self.of_thread, "growth"):  # fresh memory would cost a large graph dearly
            self.of_thread.growth = self._growth(nodes)
        weights, growth = read_only(weights, self.dtype), self.of_thread.growth
        value: np.ndarray = np.empty((draws, self.max_nodes), self.dtype)
        members = np.full((draws, self.max_nodes, self.max_nodes), -1, np.int32)
        unproved = np.empty(draws, bool)
        while True:
            check_stop()
            answers = value, members, unproved
            done = _solve(self.surroundings, growth, weights, done, self.max_steps, answers)
            if done == draws:
                return Solution(value.T, members.transpose(1, 2, 0), {"unproved": unproved})

    def _growth(self, nodes: int) -> _Growth:
        """Allocate the arrays in which one thread searches a graph of so many nodes."""
        rows, entries = self.max_nodes + 1, self.max_nodes * (self.longest_frontier + 1)
        tree = empty_tree(nodes, self.dtype)
        return _Growth(
            tree=tree,
            places=np.empty(len(tree) + 1, np.uint32),
            best=np.empty(rows),
            needed=np.empty(rows),
            heaviest_within=np.empty(rows),
            runner_up=np.empty(1),
            path=np.empty(rows, np.uint32),
            total=np.empty(rows),
            spare_degree=np.empty(rows, np.int64),
            frontier_node=np.empty(entries, np.uint32),
            frontier_weight=np.empty(entries, self.dtype),
            untried=np.zeros(rows, np.uint64),
            end=np.zeros(rows, np.uint64),
            hidden_node=np.empty(entries, np.uint32),
            hidden_weight=np.empty(entries, self.dtype),
            hidden=np.zeros(rows, np.uint64),
        )


def _rings(graph: Graph, radius: int) -> list[sparse.csr_array]:
    """Return for each distance from 1 on the matrix of the pairs of nodes that far apart.

    They end before `radius` where the next would take too much memory.
    """
    adjacency = graph.adjacency.astype(bool)
    rings = [sparse.eye_array(graph.nodes, dtype=bool, format="csr"), adjacency]
    followed = 0
    while len(rings) <= radius:
        followed += int(graph.degrees[rings[-1].indices].sum())
        if followed > _MOST_RING_EDGES:
            break
        rings.append((rings[-1] @ adjacency) > (rings[-1] + rings[-2]))
    return rings[1:]


@compiled
def _solve(
    around: _Surroundings,
    growth: _Growth,
    weights: np.ndarray,
    first: int,
    max_steps: int,
    answers: tuple,
) -> int:
    """Solve the draws from `first` on, until a budget of steps is spent; return the next draw."""
    value, members, unproved = answers
    work = 0
    for draw in range(first, weights.shape[1]):
        lane = np.uint64((draw - first) % LANES)
        if lane == 0:
            fill_tree(growth.tree, weights, draw)
        proved, steps = _each_seed(around, growth, lane, max_steps, members[draw])
        unproved[draw] = not proved
        _add_up(weights, draw, members[draw], value[draw])
        work += steps
        if work > CALL_STEPS:
            return draw + 1
    return weights.shape[1]


@inner
def _each_seed(
    around: _Surroundings, growth: _Growth, lane: np.uint64, max_steps: int, members: np.ndarray
) -> tuple[bool, int]:
    """Find one draw's best connected sets, by growing sets from each node that is heavy enough.

    Return whether its sets are proved best, and the steps taken.
    """
    tree, best = growth.tree, growth.best
    for size in range(len(best)):
        best[size] = around.unbeaten[size]
    proved, steps, taken, others, bar = True, 0, 0, 0, _bar(best)
    while steps <= 2 * max_steps:
        if taken == _RANKED_SEEDS:
            others = places_above(tree, lane, bar, growth.places)
        if taken < _RANKED_SEEDS and tree[0, lane] > bar:
            place, weight = heaviest_leaf(tree, lane), tree[0, lane]
            remove_leaf(tree, place, lane)
        elif others:
            others -= 1
            place = np.int64(growth.places[others])
            weight = tree[place, lane]
        else:
            return proved, steps
        taken, seed = taken + 1, place - first_leaf(tree)
        if seed < 0:  # the leaves come last, so none is left
            return proved, steps
        if not weight > bar or around.degrees[seed] > around.max_degree:
            continue
        steps += _look_around(around, growth, seed, weight, lane)
        if weight > growth.needed[1]:
            growth.path[1], growth.total[1] = seed, weight
            growth.spare_degree[1] = around.max_degree - around.degrees[seed]
            # Once the budget is spent, each seed still gets enough to find a good set.
            allowed = max(max_steps - steps, max_steps // 1000)
            tree[place, lane] = -np.inf
            spent = _grow(around, growth, lane, allowed, members)
            if taken > _RANKED_SEEDS:  # a heavier seed may still come, and need this node
                tree[place, lane] = weight
            proved, steps, bar = proved and spent < allowed, steps + spent, _bar(best)
    return False, steps


@inner
def _bar(best: np.ndarray) -> float:
    """Return how heavy a node must be to start a set that could beat one of the `best` so far."""
    bar = np.inf
    for size in range(1, len(best)):
        bar = min(bar, best[size] / size)
    return bar


@inner
def _look_around(
    around: _Surroundings, growth: _Growth, seed: int, seed_weight: float, lane: np.uint64
) -> int:
    """Record the heaviest weight within each distance of the node `seed`, to bound its sets.

    Return how many nodes were read. Nodes heavier than the seed do not count. Most seeds are
    hopeless after one ring.
    """
    leaves, first = growth.tree[first_leaf(growth.tree) :], seed * around.radius
    growth.runner_up[0] = unread = min(seed_weight, growth.tree[0, lane])
    for distance in range(len(growth.best)):
        growth.heaviest_within[distance] = unread
    heaviest = second = np.float32(-np.inf)
    read = np.int64(0)
    for distance in range(1, around.radius + 1):
        ring = np.uint64(first + distance - 1)
        start, end = np.uint64(around.starts[ring]), np.uint64(around.starts[ring + np.uint64(1)])
        for entry in range(start, end):
            weight = leaves[around.nodes[entry], lane]
            weight = weight if weight <= seed_weight else np.float32(-np.inf)
            loser = weight if weight < heaviest else heaviest
            second = loser if loser > second else second
            heaviest = weight if weight > heaviest else heaviest
        growth.heaviest_within[distance] = heaviest
        if distance == len(growth.best) - 2:
            growth.runner_up[0] = second
        read += np.int64(end - start)
        _update_needed(growth)
        if not seed_weight > growth.needed[1]:
            break
    return int(read)


@inner
def _update_needed(growth: _Growth) -> None:
    """Update the bounds by which the search prunes: the weight that each size must exceed.

    A lighter set can neither be the best of its size, nor grow into the best of a larger one. Of
    the nodes still to join, one at most is heavier than the runner-up. The bound is highest if that
    is the last, which may lie farthest away.
    """
    to_lead_on = np.inf  # to a larger set
    for size in range(len(growth.best) - 1, 0, -1):
        best, heaviest = growth.best[size], growth.heaviest_within[size - 1]
        growth.needed[size] = to_lead_on if to_lead_on < best else best
        to_lead_on -= heaviest if heaviest < growth.runner_up[0] else growth.runner_up[0]
        to_lead_on = to_lead_on if to_lead_on < best - heaviest else best - heaviest


@inner
def _grow(
    around: _Surroundings, growth: _Growth, lane: np.uint64, allowed: int, members: np.ndarray
) -> int:
    """Search depth first for better connected sets around the starting node; return the steps.

    The heaviest node of the frontier joins first. Once all the sets with it have been tried, it is
    left out of the rest, so that no set is met twice.
    """
    size, steps = 1, 0
    while size:
        if growth.total[size] > growth.best[size]:
            growth.best[size] = growth.total[size]
            for place in range(size):
                members[size - 1, place] = growth.path[place + 1]
            _update_needed(growth)
        if size < len(members):
            steps += _open_frontier(around, growth, size, lane)
        else:
            size -= 1
        while size and not (steps < allowed and _add_heaviest(around, growth, size)):
            _close_frontier(growth, size, lane)
            size -= 1
        size += size > 0
    return steps


@inner
def _open_frontier(around: _Surroundings, growth: _Growth, size: int, lane: np.uint64) -> int:
    """List the nodes that may join the set next (its frontier); return how many were seen.

    They come from the frontier that the set had before, and from its newest member's neighbours.
    A node that is too light to join now is too light to join later.
    """
    leaves, one = growth.tree[first_leaf(growth.tree) :], np.uint64(1)
    light, spare = growth.needed[size + 1] - growth.total[size], growth.spare_degree[size]
    growth.untried[size] = end = growth.end[size - 1]
    for entry in range(growth.untried[size - 1], growth.end[size - 1]):
        node, weight = growth.frontier_node[entry], growth.frontier_weight[entry]
        growth.frontier_node[end], growth.frontier_weight[end] = node, weight
        end += np.uint64((weight > light) & (around.degrees[node] <= spare))
    hidden, newest = growth.hidden[size - 1], np.uint64(growth.path[size])
    first, last = around.neighbour_starts[newest], around.neighbour_starts[newest + one]
    for entry in range(np.uint64(first), np.uint64(last)):
        node = around.neighbours[entry]
        weight = leaves[node, lane]
        joins = (weight > light) & (weight <= growth.total[1]) & (around.degrees[node] <= spare)
        growth.frontier_node[end] = growth.hidden_node[hidden] = node
        growth.frontier_weight[end] = growth.hidden_weight[hidden] = weight
        leaves[node, lane] = np.float32(-np.inf) if joins else weight
        end, hidden = end + np.uint64(joins), hidden + np.uint64(joins)
    growth.end[size], growth.hidden[size] = end, hidden
    return 1 + int(
        np.int64(growth.end[size - 1] - growth.untried[size - 1]) + np.int64(last - first)
    )


@inner
def _add_heaviest(around: _Surroundings, growth: _Growth, size: int) -> bool:
    """Add to the set the heaviest untried node next to it; return False if none is worth it."""
    first = chosen = growth.untried[size]
    heaviest = np.float32(-np.inf)
    for entry in range(first, growth.end[size]):
        weight = growth.frontier_weight[entry]
        chosen, heaviest = (entry, weight) if weight > heaviest else (chosen, heaviest)
    if not growth.total[size] + heaviest > growth.needed[size + 1]:
        return False
    node = growth.frontier_node[chosen]
    growth.frontier_node[chosen] = growth.frontier_node[first]
    growth.frontier_weight[chosen] = growth.frontier_weight[first]
    growth.untried[size] = first + np.uint64(1)
    growth.path[size + 1], growth.total[size + 1] = node, growth.total[size] + heaviest
    growth.spare_degree[size + 1] = growth.spare_degree[size] - around.degrees[node]
    return True


@inner
def _close_frontier(growth: _Growth, size: int, lane: np.uint64) -> None:
    """Backtrack from a set of this size, and free the nodes that were listed to join it.

    They get their weights back in the tree of the nodes that are still available.
    """
    leaves = growth.tree[first_leaf(growth.tree) :]
    for entry in range(growth.hidden[size - 1], growth.hidden[size]):
        leaves[growth.hidden_node[entry], lane] = growth.hidden_weight[entry]


@inner
def _add_up(weights: np.ndarray, draw: int, members: np.ndarray, value: np.ndarray) -> None:
    """Sort the nodes of each of a draw's sets, and write the set's total weight into `value`.

    A list of sets adds in this order too, so both round alike.
    """
    for row in range(len(members)):
        nodes = members[row]
        for place in range(row + 1):
            for later in range(place + 1, row + 1):
                low, high = min(nodes[place], nodes[later]), max(nodes[place], nodes[later])
                nodes[place], nodes[later] = low, high
        value[row] = 0 if nodes[0] >= 0 else -np.inf
        for place in range(row + 1):
            value[row] += weights[nodes[place], draw]
