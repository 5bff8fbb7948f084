"""Predict each frame from the one before. What is left over is the residual."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mcbench.graphs.graph import Graph

RIDGE = 0.01  # times the number of frames, on standardised inputs
# A wild reading is cut off long before a residual is, since only an uncut echo in its neighbours'
# residuals can be traced back to it.
_FARTHEST_READING = 1e12  # σ from the centre
_LARGEST_RESIDUAL = 1e16  # σ, whose square stays far from overflow
_REACH = 10  # spreads from the centre, within which a filled value stays
_HEAVY_TAILS = 3  # more room for a fill's error in the neighbours, as when a pump has switched
_UNKNOWN = 1e9  # σ: how far off a guess may be where no history gives a range


@dataclass
class LastFrame:
    """This is the frame that the next one is predicted from."""

    values: np.ndarray  # [sensors], with the gaps filled
    doubt: np.ndarray  # the variance of each fill; 0 for a real reading


@dataclass(frozen=True)
class Predictor:
    """A predictor is the model x_t = Φ x_{t−1} + intercept + deviation · z_t."""

    phi: sparse.csr_array
    intercept: np.ndarray  # this and the rest are [sensors]
    deviation: np.ndarray  # NaN for a sensor that is not predicted
    centre: np.ndarray  # of the readings: the guess where nothing else is known
    spread: np.ndarray  # how wrong that guess is

    @classmethod
    def known(cls, phi: sparse.csr_array, sigma: float) -> "Predictor":
        """Return the predictor of a known Φ, with the same σ at each sensor."""
        ones = np.ones(phi.shape[0])
        return cls(phi, 0 * ones, sigma * ones, 0 * ones, _UNKNOWN * sigma * ones)

    @classmethod
    def fit(cls, history: np.ndarray, breaks: np.ndarray, graph: Graph) -> "Predictor":
        """Regress each sensor, with a ridge, on the frame before of itself and its neighbours."""
        series = history.T.copy()
        present = ~np.isnan(series)
        centre, spread = np.empty((2, len(series)))
        for sensor, (row, seen) in enumerate(zip(series, present, strict=True)):
            if not seen.all():
                row[~seen] = np.interp(np.flatnonzero(~seen), np.flatnonzero(seen), row[seen])
            centre[sensor], spread[sensor] = row.mean(), row.std() * (np.ptp(row) > 0)
            row[:] = (row - centre[sensor]) / (spread[sensor] or np.inf)

        phi = (graph.adjacency + sparse.eye_array(graph.nodes)).tocsr()
        intercept, deviation = np.empty((2, len(series)))
        for sensor, seen in enumerate(present):
            slots = slice(*phi.indptr[sensor : sensor + 2])
            inputs, usable = phi.indices[slots], seen[1:] & seen[:-1] & ~breaks[1:]
            frames = slice(None) if usable.all() else usable
            slopes, level, error = _ridge(
                series[inputs, :-1][:, frames], series[sensor, 1:][frames]
            )
            scale = spread[sensor]
            phi.data[slots] = slopes * scale / np.where(spread[inputs] > 0, spread[inputs], np.inf)
            intercept[sensor] = centre[sensor] + level * scale - phi.data[slots] @ centre[inputs]
            deviation[sensor] = error * scale
        return cls(phi, intercept, deviation, centre, spread)

    @cached_property
    def _in_sigmas(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """Return Φ's transpose, diagonal and columns' energy, for readings in units of σ."""
        phi = sparse.diags_array(np.nan_to_num(1 / self.deviation)) @ self.phi
        phi = phi @ sparse.diags_array(np.nan_to_num(self.deviation))
        return phi.T.tocsr(), phi.diagonal(), phi.power(2).sum(axis=0)

    @cached_property
    def _squares(self) -> sparse.csr_array:
        """Return the square of each entry of Φ."""
        return self.phi.power(2)

    def start(self) -> LastFrame:
        """Return the guess at the frame before the first."""
        return LastFrame(self.centre, self.spread**2)

    def explained_by_misreading(
        self, z: np.ndarray, starts: np.ndarray, sensors: np.ndarray, window: int
    ) -> np.ndarray:
        """Return how much of a window's residual energy a misreading of one sensor would explain.

        There is one answer for each pair of a window's start and a sensor. If sensor i reads e_t
        too high, z_t gains e_t at i and loses e_{t−1} times column i of Φ. The least-squares fit of
        e has a tridiagonal Gram matrix, which is eliminated row by row.
        """
        transposed, diagonal, lengths = self._in_sigmas
        weight, length = diagonal[sensors], lengths[sensors]
        width, direct, passed_on = z.shape[1], z.ravel(), (transposed @ z.T).T.ravel()
        cell = starts * width + sensors
        pivot, match = length + 1e-6, -passed_on[cell]
        explained = match**2 / pivot
        for frames_left in reversed(range(window)):
            match = direct[cell] + match * (weight / pivot)
            pivot = 1 + 1e-6 - weight**2 / pivot
            if frames_left:
                cell = cell + width
                match, pivot = match - passed_on[cell], pivot + length
            explained += match**2 / pivot
        return explained

    def residuals(
        self,
        values: np.ndarray,
        breaks: np.ndarray,
        window: int,
        last: LastFrame,
        rounding: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each reading less its prediction, in σ. It is NaN at a gap and at a break.

        A gap is filled with its prediction. The fill's error enters the next predictions of the
        sensor and its neighbours, and lasts through a window, so their σ is widened by it.
        `last` is moved on to the last of these frames.
        """
        x, doubt = np.vstack([last.values, values]), last.doubt
        reach = _FARTHEST_READING * np.nan_to_num(self.deviation)
        np.clip(x, self.centre - reach, self.centre + reach, out=x)
        gaps, extra = np.isnan(values), np.zeros(values.shape)
        variance = np.nan_to_num(self.deviation**2)
        low, high = self.centre - _REACH * self.spread, self.centre + _REACH * self.spread
        with_gaps = np.append(doubt.any(), gaps.any(axis=1))
        caution = 1 + _HEAVY_TAILS * (window - 1) / window
        for row in np.flatnonzero(with_gaps[:-1] | with_gaps[1:]):
            inherited = 0
            if with_gaps[row]:
                inherited = self._squares @ doubt
                extra[row] = window * np.where(doubt > 0, inherited, caution * inherited)
            guess = self.phi @ x[row] + self.intercept
            np.copyto(x[row + 1], np.minimum(np.maximum(guess, low), high), where=gaps[row])
            unsure = np.inf if breaks[row] else variance + inherited
            doubt = np.minimum(unsure, self.spread**2) * gaps[row]
        last.values, last.doubt = x[-1].copy(), doubt

        if rounding is not None:
            extra += rounding + (self._squares @ rounding.T).T
        residual = x[1:] - (self.phi @ x[:-1].T).T - self.intercept
        residual /= np.sqrt(self.deviation**2 + extra)
        residual[gaps] = residual[breaks] = np.nan
        return residual.clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL).astype(np.float32)


def _ridge(inputs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the slopes, the intercept and the residuals' deviation, from [inputs, frames]."""
    means, level = inputs.mean(axis=1), target.mean()
    gram = inputs @ inputs.T / len(target) - np.outer(means, means)
    cross = inputs @ target / len(target) - means * level
    slopes = np.linalg.solve(gram + RIDGE * np.eye(len(gram)), cross)
    return slopes, level - slopes @ means, float(np.std(target - slopes @ inputs))
