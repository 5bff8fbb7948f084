"""Look up entries of a sparse matrix on the device."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int, Shaped
from scipy import sparse

from mcbench.ops.arrays import Operand, ints, padded, pytree, rounded_up, static, take

DENSE_NODES = 4096


@pytree
class DenseEntries:
    table: Shaped[Operand, "nodes nodes"]

    def __call__(self, u: Array, v: Array) -> Array:
        return take(self.table.ravel(), u * len(self.table) + v)


@pytree
class SortedEntries:
    """Binary search in each row's sorted columns. The last value is a zero."""

    starts: Int[Operand, " nodes+1"]
    columns: Int[Operand, " entries"]
    values: Shaped[Operand, " entries"]
    steps: int = static()

    def __call__(self, u: Array, v: Array) -> Array:
        u, v = jnp.broadcast_arrays(u, v)
        end = self.starts[u + 1]

        def advance(step: Array, low: Array) -> Array:
            ahead = low + (1 << (self.steps - 1 - step))
            return jnp.where((ahead <= end) & (self.columns[ahead - 1] < v), ahead, low)

        found = lax.fori_loop(0, self.steps, advance, self.starts[u])
        return self.values[jnp.where((found < end) & (self.columns[found] == v), found, -1)]


Entries = DenseEntries | SortedEntries


def entries_of(matrix: sparse.csr_array) -> Entries:
    if matrix.shape[0] <= DENSE_NODES:
        return DenseEntries(matrix.toarray())
    matrix, length = matrix.sorted_indices(), rounded_up(matrix.nnz + 1)
    columns, values = (
        padded(matrix.indices.astype(np.int32), length, -1),
        padded(matrix.data, length, 0),
    )
    steps = rounded_up(int(np.diff(matrix.indptr).max()).bit_length(), least=4)
    return SortedEntries(ints(matrix.indptr), columns, values, steps)
