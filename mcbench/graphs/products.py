"""Multiply a whole batch by a sparse matrix on the device."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.ops.arrays import Operand, barrier, padded, pytree, rounded_up, take

DENSE_ENTRIES = 128 * 256
_WIDTH = 8


@pytree
class Dense:
    """Multiplies a batch by a matrix that is small enough to hold in full."""

    matrix: Float[Operand, "rows columns"]

    def __matmul__(self, batch: Array) -> Array:
        """Multiply the batch along its first axis by the matrix, in full float32 precision."""
        return jnp.tensordot(self.matrix, batch, axes=1, precision="highest")


@pytree
class Gathered:
    """Multiplies a batch by a sparse matrix whose rows are cut into pieces of a few entries.

    `then` adds up each row's pieces. It only gathers: a scatter would add in an order that varies
    from run to run on a GPU.
    """

    columns: Int[Operand, "width pieces"]
    values: Float[Operand, "width pieces"]
    then: "Gathered | None"

    def __matmul__(self, batch: Array) -> Array:
        """Multiply the batch along its first axis by the matrix, by gathering the batch's rows."""
        # With rows of one axis, XLA fuses the gathers into the sum.
        rows = barrier(batch.reshape(len(batch), -1))
        terms = [v[:, None] * take(rows, c) for c, v in zip(self.columns, self.values, strict=True)]
        pieces = barrier(reduce(jnp.add, terms)).reshape(-1, *batch.shape[1:])
        return pieces if self.then is None else self.then @ pieces


Product = Dense | Gathered


def product(matrix: sparse.sparray) -> Product:
    """Prepare a matrix for the device, so that `product(matrix) @ batch` is `matrix @ batch`.

    The batch has the axis of the matrix's columns first.
    """
    matrix = sparse.csr_array(matrix, dtype=np.float32)
    if matrix.shape[0] * matrix.shape[1] <= DENSE_ENTRIES and np.diff(matrix.indptr).max() > 2:
        return Dense(matrix.toarray())
    return gathered(matrix)


def gathered(matrix: sparse.csr_array) -> Gathered:
    """Prepare a matrix for products by gathers, however small it is."""
    lengths = np.diff(matrix.indptr)
    longest = max(int(lengths.max()), 1)
    # Pieces pay only where filling every row up to the longest would waste much.
    whole = longest <= 2 * _WIDTH and longest <= 2.5 * max(lengths.mean(), 1)
    width = longest if whole else min(max(round(lengths.mean()), 4), _WIDTH, longest)
    pieces = np.maximum(-(-lengths // width), 1)
    starts = np.concatenate([[0], np.cumsum(pieces)])
    places = np.arange(matrix.nnz) + np.repeat(starts[:-1] * width - matrix.indptr[:-1], lengths)
    columns, values = (np.zeros((starts[-1], width), kind) for kind in (np.int32, np.float32))
    columns.ravel()[places], values.ravel()[places] = matrix.indices, matrix.data
    if width == longest:
        return Gathered(columns.T.copy(), values.T.copy(), None)
    total = rounded_up(starts[-1])
    adding = sparse.csr_array((np.ones(starts[-1], np.float32), np.arange(starts[-1]), starts))
    columns, values = (padded(table, total, 0).T.copy() for table in (columns, values))
    return Gathered(columns, values, gathered(adding))
