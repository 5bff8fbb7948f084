"""Try every subset of the few heaviest nodes, under a limit on a set's inner edges."""

import itertools
import math
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int

from mcbench.constraints.family import Family
from mcbench.graphs.adjacency import Adjacency, adjacency_of
from mcbench.ops.arrays import (
    Operand,
    Scalar,
    barrier,
    ints,
    larger,
    padded,
    pick,
    pytree,
    smaller,
    static,
    take,
)
from mcbench.ops.top import Top, over_rows
from mcbench.solvers.sets import AmongHeaviest, Sets

# For a quick pass and a wide one: the most spare nodes, and the most subsets, that pay.
_PASSES = ((3, 1100), (8, 2100))
# On a small graph, a CPU's host search is as quick as the widest pass. A GPU would wait for it.
_SMALL_GRAPH, _PASSES_BEFORE_A_QUICK_HOST = 64, ((3, 1100), (6, 2100))
# Surplus edges defeat a shortlist. A CPU puts up with fewer on a small graph, as its host is quick.
_MOST_SURPLUS, _SURPLUS_A_NODE = 4, 1 / 40
# Up to so many subsets of one size are written out, which is quickest to run but not to compile.
# More come from a table, a few in each row.
_WRITTEN_OUT, _IN_A_ROW = 64, 4
_PLACE_BITS = 6
_FEWEST_DEGREES = 2**14  # the length of their table, so that graphs of many sizes share a kernel
# They set the tile. XLA fuses a GPU's kernels worse where it has over 2¹⁸ draws.
_NUMBERS_A_NODE, _NUMBERS_A_NODE_ON_A_GPU = 24, 64


def shortlists(family: Family, for_gpu: bool = False) -> list["Shortlist"]:
    """Return the solvers that search only the heaviest nodes: a quick one, and a wider one.

    There are fewer where those nodes seldom hold the best sets.
    """
    graph, constraint = family.graph, family.constraint
    size, most_degree = constraint.max_nodes, constraint.max_degree
    inner = constraint.most_inner_edges
    typical_nodes_fit = most_degree is None or most_degree >= np.median(graph.degrees) * size
    most_surplus = _MOST_SURPLUS if for_gpu else min(_MOST_SURPLUS, _SURPLUS_A_NODE * graph.nodes)
    if family.surplus_edges > most_surplus or not typical_nodes_fit:
        return []
    links, degrees = adjacency_of(graph), None
    if most_degree is not None:
        length = max(1 << graph.nodes.bit_length(), _FEWEST_DEGREES)
        degrees = padded(graph.degrees, length, 0), ints(most_degree)
    quick_host = graph.nodes <= _SMALL_GRAPH and not for_gpu
    numbers = _NUMBERS_A_NODE_ON_A_GPU if for_gpu else _NUMBERS_A_NODE
    passes = _PASSES_BEFORE_A_QUICK_HOST if quick_host else _PASSES
    spares = {_affordable_spare(size, most, subsets) for most, subsets in passes}
    return [
        Shortlist(links, degrees, size, inner, min(size + spare, graph.nodes), spare, numbers)
        for spare in sorted(spares)
        if spare >= 2
    ]


def _affordable_spare(size: int, most: int, subsets: int) -> int:
    """Return how many nodes beyond `size` a shortlist can have, and try at most `subsets` sets.

    The answer is at most `most`.
    """
    affordable = (s for s in range(most + 1) if math.comb(size + s + 1, s + 1) <= subsets)
    return max(affordable, default=0)


@pytree
class Shortlist(AmongHeaviest):
    """Solves on the device among the `length` heaviest nodes, and proves what it can."""

    links: Adjacency
    # Each node's degree, and the most for a set.
    degree_limit: tuple[Int[Operand, " nodes"], Scalar] | None
    max_nodes: int = static()
    max_inner_edges: int = static()
    length: int = static()
    spare: int = static()  # nodes tried beyond the largest size
    numbers_a_node: int = static(default=_NUMBERS_A_NODE)

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        return (
            self.numbers_a_node * self.length
            + math.comb(self.max_nodes + self.spare, self.spare) // 2
        )

    def among(self, top: Top) -> Sets:
        """Find each size's best set among the heaviest nodes, settled where it is proved best."""
        top = barrier(top)
        weights = list(top.value)
        low, high = reduce(smaller, weights), reduce(larger, weights)
        # In fixed point a sum has room below it for its subset's place, and one integer maximum
        # finds both.
        scale = 0.99 * 2 ** (32 - _PLACE_BITS) / self.max_nodes / larger(high - low, 1e-25)
        fixed = ((top.value - low) * scale + 1.5).astype(jnp.int32).astype(jnp.uint32)
        degrees = self.degree_limit and take(self.degree_limit[0], top.index)
        given = barrier((fixed << _PLACE_BITS, self._linked(top.index), degrees))

        tried = [self._tried(size) for size in range(1, self.max_nodes + 1)]
        subsets = [self._best_subset(count, size, *given) for size, count in enumerate(tried, 1)]
        winners = barrier(jnp.stack(subsets))
        value = sum(jnp.where(winners & (1 << j), weight, 0) for j, weight in enumerate(weights))
        value = barrier(jnp.where(winners > 0, value, -jnp.inf))

        # A set with an untried node is a feasible smaller set plus that node. Where one weight is
        # far below the others, fixed point is too coarse for a proof.
        leading = reduce(larger, map(jnp.abs, weights[:2]))
        ceilings = [jnp.where(high - low <= 32 * leading, 0, jnp.inf)]
        for best, count in zip(value, tried, strict=True):
            untried = reduce(larger, weights[count:], top.rest)
            ceilings.append(larger(best, ceilings[-1] + untried))

        def members(row: Array) -> Array:
            """Return the nodes of each draw's best subset for the size in its `row`, among −1s."""
            bits = 1 << np.arange(self.length, dtype=np.int32)[:, None]
            return jnp.where(pick(winners, row[None]) & bits, top.index, -1)

        settled = reduce(jnp.logical_and, map(jnp.greater_equal, value, ceilings[1:]))
        return Sets(value, members, settled, ceiling=jnp.stack(barrier(ceilings[1:])))

    def _tried(self, size: int) -> int:
        """Return how many of the heaviest nodes are tried for sets of this size.

        Smaller sets need fewer spare nodes. If even a clique is feasible, one serves for near ties.
        """
        if self.degree_limit is not None:
            return min(size + self.spare, self.length)
        free = math.comb(size, 2) <= self.max_inner_edges
        spare = 1 if free else max(math.ceil(self.spare * (size - 1) / (self.max_nodes - 1)), 2)
        return min(size + spare, self.length)

    def _linked(self, nodes: Array) -> list[Array]:
        """Tell which pairs of the nodes are linked, as bits in the order of `_pairs`."""
        first, second = np.array(_pairs(self.length), int).reshape(-1, 2).T
        linked = self.links(take(nodes, first), take(nodes, second))
        return _words(list(barrier(linked)))

    def _best_subset(
        self, tried: int, size: int, fixed: Array, linked: list[Array], degrees: Any
    ) -> Array:
        """Return the best feasible subset of the first `tried` nodes as bits, or else 0."""
        subsets = np.array(list(itertools.combinations(range(tried), size)))
        if not len(subsets):
            return jnp.zeros(fixed.shape[1], jnp.int32)
        written_out = math.comb(self.max_nodes + self.spare, self.spare) <= _WRITTEN_OUT
        places = len(subsets) if written_out else min(_IN_A_ROW, len(subsets))
        rows = -(-len(subsets) // places)
        subsets = np.resize(subsets, (places, rows, size))
        inside = (subsets == np.arange(tried)[:, None, None, None]).any(axis=3)
        pairs = _words([inside[a] & inside[b] for a, b in _pairs(tried)])
        weights, degrees = list(fixed[:, None]), None if degrees is None else list(degrees)

        def key(place: int) -> Array:
            """Return integers to rank subsets by: the weight plus `place`, or 0 if infeasible."""
            edges = [
                lax.population_count(mask[place, :, None] & word)
                for mask, word in zip(pairs, linked, strict=False)
                if mask[place].any()
            ]
            feasible: Any = reduce(lax.add, edges) <= self.max_inner_edges if edges else True
            if self.degree_limit:
                feasible &= _total(inside[:, place], degrees) <= self.degree_limit[1]
            return jnp.where(feasible, _total(inside[:, place], weights) + place, 0)

        keys = barrier(reduce(jnp.maximum, map(key, range(places))))
        best = over_rows(jnp.maximum, keys)
        winning = jnp.where(keys == best, np.arange(rows, dtype=np.uint32)[:, None], 0)
        row = over_rows(jnp.maximum, winning)
        bits = jnp.asarray((1 << subsets).sum(axis=2).ravel(), jnp.int32)
        return jnp.where(best > 0, take(bits, best % 2**_PLACE_BITS * rows + row), 0)


def _total(inside: np.ndarray, values: list[Array]) -> Array:
    """Add up the values of each subset's nodes, as [subsets, draws].

    `inside` is [nodes, subsets], and says which nodes a subset has.
    """
    terms = [
        value if row.all() else np.where(row, -1, 0).astype(value.dtype)[:, None] & value
        for row, value in zip(inside, values, strict=False)
        if row.any()
    ]
    return reduce(jnp.add, terms)


def _pairs(count: int) -> list[tuple[int, int]]:
    """List the pairs of `count` places, so that those of the first few places come first."""
    return [(a, b) for b in range(count) for a in range(b)]


def _words(bits: list) -> list:
    """Pack truth values into 32-bit words."""
    return [
        sum(bit.astype(np.uint32) << shift for shift, bit in enumerate(bits[start : start + 32]))
        for start in range(0, len(bits), 32)
    ]
