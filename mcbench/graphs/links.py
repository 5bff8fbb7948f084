"""Look up on the device whether two nodes are linked."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.arrays import Table, padded, pytree, rounded_up, static
from mcbench.graphs.graph import Graph

DENSE_NODES = 4096


@pytree
class DenseLinks:
    table: Table  # [nodes, nodes]

    def __call__(self, u: Array, v: Array) -> Array:
        return self.table.ravel().at[u * len(self.table) + v].get(mode="promise_in_bounds")


@pytree
class SortedLinks:
    """Binary search in each node's sorted neighbours."""

    starts: Table
    neighbours: Table
    steps: int = static()

    def __call__(self, u: Array, v: Array) -> Array:
        u, v = jnp.broadcast_arrays(u, v)
        end = self.starts[u + 1]

        def advance(step: Array, low: Array) -> Array:
            ahead = low + (1 << (self.steps - 1 - step))
            return jnp.where((ahead <= end) & (self.neighbours[ahead - 1] < v), ahead, low)

        found = lax.fori_loop(0, self.steps, advance, self.starts[u])
        return (found < end) & (self.neighbours[found] == v)


Links = DenseLinks | SortedLinks


def links_of(graph: Graph) -> Links:
    matrix = graph.adjacency
    if graph.nodes <= DENSE_NODES:
        return DenseLinks(matrix.astype(bool).toarray())
    neighbours = padded(matrix.indices.astype(np.int32), rounded_up(matrix.nnz + 1), -1)
    steps = rounded_up(int(graph.degrees.max()).bit_length(), least=6)
    return SortedLinks(matrix.indptr.astype(np.int32), neighbours, steps)
