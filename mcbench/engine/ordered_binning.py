"""Bin a statistic of which only the order is known, such as a p-value or a posterior.

Floats are numbered in their order, by 64-bit keys. Around each of a few anchors, a bin spans a
thousandth of its distance in keys, and the edges of all anchors are laid over each other. So values
are told apart wherever they crowd: near the null's median, at any power of ten, or just under 1.
"""

from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, UInt32

from mcbench.ops.arrays import Operand, pytree

_BITS = 10  # of a distance that count, after its leading one
_STEPS = (64 - _BITS + 1) << _BITS  # on each side of an anchor
_SIGN = np.uint32(2**31)


def keys_of(values: Float[np.ndarray, " values"]) -> UInt32[np.ndarray, "2 values"]:
    """Turn each float64 into a 64-bit key that sorts as it does, held in two 32-bit words."""
    bits = (np.asarray(values, float) + 0.0).view(np.uint64)
    keys = np.where(bits >> 63, ~bits, bits | np.uint64(2**63))
    return np.stack([keys >> 32, keys]).astype(np.uint32)


def values_of(keys: UInt32[np.ndarray, "2 values"]) -> Float[np.ndarray, " values"]:
    """Return the float64 values that `keys_of` turned into these words."""
    return _values(_joined(keys))


def keys_on_device(values: Float[Array, " values"]) -> UInt32[Array, "2 values"]:
    """Turn float32 values into the two-word sort keys that `keys_of` gives for them as float64."""
    size = lax.bitcast_convert_type(jnp.abs(values), jnp.uint32)
    exponent = jnp.where(size < 0x7F800000, np.uint32(896 << 20), np.uint32(1792 << 20))
    words = jnp.where(size < 2**23, 0, jnp.stack([(size >> 3) + exponent, size << 29]))
    words = jnp.stack([words[0] | _SIGN, words[1]])
    return jnp.where((values < 0) & (size >= 2**23), ~words, words)


@pytree
class OrderedBinning:
    """These bins are finest around each of a few anchors, which are held as keys."""

    anchors: UInt32[Operand, "2 anchors"]

    @classmethod
    def of(cls, *anchors: float) -> "OrderedBinning":
        """Make the bins around these values."""
        return cls(keys_of(np.array(anchors)))

    @classmethod
    def fit(cls, sample: np.ndarray, highest: float) -> "OrderedBinning":
        """Make bins that are finest at the null `sample`'s median, at `highest`, and at ±1."""
        finite = np.sort(sample[np.isfinite(sample)])
        return cls.of(finite[len(finite) // 2] if len(finite) else 0.0, highest, 1.0, -1.0)

    @property
    def count(self) -> int:
        """Return the number of bins."""
        return self.anchors.shape[1] * (2 * _STEPS - 1) + 1

    def stored(self) -> list[float]:
        """Return the numbers from which `of` makes these bins again."""
        return values_of(np.asarray(self.anchors)).tolist()

    def __call__(self, keys: UInt32[Array, "2 trials"]) -> Array:
        """Return the bin of each statistic, which is given as its sort key from `keys_of`.

        The bin is the number of edges at or below it.
        """
        high, low = keys
        bins = jnp.zeros(len(high), jnp.int32)
        for anchor_high, anchor_low in self.anchors.T:
            borrow = low < anchor_low
            below = (high < anchor_high) | ((high == anchor_high) & borrow)
            distance = high - anchor_high - borrow.astype(jnp.uint32), low - anchor_low
            steps = _steps(*(jnp.where(below, ~word, word) for word in distance))
            bins += jnp.where(below, _STEPS - 1 - steps, _STEPS + steps)
        return bins

    def edges(self, bins: np.ndarray) -> np.ndarray:
        """Return the lower edge of each bin; the outermost bins are open-ended."""
        return _edges(tuple(_joined(np.asarray(self.anchors)).tolist()))[bins]


def _steps(high: Array, low: Array) -> Array:
    """Return how many bins lie between an anchor and a value whose sort key is this far from it.

    An anchor is a value around which bins are finest. `high` and `low` are the two words of the
    64-bit distance. The answer is the distance's leading bits, after a count of those that follow
    them.
    """
    wide, narrow = high >> _BITS > 0, high == 0
    middle = (high << (32 - _BITS)) | (low >> _BITS)
    word = jnp.where(narrow, low, middle)
    word = jnp.where(wide, high, word)
    dropped = jnp.maximum(31 - _BITS - lax.clz(word).astype(jnp.int32), 0)
    leading = (word >> dropped.astype(jnp.uint32)).astype(jnp.int32)
    bits_below_word = jnp.where(narrow, 0, _BITS)
    bits_below_word = jnp.where(wide, 32, bits_below_word)
    return ((dropped + bits_below_word) << _BITS) + leading


@lru_cache(maxsize=8)
def _edges(anchors: tuple[int, ...]) -> np.ndarray:
    """Return the ascending edges of bins that are finest around the values with these sort keys."""
    step, last = np.arange(_STEPS, dtype=np.uint64), 2**64 - 1
    dropped = np.maximum(step >> _BITS, 1) - 1
    distance = (step - (dropped << _BITS)) << dropped
    above = [anchor + np.minimum(distance, last - anchor) for anchor in anchors]
    below = [anchor - np.minimum(distance[1:], anchor) for anchor in anchors]
    keys = np.sort(np.concatenate([*above, *below]), kind="stable")
    lowest, highest = _joined(keys_of(np.array([-np.inf, np.inf])))
    return np.concatenate([[-np.inf], _values(keys.clip(lowest, highest)), [np.inf]])


def _joined(keys: np.ndarray) -> np.ndarray:
    """Join the high and low words into 64-bit keys."""
    high, low = keys.astype(np.uint64)
    return high << 32 | low


def _values(keys: np.ndarray) -> np.ndarray:
    """Return the float64 value that each 64-bit sort key stands for."""
    return np.where(keys >> 63, keys ^ np.uint64(2**63), ~keys).view(np.float64)
