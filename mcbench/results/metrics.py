"""Works out rates from histograms, each with a 95% interval."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mcbench.engine.binning import Binning
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.engine.tally import Histogram

Z = 1.959964
MIN_ALARMS = 10  # null trials above a threshold, for it to mean something


class Estimate(NamedTuple):
    """Holds values with the ends of their 95% intervals, as three arrays of one shape."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Distribution:
    """Holds a statistic's counts in ascending bins [low, high)."""

    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, histogram: Histogram, binning: Binning | OrderedBinning) -> "Distribution":
        """Return a histogram's counts, with the edges that the binning gives their bins."""
        bins, counts = histogram
        return cls(binning.edges(bins), binning.edges(bins + 1), counts)

    @cached_property
    def tail(self) -> np.ndarray:
        """Count the trials in each bin and above it. The counts end in a zero."""
        return np.append(np.cumsum(self.counts[::-1])[::-1], 0)

    @property
    def trials(self) -> int:
        """Return the number of trials that were counted."""
        return int(self.tail[0])

    def reaching(self, threshold: ArrayLike) -> np.ndarray:
        """Count the trials in the bins that start at each threshold or above it."""
        return self.tail[np.searchsorted(self.low, threshold)]

    def rate(self, threshold: ArrayLike) -> Estimate:
        """Return the share of the trials that reach each threshold; NaN if there are no trials."""
        if not self.trials:
            return Estimate(*np.full((3, *np.shape(threshold)), np.nan))
        return proportion(self.reaching(threshold), self.trials)

    def threshold(self, alarms: ArrayLike) -> np.ndarray:
        """Return the lowest bin edge that at most so many trials reach."""
        first = np.searchsorted(-self.tail, -np.asarray(alarms))
        return np.concatenate([[-np.inf], self.high, [np.inf]])[first]

    def beaten_by(self, other: "Distribution") -> np.ndarray:
        """Return, for each bin, the share of the other's trials above it. Ties count half."""
        above = other.tail[np.searchsorted(other.low, self.high)]
        not_below = other.tail[np.searchsorted(other.high, self.low, side="right")]
        return (above + not_below) / (2 * other.trials)


def proportion(count: ArrayLike, trials: int | np.ndarray) -> Estimate:
    """Return count / trials, with the Clopper–Pearson interval."""
    count = np.asarray(count, float)
    low = special.betaincinv(count, trials - count + 1, 0.025)
    high = special.betaincinv(count + 1, trials - count, 0.975)
    return Estimate(count / trials, np.where(count > 0, low, 0), np.where(count < trials, high, 1))


def trials_needed(pfa: float, alarms: int = MIN_ALARMS) -> int:
    """Return the null trials that give so many false alarms at this P_fa, on average."""
    return int(np.ceil(alarms / pfa * (1 - 1e-12)))


def threshold(null: Distribution, pfa: ArrayLike) -> Estimate:
    """Return the null's threshold for each P_fa, with the interval of that order statistic.

    All is NaN where the null has too few trials for the P_fa.
    """
    pfa = np.asarray(pfa, float)
    expected = null.trials * pfa
    spread = Z * np.sqrt(expected * (1 - pfa))
    alarms = (
        np.floor(expected * (1 + 1e-12)),
        np.ceil(expected + spread),
        np.floor(expected - spread),
    )
    enough = expected >= MIN_ALARMS * (1 - 1e-12)
    return Estimate(*(np.where(enough, null.threshold(count), np.nan) for count in alarms))


def rate_at(rate_of: Callable[[np.ndarray], Estimate], level: Estimate) -> Estimate:
    """Return the rate at an uncertain threshold.

    Its interval adds, in squares, what the rate and what the threshold leave uncertain.
    """
    rate = rate_of(level.value)
    by_threshold = Estimate(rate.value, rate_of(level.high).value, rate_of(level.low).value)
    return Estimate(*np.where(np.isnan(level.value), np.nan, in_squares(rate, by_threshold)))


def in_squares(first: Estimate, second: Estimate) -> Estimate:
    """Return the interval of a rate that is uncertain for two independent reasons."""
    down = np.hypot(first.value - first.low, second.value - second.low)
    up = np.hypot(first.high - first.value, second.high - second.value)
    return Estimate(first.value, np.maximum(first.value - down, 0), np.minimum(first.value + up, 1))


def auc(attack: Distribution, null: Distribution) -> Estimate:
    """Return the area under the ROC, with an interval from DeLong's variance."""
    if not attack.trials or not null.trials:
        return Estimate(*np.full(3, np.nan))
    area, null_error = mean(null.beaten_by(attack), null.counts)
    _, attack_error = mean(attack.beaten_by(null), attack.counts)
    return _share(area, np.hypot(null_error, attack_error), min(attack.trials, null.trials))


def mean(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the mean of values that occur so many times each, and its standard error."""
    trials = counts.sum()
    centre = float(np.average(values, weights=counts))
    variance = np.average((values - centre) ** 2, weights=counts)
    return centre, float(np.sqrt(variance / (trials - 1))) if trials > 1 else np.nan


def ratio(part: np.ndarray, whole: np.ndarray, counts: np.ndarray) -> Estimate:
    """Return Σ part / Σ whole, with an interval by the delta method."""
    scale = mean(whole, counts)[0] or np.nan
    value = mean(part, counts)[0] / scale
    return _share(value, mean(part - value * whole, counts)[1] / scale, counts.sum())


def _share(value: float, error: float, trials: int) -> Estimate:
    """Return a share with its 95% normal interval, from its standard error.

    The interval lies within [0, 1], and leaves room for outcomes that so many trials may not show.
    """
    unseen = 1 - 0.025 ** (1 / trials)
    low = value - np.maximum(Z * error, unseen * value)
    high = value + np.maximum(Z * error, unseen * (1 - value))
    return Estimate(*np.clip([value, low, high], 0, 1))
