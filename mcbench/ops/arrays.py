"""These small tools prepare arrays for compiled code, and index and add them within it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Shaped
from numpy.typing import ArrayLike

T = TypeVar("T")

FEW_ROWS = 8  # so many are quicker written out than gathered or reduced

# Built in NumPy, so that preparing compiles nothing; inside a kernel it is a JAX array.
Operand: TypeAlias = np.ndarray | Array
Scalar: TypeAlias = Shaped[Operand, ""]

_platform = ContextVar("platform", default="cpu")


def floats(values: ArrayLike) -> np.ndarray:
    """Convert to a NumPy array of float32, the device's type of number."""
    return np.asarray(values, np.float32)


def ints(values: ArrayLike) -> np.ndarray:
    """Convert to a NumPy array of int32, the device's type of index."""
    return np.asarray(values, np.int32)


def barrier(arrays: T) -> T:
    """Have XLA write these arrays out to memory, if it is compiling for a CPU.

    It would otherwise work them out again for each use, or fuse them into a loop that does not
    vectorise. A GPU would rather work a value out again than write it to its memory.
    """
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays


def on_cpu() -> bool:
    """Tell whether the kernel that is being traced is for a CPU."""
    return _platform.get() == "cpu"


@contextmanager
def compiling_for(platform: str) -> Iterator[None]:
    """Say for which platform the kernels are that are traced within this context."""
    earlier = _platform.set(platform)
    try:
        yield
    finally:
        _platform.reset(earlier)


def static(**options: Any) -> Any:
    """Declare a field of a `pytree` that is compiled in: another value means another kernel."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class an immutable dataclass that can be an argument of a compiled function."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


def rounded_up(count: int, least: int = 1) -> int:
    """Round a length up to two significant bits, so that like problems share compiled kernels."""
    count = max(int(count), least)
    step = 1 << max(count.bit_length() - 2, 0)
    return -(-count // step) * step


def padded(rows: np.ndarray, length: int, fill: float) -> np.ndarray:
    """Lengthen the first axis to `length`, with rows of `fill`."""
    if len(rows) == length:
        return rows
    extra = np.full((length - len(rows), *rows.shape[1:]), fill, rows.dtype)
    return np.concatenate([rows, extra])


def packed(members: np.ndarray, width: int) -> np.ndarray:
    """Sort each set's nodes along the last axis, and pad or cut the sets to `width`.

    The −1 of unused places come last.
    """
    ordered = np.sort(members.astype(np.int32).view(np.uint32), axis=-1).view(np.int32)
    return padded(ordered.T[:width], width, -1).T


def along_first(vector: Operand, like: Array) -> Operand:
    """Shape a vector to broadcast along the first axis of `like`."""
    return vector.reshape((-1,) + (1,) * (like.ndim - 1))


def pick(table: Array, index: Operand) -> Array:
    """Return `table[index[i, …], …]`, in which each trial picks rows of its own column.

    The indexes must be in range.
    """
    if len(table) > FEW_ROWS:
        return jnp.take_along_axis(table, index, axis=0, mode="promise_in_bounds")
    picked = table[:1]
    for row in range(len(table)):
        picked = jnp.where(index == row, table[row], picked)
    return picked


def take(table: Operand, index: Operand) -> Array:
    """Return `table[index]`, for indexes that are known to be in range."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def larger(a: Any, b: Any) -> Array:
    """Return the element-wise maximum of floats that are never NaN.

    On a CPU that is one instruction, and not the several of `jnp.maximum`.
    """
    return jnp.where(a > b, a, b)


def smaller(a: Any, b: Any) -> Array:
    """Return the element-wise minimum of floats that are never NaN."""
    return jnp.where(a < b, a, b)


def high_word(a: Array, b: Array) -> Array:
    """Return the upper 32 bits of the 64-bit product of uint32s.

    JAX 0.10 cannot compile `lax.mulhi` for several devices.
    """
    if jax.__version_info__ >= (0, 12):
        return jax.lax.mulhi(a, b)
    a0, a1, b0, b1 = a & 0xFFFF, a >> 16, b & 0xFFFF, b >> 16
    middle = a1 * b0 + ((a0 * b0) >> 16)
    return a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xFFFF)) >> 16)


def rows_at(table: Array, rows: Operand) -> Array:
    """Read [count, columns or 1, trials or 1] rows of a [rows, columns, trials] table.

    A row past its end reads the last one.
    """
    return table.at[_places(table, rows)].get(mode="clip")


def with_rows(table: Array, rows: Operand, values: Array, add: bool = False) -> Array:
    """Return the table with values put in the given rows, or added to them.

    The rows are shaped as for `rows_at`, and those past the table's end are dropped.
    """
    places, values = table.at[_places(table, rows)], barrier(values)
    return places.add(values, mode="drop") if add else places.set(values, mode="drop")


def _places(table: Array, rows: Operand) -> tuple:
    """Return the index that picks these rows from a [rows, columns, trials] table.

    `rows` is [count, columns or 1, trials or 1], so each column and trial may pick its own.
    """
    columns = np.arange(table.shape[1])
    if rows.shape[2] == 1:  # all trials at once, which vectorises
        return rows[..., 0], columns
    return rows, columns[:, None], np.arange(table.shape[2])


def column_sums(rows: Array) -> Array:
    """Add up the first axis. On a CPU, a few slices at a time beat XLA's call for a reduction."""
    if not on_cpu():
        return rows.sum(axis=0)
    left_over = []
    while len(rows) > FEW_ROWS:
        length = len(rows) // FEW_ROWS
        slices = [rows[part * length : (part + 1) * length] for part in range(FEW_ROWS)]
        left_over += list(rows[FEW_ROWS * length :])
        rows = barrier(reduce(jnp.add, slices))
    return barrier(reduce(jnp.add, [*rows, *left_over]))
