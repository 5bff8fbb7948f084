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
    """Looks up the entries at rows `u` and columns `v` in a dense copy of the matrix."""

    table: Shaped[Operand, "nodes nodes"]

    def __call__(self, u: Array, v: Array) -> Array:
        """Return the matrix's entries at rows `u` and columns `v`."""
        return take(self.table.ravel(), u * len(self.table) + v)


@pytree
class SortedEntries:
    """Looks up the entries at rows `u` and columns `v`, by binary search within each row.

    The last of the values is a zero, which stands for every entry that is not stored.
    """

    starts: Int[Operand, " nodes+1"]
    columns: Int[Operand, " entries"]
    values: Shaped[Operand, " entries"]
    steps: int = static()

    def __call__(self, u: Array, v: Array) -> Array:
        """Return the matrix's entries at rows `u` and columns `v`."""
        u, v = jnp.broadcast_arrays(u, v)
        end = self.starts[u + 1]

        def advance(step: Array, low: Array) -> Array:
            """Take one step of the binary search for column `v` within row `u`."""
            ahead = low + (1 << (self.steps - 1 - step))
            return jnp.where((ahead <= end) & (self.columns[ahead - 1] < v), ahead, low)

        place = lax.fori_loop(0, self.steps, advance, self.starts[u])
        return self.values[jnp.where((place < end) & (self.columns[place] == v), place, -1)]


Entries = DenseEntries | SortedEntries


def entries_of(matrix: sparse.csr_array) -> Entries:
    """Return a look-up of the matrix's entries: a dense one, unless the matrix is large."""
    if matrix.shape[0] <= DENSE_NODES:
        return DenseEntries(matrix.toarray())
    matrix, length = matrix.sorted_indices(), rounded_up(matrix.nnz + 1)
    columns, values = (
        padded(matrix.indices.astype(np.int32), length, -1),
        padded(matrix.data, length, 0),
    )
    steps = rounded_up(int(np.diff(matrix.indptr).max()).bit_length(), least=4)
    return SortedEntries(ints(matrix.indptr), columns, values, steps)
