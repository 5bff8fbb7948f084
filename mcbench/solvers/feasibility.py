"""Check sets against a constraint on the device, and keep the best one of each size."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from mcbench.constraints.constraint import Constraint
from mcbench.graphs.adjacency import Adjacency, adjacency_of
from mcbench.graphs.graph import Graph
from mcbench.ops.arrays import Operand, Scalar, floats, pick, pytree, static
from mcbench.ops.top import first_maximum
from mcbench.solvers.sets import Sets, Solution


class Found(NamedTuple):
    """Holds several sets for each draw. An infeasible one has the value −inf."""

    value: Array  # [sets, draws]
    members: Array  # [max_nodes, sets, draws], with −1 in unused places

    @classmethod
    def of(cls, sets: Sets) -> "Found":
        """Convert a solver's answer, which has one set of each size."""
        members = sets.written_out().members.swapaxes(0, 1)
        return cls(sets.value, -jnp.sort(-members, axis=0)[: len(sets.value)])

    def sets(self, flags: dict[str, Array]) -> Sets:
        """Convert to a solver's answer. There must be one set of each size, in order."""
        return Solution(self.value, self.members.swapaxes(0, 1), flags).sets()

    def joined(self, other: "Found") -> "Found":
        """Return the sets of both, for each draw."""
        return Found(*(jnp.concatenate(pair, axis=-2) for pair in zip(self, other, strict=True)))

    def best_of_each_size(self) -> "Found":
        """Keep the heaviest set of each size, in order of size."""
        size = (1.0 * (self.members >= 0)).sum(axis=0)
        sizes = jnp.arange(1, len(self.members) + 1)[:, None]
        value, row = first_maximum(jnp.where(size[:, None] == sizes, self.value[:, None], -jnp.inf))
        members = jnp.take_along_axis(self.members, row[None], axis=1, mode="promise_in_bounds")
        return Found(value, jnp.where(value > -jnp.inf, members, -1))


@pytree
class Feasibility:
    """Checks sets on the device, against a constraint that counts edges."""

    links: Adjacency
    degrees: Float[Operand, " nodes"]
    edge_limit: Float[Operand, "3"]  # an `EdgeLimit`
    max_degree: Scalar
    max_nodes: int = static()

    @classmethod
    def of(cls, graph: Graph, constraint: Constraint) -> "Feasibility":
        """Lay out a graph and a constraint's limits for the device."""
        most = np.inf if constraint.max_degree is None else constraint.max_degree
        degrees, edge_limit = floats(graph.degrees), floats(constraint.edge_limit())
        return cls(adjacency_of(graph), degrees, edge_limit, floats(most), constraint.max_nodes)

    def excess(self, degree: Operand, inner: Array) -> Array:
        """Return by how many edges a set with this degree and inner edges exceeds the limits."""
        per_degree, per_inner_edge, most = self.edge_limit
        over = per_degree * degree + per_inner_edge * inner - most
        return jnp.maximum(over, 0) + jnp.maximum(degree - self.max_degree, 0)

    def linked(self, members: Array, others: Array) -> Array:
        """Return 1 where two nodes are linked, and 0 where they are not or one of them is −1."""
        is_edge = self.links(jnp.maximum(members, 0), jnp.maximum(others, 0))
        return 1.0 * (is_edge & (members >= 0) & (others >= 0))

    def values(self, weights: Array, members: Array) -> Array:
        """Return the total weight of each set, from [max_nodes, …, draws] members.

        An empty or infeasible one gets −inf.
        """
        real, nodes = members >= 0, jnp.maximum(members, 0)
        picked = pick(weights, nodes.reshape(-1, weights.shape[1])).reshape(nodes.shape)
        first, second = np.triu_indices(len(members), 1)
        inner = self.linked(members[first], members[second]).sum(axis=0)
        degree = jnp.where(real, self.degrees[nodes], 0).sum(axis=0)
        feasible = (self.excess(degree, inner) == 0) & real.any(axis=0)
        return jnp.where(feasible, jnp.where(real, picked, 0).sum(axis=0), -jnp.inf)

    def best_node(self, weights: Array) -> Found:
        """Find the heaviest node that is feasible by itself."""
        alone = self.excess(self.degrees, jnp.zeros(())) == 0
        value, node = first_maximum(jnp.where(alone[:, None], weights, -jnp.inf))
        return Found(value[None], jnp.full((self.max_nodes, 1, len(node)), -1).at[0, 0].set(node))
