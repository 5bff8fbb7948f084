"""Find the heaviest entries along the first axis, without sorting.

`lax.top_k` and `argmax` are scalar loops on a CPU and slow on a GPU; these use only element-wise
maxima, which vectorise over the draws.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.ops.arrays import FEW_ROWS, along_first, barrier, larger, on_cpu, pick

DIRECT_ROWS = 128
_WRITTEN_OUT = 512


class Top(NamedTuple):
    """Holds the heaviest entries of each column, their rows, and the heaviest one left out."""

    value: Array  # [count, …], descending but for ties within 1 part in 30,000
    index: Array  # type: ignore[assignment]  # [count, …]; hides tuple.index
    rest: Array  # […], exactly the heaviest entry left out: proofs rest on this, not on the order


def heaviest(weights: Array, count: int) -> Top:
    """Find the `count` heaviest of [rows, …] weights. `count` is at most the number of rows."""
    rows = len(weights)
    group = min(math.isqrt(rows // count), 32)
    if rows <= DIRECT_ROWS or group < 2:
        return _by_repeated_maximum(weights, count)
    spare = [(0, -rows % group)] + [(0, 0)] * (weights.ndim - 1)
    filled = jnp.pad(weights, spare, constant_values=-jnp.inf)
    groups = heaviest(filled.reshape(-1, group, *weights.shape[1:]).max(axis=1), count)
    top = within_groups(groups, group, lambda index: pick(filled, index))
    return top._replace(index=jnp.minimum(top.index, rows - 1))


def heaviest_of_few(weights: Array, labels: Array, count: int) -> Top:
    """Find the `count` heaviest of a few rows, by counting the rows that beat each one.

    The result's `index` holds their labels.
    """
    weights, labels = barrier((weights, labels))
    keys, place = barrier(_keys(weights)), along_first(np.arange(count), weights)
    rank = barrier(reduce(jnp.add, [(key > keys).astype(jnp.int32) for key in keys]))
    top = Top(weights[0], labels[0], jnp.array(-jnp.inf))
    for row_rank, weight, label in zip(rank, weights, labels, strict=True):
        top = Top(
            jnp.where(row_rank == place, weight, top.value),
            jnp.where(row_rank == place, label, top.index),
            jnp.where((row_rank >= count) & (weight > top.rest), weight, top.rest),
        )
    return top


def within_groups(groups: Top, group: int, fetch: Callable[[Array], Array]) -> Top:
    """Find the heaviest rows, given the heaviest groups of `group` consecutive rows.

    The rows lie in those groups. `fetch` gives the weights of rows.
    """
    offsets = along_first(jnp.arange(group), groups.index)
    rows = (groups.index[:, None] * group + offsets).reshape(-1, *groups.index.shape[1:])
    weights = fetch(rows).reshape(len(groups.index), group, *rows.shape[1:])
    weights = jnp.where(groups.value[:, None] > -jnp.inf, weights, -jnp.inf).reshape(rows.shape)
    top = _by_repeated_maximum(weights, len(groups.index))
    return Top(top.value, pick(rows, top.index), jnp.maximum(top.rest, groups.rest))


def first_maximum(values: Array) -> tuple[Array, Array]:
    """Return the maximum along the first axis, and the first row that has it."""
    if len(values) > (_WRITTEN_OUT if on_cpu() else FEW_ROWS):
        best = values.max(axis=0)
        row = along_first(jnp.arange(len(values), dtype=jnp.float32), values)
        return best, jnp.where(values == best, row, len(values) - 1).min(axis=0).astype(jnp.int32)
    values = barrier(values)
    best = barrier(over_rows(larger, values))
    if len(values) <= FEW_ROWS:
        first = jnp.full(best.shape, len(values) - 1, jnp.int32)
        for earlier in range(len(values) - 2, -1, -1):
            first = jnp.where(values[earlier] == best, earlier, first)
        return best, first
    row = along_first(jnp.arange(len(values), dtype=jnp.int32), values)
    return best, over_rows(jnp.minimum, jnp.where(values == best, row, len(values) - 1))


def over_rows(join: Callable[[Array, Array], Array], rows: Array) -> Array:
    """Reduce the first axis, a few slices at a time. A row may come twice, as a maximum allows.

    On a CPU, XLA's own reductions of integers and truth values are scalar loops, and those of
    floats are calls that cost more than a few dozen rows do.
    """
    while len(rows) > FEW_ROWS:
        length = math.ceil(len(rows) / FEW_ROWS)
        starts = [*range(0, len(rows) - length, length), len(rows) - length]
        rows = barrier(reduce(join, [rows[start : start + length] for start in starts]))
    return reduce(join, rows)


def _keys(weights: Array) -> Array:
    """Turn weights into distinct integers that sort alike, with the row in their last bits."""
    bits = lax.bitcast_convert_type(weights, jnp.int32)
    row = along_first(jnp.arange(len(weights), dtype=jnp.int32), weights)
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) | _row_bits(weights)) - row


def _row_bits(weights: Array) -> int:
    """Return the mask of the last bits of a key, which hold its row."""
    return (1 << (len(weights) - 1).bit_length()) - 1


def _by_repeated_maximum(weights: Array, count: int) -> Top:
    """Find the `count` heaviest rows one after another, each as the largest key below the last."""
    keys = _keys(weights)

    def next_key(previous: Array, _: None) -> tuple[Array, Array]:
        """Find each column's largest key below the previous one."""
        key = over_rows(jnp.maximum, jnp.where(keys < previous, keys, -(2**31)))
        return key, key

    last, top_keys = lax.scan(
        next_key, jnp.full(keys.shape[1:], 2**31 - 1, jnp.int32), length=count
    )
    index = ~top_keys & _row_bits(weights)
    return Top(pick(weights, index), index, jnp.where(keys < last, weights, -jnp.inf).max(axis=0))
