"""The limits, on the device, and the best of each size among sets that meet them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from mcbench.constraints.limits import Limits
from mcbench.graphs.entries import Links, links_of
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import Operand, floats, pick, pytree, static
from mcbench.ops.top import first_maximum
from mcbench.solvers.sets import Sets, Solution


class Found(NamedTuple):
    """Several sets for each draw. An infeasible one has the value −inf."""

    value: Array  # [sets, draws]
    members: Array  # [max_nodes, sets, draws], with −1 in unused places

    @classmethod
    def of(cls, sets: Sets) -> "Found":
        members = sets.written_out().members.swapaxes(0, 1)
        return cls(sets.value, -jnp.sort(-members, axis=0)[: len(sets.value)])

    def sets(self, flags: dict[str, Array]) -> Sets:
        """For one set of each size."""
        return Solution(self.value, self.members.swapaxes(0, 1), flags).sets()

    def joined(self, other: "Found") -> "Found":
        return Found(*(jnp.concatenate(pair, axis=-2) for pair in zip(self, other, strict=True)))

    def best_of_each_size(self) -> "Found":
        size = (1.0 * (self.members >= 0)).sum(axis=0)
        sizes = jnp.arange(1, len(self.members) + 1)[:, None]
        value, row = first_maximum(jnp.where(size[:, None] == sizes, self.value[:, None], -jnp.inf))
        members = jnp.take_along_axis(self.members, row[None], axis=1, mode="promise_in_bounds")
        return Found(value, jnp.where(value > -jnp.inf, members, -1))


@pytree
class Feasibility:
    links: Links
    degrees: Float[Operand, " nodes"]
    caps: Float[Operand, "3"]  # on inner edges, cut and degree; infinite where there is none
    max_nodes: int = static()

    @classmethod
    def of(cls, graph: Graph, limits: Limits) -> "Feasibility":
        caps = limits.max_inner_edges, limits.max_cut, limits.max_degree
        finite = np.array([np.inf if cap is None else cap for cap in caps], np.float32)
        return cls(links_of(graph), floats(graph.degrees), finite, limits.max_nodes)

    def excess(self, degree: Operand, inner: Array) -> Array:
        """By how many edges a set with this degree and these inner edges passes the limits."""
        used = inner, degree - 2 * inner, degree
        return jnp.asarray(
            sum(jnp.maximum(x - cap, 0) for x, cap in zip(used, self.caps, strict=True))
        )

    def linked(self, members: Array, others: Array) -> Array:
        """1 where two nodes are linked; 0 where not, or where one is −1."""
        found = self.links(jnp.maximum(members, 0), jnp.maximum(others, 0))
        return 1.0 * (found & (members >= 0) & (others >= 0))

    def values(self, weights: Array, members: Array) -> Array:
        """The weight of [max_nodes, …, draws] sets, or −inf for an empty or infeasible one."""
        real, nodes = members >= 0, jnp.maximum(members, 0)
        picked = pick(weights, nodes.reshape(-1, weights.shape[1])).reshape(nodes.shape)
        first, second = np.triu_indices(len(members), 1)
        inner = self.linked(members[first], members[second]).sum(axis=0)
        degree = jnp.where(real, self.degrees[nodes], 0).sum(axis=0)
        feasible = (self.excess(degree, inner) == 0) & real.any(axis=0)
        return jnp.where(feasible, jnp.where(real, picked, 0).sum(axis=0), -jnp.inf)

    def best_node(self, weights: Array) -> Found:
        """The heaviest node that is feasible by itself."""
        alone = self.excess(self.degrees, jnp.zeros(())) == 0
        value, node = first_maximum(jnp.where(alone[:, None], weights, -jnp.inf))
        return Found(value[None], jnp.full((self.max_nodes, 1, len(node)), -1).at[0, 0].set(node))
