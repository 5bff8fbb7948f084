"""From residuals to each window's p-value and suspects: against a history, or a known model."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from mcbench.engine.random import generator
from mcbench.monitoring.graph_monitor.search import Search

NULL_ALARMS = 1000  # expected in the simulated null, which puts its rate within about 3% of P_fa
MOST_NULL_TRIALS = 10**8
STRAY_NODES = 0.3  # innocent nodes that white noise would lift over the bar in a window
MEDIAN_OF_NORMAL = 0.6745
_BINS = 2048


class Judgement(NamedTuple):
    p_value: np.ndarray  # [windows]; NaN where no sensor could be judged
    members: np.ndarray  # [windows, width] sensors, with −1 in unused places


class Judge(Protocol):
    search: Search
    smallest_p: float
    clean: np.ndarray  # [frames, sensors] residuals without an attack
    clean_p: np.ndarray  # the p-values of their windows

    def __call__(self, z: np.ndarray, step: int = 1) -> Judgement:
        """Judge the windows that start at every `step`-th of [frames, sensors] residuals."""


def windows(z: np.ndarray, length: int, step: int = 1) -> np.ndarray:
    """A view of [frames, …] as [windows, frames, …]."""
    return np.moveaxis(sliding_window_view(z, length, axis=0)[::step], -1, 1)


def scores(z: np.ndarray, length: int, step: int = 1) -> np.ndarray:
    """[windows, 1, sensors]: Σ z / √T, which is NaN for a sensor with a gap in the window."""
    return windows(z, length, step).sum(axis=1, keepdims=True) / np.float32(length**0.5)


def smallest_conformal_p(clean_windows: int) -> float:
    return 2 / (clean_windows + 1)


class Conformal:
    """Ranks a window among the clean ones, in two views, and doubles the smaller p-value.

    The scaled view sees one large offset. The robust view sees modest ones among heavy tails.
    """

    def __init__(self, search: Search, fitted: np.ndarray, clean: np.ndarray) -> None:
        self.search, self.clean, self.window = search, clean, search.settings.window
        self.normal_scores = _NormalScores(fitted)
        _borrow_for_gaps(clean)
        statistics, _, seen = _in_batches(self._views, search, clean, 1)
        usable = seen > 0
        self.nulls = np.sort(statistics[usable], axis=0).T
        self.smallest_p = smallest_conformal_p(int(usable.sum()))
        self.clean_p = self._p_values(statistics[usable], others=False).min(axis=1)

    def __call__(self, z: np.ndarray, step: int = 1) -> Judgement:
        statistics, members, seen = _in_batches(self._views, self.search, z, step)
        p = self._p_values(statistics)
        view = np.arange(len(p)), p.argmin(axis=1)
        return Judgement(np.where(seen > 0, p[view].clip(max=1), np.nan), members[view])

    def _p_values(self, statistics: np.ndarray, others: bool = True) -> np.ndarray:
        below = [np.searchsorted(n, s) for n, s in zip(self.nulls, statistics.T, strict=True)]
        return (self.nulls.shape[1] - np.transpose(below) + others) * self.smallest_p

    def _views(self, z: np.ndarray, step: int) -> tuple[np.ndarray, ...]:
        scaled = scores(z, self.window, step)
        robust = scores(self.normal_scores(z), self.window, step)
        seen = (~np.isnan(scaled[:, 0])).sum(axis=1)
        # What moves most sensors at once, such as rush hour, is no attack on a few.
        ordered, each = np.sort(np.abs(robust[:, 0]), axis=1), np.arange(len(seen))
        median = (ordered[each, (seen - 1) // 2] + ordered[each, seen // 2]) / 2
        # The best set stays the same when all scores shrink alike.
        found = [_named(self.search, view) for view in (scaled, robust)]
        found[1][0][:] /= np.fmax(1, median / MEDIAN_OF_NORMAL)
        return *(np.stack(both, axis=1) for both in zip(*found, strict=True)), seen


class Simulated:
    """Ranks a window among those of white Gaussian noise."""

    def __init__(self, search: Search) -> None:
        self.search, settings = search, search.settings
        self.null = search.null(min(math.ceil(NULL_ALARMS / settings.pfa), MOST_NULL_TRIALS))
        self.smallest_p = 1 / (self.null.trials + 1)
        sensors = len(search.positions)
        frames = int(np.clip(2**24 // sensors, 200, 50_000)) + settings.window
        rng = generator(settings.seed, "clean stream")
        self.clean = rng.standard_normal((frames, sensors), np.float32)
        self.clean_p = self(self.clean).p_value

    def __call__(self, z: np.ndarray, step: int = 1) -> Judgement:
        return Judgement(*_in_batches(self._judge, self.search, z, step))

    def _judge(self, z: np.ndarray, step: int) -> tuple[np.ndarray, ...]:
        length = self.search.settings.window
        seen = scores(z, length, step)
        if self.search.frames > 1:
            seen = np.where(np.isnan(seen), seen, windows(z, length, step))
        statistic, members = _named(self.search, seen)
        reaching = self.null.tail[np.searchsorted(self.null.high, statistic, side="right")]
        judged = ~np.isnan(seen[:, 0]).all(axis=1)
        return np.where(judged, (reaching + 1) * self.smallest_p, np.nan), members


def _borrow_for_gaps(clean: np.ndarray) -> None:
    """Fill a sensor's gaps with its residuals from other times.

    A window with fewer sensors has a lower statistic, and would set too low a threshold.
    """
    gaps = np.isnan(clean)
    wanted = gaps & ~gaps.all(axis=1, keepdims=True)
    for sensor in np.flatnonzero(wanted.any(axis=0) & ~gaps.all(axis=0)):
        own = clean[~gaps[:, sensor], sensor]
        clean[wanted[:, sensor], sensor] = np.resize(own[::-1], wanted[:, sensor].sum())


def _named(search: Search, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The statistics, and of each set the strongest member and those that stand out alone."""
    statistic, members = search(z)
    sets = members.shape[1]
    energy = np.take_along_axis(z, members, axis=2) ** 2
    energy = energy.sum(axis=1, keepdims=True) if sets == 1 else energy
    energy = np.where(members >= 0, energy, np.nan).reshape(len(z), -1)
    bar = special.chdtri(z.shape[1] // sets, STRAY_NODES / (z.shape[2] * sets))
    named = energy >= np.minimum(bar, np.fmax.reduce(energy, axis=1, keepdims=True))
    return statistic, np.where(named, members.reshape(len(z), -1), -1)


def _in_batches(
    work: Callable[[np.ndarray, int], tuple], search: Search, z: np.ndarray, step: int
) -> Iterator[np.ndarray]:
    length, stride = search.settings.window, search.batch * step
    starts = range(0, len(z) - length + 1, stride)
    parts = [work(z[start : start + stride - step + length], step) for start in starts]
    return map(np.concatenate, zip(*parts, strict=True))


class _NormalScores:
    """Replaces a residual by the normal quantile of its rank among the sensor's fitted residuals.

    Ranks are looked up in bins about 1% wide, which is many times quicker than a search.
    """

    def __init__(self, fitted: np.ndarray) -> None:
        sensors = fitted.shape[1]
        self.table = np.empty((sensors, _BINS), np.float32)
        for start in range(0, sensors, 64):
            places = self._places(fitted[:, start : start + 64])
            counts = np.bincount(places.ravel(), minlength=places.shape[1] * _BINS)
            counts = counts.reshape(-1, _BINS) * (np.arange(_BINS) > 0)
            ranks = counts.cumsum(axis=1) - counts / 2 + 0.5
            self.table[start : start + 64] = special.ndtri(
                ranks / (counts.sum(axis=1)[:, None] + 1)
            )
        self.table[:, 0] = np.nan

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return self.table.ravel()[self._places(z)]

    @staticmethod
    def _places(z: np.ndarray) -> np.ndarray:
        """Within the flattened table; each sensor's first bin is for NaN."""
        bins = np.arcsinh(z * np.float32(50)) * np.float32(100) + np.float32(_BINS / 2)
        bins = np.fmax(bins.clip(1, _BINS - 1), 0).astype(np.int32)
        return bins + np.arange(z.shape[1]) * _BINS
