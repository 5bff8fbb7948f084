"""Bound each size's best set by a knapsack over size and degree, among the heaviest nodes.

The knapsack ignores edges, and stands wildcards in for the lighter nodes. Of the nodes of one
degree, a *class*, it takes the heaviest, so it only chooses how many each class gives.
"""

import math
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Int

from mcbench.constraints.family import Family
from mcbench.graphs.adjacency import Adjacency, adjacency_of
from mcbench.ops import arrays
from mcbench.ops.arrays import Operand, barrier, ints, larger, pick, pytree, smaller, static, take
from mcbench.ops.top import Top, over_rows
from mcbench.solvers.sets import Sets

_MOST_SURPLUS = 0.5  # edges; with more, the knapsack's sets are seldom feasible
_MOST_CLASSES, _MOST_ARCS = 16, 20_000  # beyond which it no longer repays its compile
_FEWEST_NODES = 2**14  # the length of the table of classes, so that like graphs share a kernel
_COUNT_BITS = 12  # hold a number of the heaviest nodes


@pytree
class Knapsack:
    """Bounds the best sets on the device, by deciding on one class after another.

    A *state* is the nodes and the degree that are left for a class and the lower ones. An *arc* is
    one choice there: the nodes that the class gives, and in its higher bits the state that follows.
    """

    links: Adjacency
    classes: Int[Operand, " nodes"]  # from the lowest degree up; too high a degree is beyond them
    arcs: list[Int[Operand, "choices states"]]  # of each class; the last's states are the sizes
    has_sets: Bool[Operand, " sizes"]
    most: tuple[int, ...] = static()  # nodes that each class can give
    max_inner_edges: int = static()

    @classmethod
    def of(cls, family: Family) -> "Knapsack | None":
        """Tabulate the knapsack of a family that is limited by inner edges, if that pays."""
        graph, constraint = family.graph, family.constraint
        limit, sizes = constraint.max_degree or 0, np.arange(1, constraint.max_nodes + 1)
        degrees = graph.degrees * (constraint.max_degree is not None)
        levels = np.unique(degrees[degrees <= limit])
        if family.surplus_edges > _MOST_SURPLUS or not 0 < len(levels) <= _MOST_CLASSES:
            return None
        excess = levels - levels[0]
        arcs: list[Operand] = []
        nodes, spare = sizes, np.maximum(limit - levels[0] * sizes, 0)
        for own, lower in zip(excess[:0:-1], excess[-2::-1], strict=True):
            fitting = np.minimum(nodes, spare // own)
            taken = np.minimum(np.arange(fitting.max() + 1)[:, None], fitting)
            # Degree that the lower classes cannot use up makes no other state.
            usable = np.minimum(spare - taken * own, (nodes - taken) * lower)
            states, following = np.unique(
                usable << _COUNT_BITS | nodes - taken, return_inverse=True
            )
            arcs.insert(0, ints(following.reshape(taken.shape) << _COUNT_BITS | taken))
            spare, nodes = _halves(states)
        arcs.insert(0, ints(nodes[None]))  # the lowest class fills the set up
        if sum(table.size for table in arcs) > _MOST_ARCS:
            return None
        length = max(1 << graph.nodes.bit_length(), _FEWEST_NODES)
        classes = arrays.padded(ints(np.searchsorted(levels, degrees)), length, len(levels))
        most = tuple(int(_halves(table)[1].max()) for table in arcs)
        has_sets = np.isin(sizes, family.sizes) & (levels[0] * sizes <= limit)
        return cls(adjacency_of(graph), classes, arcs, has_sets, most, constraint.most_inner_edges)

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        return sum(self.most) + sum(table.shape[1] for table in self.arcs)

    def bounds(self, top: Top) -> Sets:
        """Return sets whose values are upper bounds, and that have members only if they reach them.

        The heaviest nodes may come in any order.
        """
        top, largest = barrier(top), len(self.has_sets)
        classes = barrier(take(self.classes, top.index))
        counts = (classes < len(self.most)) & (top.value > top.rest)
        classes, weights = barrier(
            (jnp.where(counts, classes, -1), jnp.where(counts, top.value, top.rest))
        )
        # Scaled by a power of two, sums in fixed point round as the host's in float64 do.
        span = larger(over_rows(larger, weights), 1e-25) - smaller(top.rest, 0)
        bits = lax.bitcast_convert_type(0.99 * 2**31 / largest / span, jnp.int32)
        scale = barrier(lax.bitcast_convert_type(bits & 0x7F800000, jnp.float32))
        wildcard = (top.rest * scale).astype(jnp.int32)
        gains = barrier((weights * scale).astype(jnp.int32) - wildcard)
        ranks = _ranks_in_class(gains, classes)
        best, chosen = self._best_arcs(gains, barrier((classes << _COUNT_BITS) + ranks))
        value = (best + ints(np.arange(1, largest + 1))[:, None] * wildcard) / scale

        def members(row: Array) -> Array:
            """Return the nodes of each draw's set for the size in its `row`, or else only −1."""
            state, quota = row[None], jnp.zeros_like(classes)
            for index in reversed(range(len(chosen))):
                state, count = _halves(barrier(pick(chosen[index], state)))
                quota = jnp.where(classes == index, count, quota)
            places = ints(np.arange(largest))[:, None]
            nodes, found = jnp.full(value.shape, -1), jnp.zeros_like(row)
            for node in barrier(jnp.where(ranks < quota, top.index, -1)):
                nodes, found = jnp.where(places == found, node, nodes), found + (node >= 0)
            nodes, has_no_wildcard = barrier((nodes, found > row))
            reaches = has_no_wildcard & self._has_few_edges(nodes) & (span < jnp.inf)
            return jnp.where(barrier(reaches), nodes, -1)

        value = barrier(jnp.where(self.has_sets[:, None], value, -jnp.inf))
        return Sets(value, members, jnp.ones(value.shape[1], bool))

    def _best_arcs(self, gains: Array, labels: Array) -> tuple[Array, list[Array]]:
        """Return each size's largest gain over wildcards, and each state's best arc, by class.

        A node's label is its class, and in the lower bits its rank there.
        """
        lengths = np.array(self.most) + 1
        first = ints(np.repeat(np.arange(len(lengths)), lengths))[:, None] << _COUNT_BITS
        count = np.concatenate([np.arange(length, dtype=np.uint32) for length in lengths])[:, None]
        terms = [
            jnp.where((label - first).astype(jnp.uint32) < count, gain, 0)
            for label, gain in zip(labels, gains, strict=True)
        ]
        sums = barrier(reduce(jnp.add, terms))  # of each class's 0, 1, 2, … largest gains
        best, chosen = jnp.zeros_like(sums[:1]), []
        for start, arcs in zip(np.cumsum(lengths) - lengths, self.arcs, strict=True):
            totals = [
                take(best, state) + take(sums, int(start) + taken)
                for state, taken in map(_halves, arcs)
            ]
            best = barrier(reduce(jnp.maximum, totals))
            arc = jnp.broadcast_to(arcs[-1][:, None], best.shape)
            for choice in reversed(range(len(arcs) - 1)):
                arc = jnp.where(totals[choice] == best, arcs[choice][:, None], arc)
            chosen.append(barrier(arc))
        return best, chosen

    def _has_few_edges(self, nodes: Array) -> Array | bool:
        """Tell which sets keep to the limit on inner edges. Their −1s come last."""
        if math.comb(len(nodes), 2) <= self.max_inner_edges:
            return True
        first, second = (take(nodes, ints(ends)) for ends in np.triu_indices(len(nodes), 1))
        linked = barrier(self.links(jnp.maximum(first, 0), jnp.maximum(second, 0)))
        return arrays.column_sums(1 * (linked & (second >= 0))) <= self.max_inner_edges


def _ranks_in_class(gains: Array, classes: Array) -> Array:
    """Count the nodes of each node's class that gain more, or as much in an earlier row."""
    rows = np.arange(len(gains))[:, None]
    ahead = [
        ((kind == classes) & (gain > gains - ints(row < rows))).astype(jnp.int32)
        for row, (gain, kind) in enumerate(zip(gains, classes, strict=True))
    ]
    return barrier(reduce(jnp.add, ahead))


def _halves(code: Operand) -> tuple:
    """Split an arc or a state into its higher bits, and the number of nodes in its lower ones."""
    return code >> _COUNT_BITS, code & 2**_COUNT_BITS - 1
