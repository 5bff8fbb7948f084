"""Try every subset of the few heaviest nodes. For limits that hold for subsets too."""

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.arrays import Table, pick, pytree, static
from mcbench.graphs.links import Links
from mcbench.solvers.sets import Sets
from mcbench.solvers.top import first_maximum, heaviest

# For a quick pass and a wide one: the most spare nodes, and the most subsets, that pay.
_PASSES = ((3, 1100), (8, 2100))


def spare_nodes(max_nodes: int) -> list[int]:
    """For each pass, how many nodes beyond a set's size it tries; none for large sets."""
    spares = {
        max(
            (s for s in range(most + 1) if math.comb(max_nodes + s + 1, s + 1) <= subsets),
            default=0,
        )
        for most, subsets in _PASSES
    }
    return sorted(spare for spare in spares if spare >= 2)


@pytree
class Shortlist:
    links: Links
    degree_limit: tuple[Table, Table] | None  # each node's degree, and the most for a set
    max_nodes: int = static()
    max_inner_edges: int = static()
    spare: int = static()

    @property
    def footprint(self) -> int:
        return math.comb(self.max_nodes + self.spare, self.spare)

    def __call__(self, weights: Array) -> Sets:
        length = min(self.max_nodes + self.spare, len(weights))
        top = heaviest(weights, length)
        second, first = np.tril_indices(length, -1)
        linked = _words(self.links(top.index[first], top.index[second]))
        # Or XLA would look these up again for every subset.
        degrees = self.degree_limit and self.degree_limit[0][top.index]
        top, linked, degrees = lax.optimization_barrier((top, linked, degrees))

        values, winners, ceilings = [], [], [jnp.zeros(top.rest.shape)]
        for size in range(1, self.max_nodes + 1):
            # Where even a clique is feasible, a spare node is needed only for near ties.
            free = math.comb(size, 2) <= self.max_inner_edges and degrees is None
            tried = min(size + (1 if free else self.spare), length)
            value, winner = self._best_subset(top.value[:tried], linked, degrees, size)
            # A set with an untried node is a feasible smaller set plus that node.
            untried = jnp.maximum(top.rest, top.value[tried:].max(axis=0, initial=-jnp.inf))
            ceilings.append(jnp.maximum(value, ceilings[-1] + untried))
            values.append(value)
            winners.append(winner)

        def members(row: Array) -> Array:
            winner = pick(jnp.stack(winners), row[None])
            return jnp.where((winner >> jnp.arange(length)[:, None]) & 1, top.index, -1)

        value, ceiling = jnp.stack(values), jnp.stack(ceilings[1:])
        return Sets(value, members, (value >= ceiling).all(axis=0), ceiling=ceiling)

    def _best_subset(
        self, weights: Array, linked: Array, degrees: Any, size: int
    ) -> tuple[Array, Array]:
        """The value of the best feasible subset of one size, and its members as bits."""
        subsets = np.array(list(itertools.combinations(range(len(weights)), size)))
        if not len(subsets):
            return jnp.full(weights.shape[1], -jnp.inf), jnp.zeros(weights.shape[1], jnp.int32)
        inside = (subsets[:, :, None] == np.arange(len(weights))).any(axis=1)
        second, first = np.tril_indices(len(weights), -1)
        pairs = _words((inside[:, first] & inside[:, second]).T)
        inner = sum(
            lax.population_count(a[:, None] & b) for a, b in zip(pairs, linked, strict=False)
        )

        def total(values: Array) -> Any:
            return sum(inside[:, [j]].astype(values.dtype) * values[j] for j in range(len(weights)))

        feasible: Any = inner <= self.max_inner_edges
        if self.degree_limit:
            feasible &= total(degrees) <= self.degree_limit[1]
        value, row = first_maximum(jnp.where(feasible, total(weights), -jnp.inf))
        return value, jnp.asarray((1 << subsets).sum(axis=1), jnp.int32)[row]


def _words(bits: Array | np.ndarray) -> list:
    """Pack [bits, …] truth values into 32-bit words."""
    return [
        sum(bit.astype(np.uint32) << shift for shift, bit in enumerate(bits[start : start + 32]))
        for start in range(0, len(bits), 32)
    ]
