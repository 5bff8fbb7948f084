"""The heaviest entries along the first axis, without sorting.

`lax.top_k` and `argmax` are scalar loops on a CPU and slow on a GPU; these use only element-wise
maxima, which vectorise over the draws.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from mcbench.arrays import along_first, pick

DIRECT_ROWS = 128


class Top(NamedTuple):
    value: Array  # [count, …], descending but for ties within 1 part in 30,000
    index: Array  # type: ignore[assignment]  # [count, …]; hides tuple.index
    rest: Array  # […], exactly the heaviest entry left out: proofs rest on this, not on the order


def heaviest(weights: Array, count: int) -> Top:
    """The `count` heaviest of [rows, …] weights; `count` is at most the number of rows."""
    rows = len(weights)
    group = min(math.isqrt(rows // count), 32)
    if rows <= DIRECT_ROWS or group < 2:
        return _by_repeated_maximum(weights, count)
    spare = [(0, -rows % group)] + [(0, 0)] * (weights.ndim - 1)
    filled = jnp.pad(weights, spare, constant_values=-jnp.inf)
    groups = heaviest(filled.reshape(-1, group, *weights.shape[1:]).max(axis=1), count)
    top = within_groups(groups, group, lambda index: pick(filled, index))
    return top._replace(index=jnp.minimum(top.index, rows - 1))


def within_groups(groups: Top, group: int, fetch: Callable[[Array], Array]) -> Top:
    """From the heaviest groups of consecutive rows to the heaviest rows, which lie in them."""
    offsets = along_first(jnp.arange(group), groups.index)
    rows = (groups.index[:, None] * group + offsets).reshape(-1, *groups.index.shape[1:])
    weights = fetch(rows).reshape(len(groups.index), group, *rows.shape[1:])
    weights = jnp.where(groups.value[:, None] > -jnp.inf, weights, -jnp.inf).reshape(rows.shape)
    top = _by_repeated_maximum(weights, len(groups.index))
    return Top(top.value, pick(rows, top.index), jnp.maximum(top.rest, groups.rest))


def first_maximum(values: Array) -> tuple[Array, Array]:
    """The maximum along the first axis and its first row."""
    best = values.max(axis=0)
    row = along_first(jnp.arange(len(values), dtype=jnp.float32), values)
    return best, jnp.where(values == best, row, len(values) - 1).min(axis=0).astype(jnp.int32)


def _by_repeated_maximum(weights: Array, count: int) -> Top:
    # The row replaces the last bits of an integer that sorts as the weight does: keys are then
    # distinct, and one maximum gives both the weight's rank and its row.
    row_bits = (1 << (len(weights) - 1).bit_length()) - 1
    bits = lax.bitcast_convert_type(weights, jnp.int32)
    row = along_first(jnp.arange(len(weights), dtype=jnp.int32), weights)
    keys = ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) | row_bits) - row

    def next_key(previous: Array, _: None) -> tuple[Array, Array]:
        key = _maximum(jnp.where(keys < previous, keys, -(2**31)))
        return key, key

    last, found = lax.scan(next_key, jnp.full(keys.shape[1:], 2**31 - 1, jnp.int32), length=count)
    index = ~found & row_bits
    return Top(pick(weights, index), index, jnp.where(keys < last, weights, -jnp.inf).max(axis=0))


def _maximum(keys: Array) -> Array:
    """By folding in halves: XLA does not vectorise an integer reduction on a CPU."""
    while len(keys) > 1:
        half = (len(keys) + 1) // 2
        keys = jnp.maximum(keys[:half], keys[-half:])
    return keys[0]
