"""Bin a statistic: by a thousandth of its null spread near the null, and coarser far from it."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.ops.arrays import Scalar, floats, pytree

# A bin is the leading bits of the float32 4 + |x|, for a standardised x: 4,096 bins an octave.
_DROPPED_BITS = 11
_ORIGIN = int(np.float32(4).view(np.int32)) >> _DROPPED_BITS
_BELOW, _ABOVE = 3 * 4096, 21 * 4096
# Heavy tails put far thresholds beyond those; 32 more octaves have 256 bins each.
_COARSER_BITS = 4
BINS = _BELOW + _ABOVE + 32 * (4096 >> _COARSER_BITS)


@pytree
class Binning:
    """A binning sorts a statistic into bins, after standardising it by a centre and a scale."""

    centre: Scalar
    scale: Scalar

    @classmethod
    def of(cls, centre: float, scale: float) -> "Binning":
        """Make the bins for a centre and a scale that are given as plain numbers."""
        return cls(floats(centre), floats(scale))

    @classmethod
    def fit(cls, sample: np.ndarray) -> "Binning":
        """Choose the centre and the scale from a few null statistics.

        Both are rounded, so that every device arrives at the same bins.
        """
        sample = sample[np.isfinite(sample)].astype(float)
        if not len(sample):
            return cls.of(0, 1)
        low, median, high = np.percentile(sample, [25, 50, 75])
        # Around a large constant, bins of a scale of 1 would have equal edges even in float64.
        least = max(1, abs(median) * np.finfo(np.float32).eps)
        scale = 2.0 ** np.floor(np.log2((high - low) / 1.35 or sample.std() or least))
        return cls.of(np.round(median / scale) * scale, scale)

    @property
    def count(self) -> int:
        """Return the number of bins."""
        return BINS

    def stored(self) -> list[float]:
        """Return the numbers from which `of` makes these bins again."""
        return [float(self.centre), float(self.scale)]

    def __call__(self, statistic: Array) -> Array:
        """Return each statistic's bin. A NaN goes in the lowest, and so never alarms."""
        x = (statistic - self.centre) / self.scale
        steps = (lax.bitcast_convert_type(4 + jnp.abs(x), jnp.int32) >> _DROPPED_BITS) - _ORIGIN
        steps = jnp.minimum(steps, _ABOVE + ((steps - _ABOVE) >> _COARSER_BITS))
        return jnp.clip(jnp.where(x >= 0, _BELOW + steps, _BELOW - 1 - steps), 0, BINS - 1)

    def edges(self, bins: np.ndarray) -> np.ndarray:
        """Return the lower edge of each bin; the outermost bins are open-ended."""
        steps = np.asarray(bins) - _BELOW
        steps = np.maximum(steps, _ABOVE + ((steps - _ABOVE) << _COARSER_BITS))
        x = ((np.abs(steps) + _ORIGIN) << _DROPPED_BITS).astype(np.int32).view(np.float32) - 4.0
        edges = float(self.centre) + float(self.scale) * np.sign(steps) * x.astype(float)
        return np.where(bins <= 0, -np.inf, np.where(bins >= BINS, np.inf, edges))
