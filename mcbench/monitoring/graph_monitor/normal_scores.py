"""Replace a residual by the normal quantile of its rank among the sensor's fitted residuals.

Ranks are looked up in bins about 1% wide, which is many times quicker than a search.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import special

_BINS = 2048


@dataclass(frozen=True)
class NormalScores:
    """Called on residuals, this table gives the normal quantiles of their ranks."""

    table: Float[np.ndarray, "sensors bins"]  # each sensor's first bin is for NaN

    @classmethod
    def fit(cls, fitted: Float[np.ndarray, "frames sensors"]) -> "NormalScores":
        """Tabulate the ranks of each sensor's residuals."""
        table = np.empty((fitted.shape[1], _BINS), np.float32)
        for start in range(0, len(table), 64):
            places = _places(fitted[:, start : start + 64])
            counts = np.bincount(places.ravel(), minlength=places.shape[1] * _BINS)
            counts = counts.reshape(-1, _BINS) * (np.arange(_BINS) > 0)
            ranks = counts.cumsum(axis=1) - counts / 2 + 0.5
            table[start : start + 64] = special.ndtri(ranks / (counts.sum(axis=1)[:, None] + 1))
        table[:, 0] = np.nan
        return cls(table)

    def __call__(self, z: Float[np.ndarray, "frames sensors"]) -> np.ndarray:
        """Map each residual to the normal quantile of its rank among the fitted ones."""
        return self.table.ravel()[_places(z)]


def _places(z: np.ndarray) -> np.ndarray:
    """Return the place of each residual's bin within the flattened table."""
    bins = np.arcsinh(z * np.float32(50)) * np.float32(100) + np.float32(_BINS / 2)
    bins = np.fmax(bins.clip(1, _BINS - 1), 0).astype(np.int32)
    return bins + np.arange(z.shape[1]) * _BINS
