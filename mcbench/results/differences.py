"""The difference between two estimates whose errors are correlated, with a 95% interval.

The interval follows from those of the two, as in Zou and Donner's "method of variance estimates
recovery".
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mcbench.results.metrics import Estimate

_ENOUGH_ALARMS = 50  # among the kept trials, to tell how many of them two detectors share


def difference(*sources: tuple[Estimate, Estimate, ArrayLike]) -> Estimate:
    """The first value less the second.

    Each independent source of uncertainty gives the intervals that it alone would leave around
    the two values, and the correlation of their errors.
    """

    def variance(first: np.ndarray, second: np.ndarray, correlation: ArrayLike) -> np.ndarray:
        return np.maximum(first**2 + second**2 - 2 * np.multiply(correlation, first * second), 0)

    value = sources[0][0].value - sources[0][1].value
    down = sum(variance(a.value - a.low, b.high - b.value, shared) for a, b, shared in sources)
    up = sum(variance(a.high - a.value, b.value - b.low, shared) for a, b, shared in sources)
    return Estimate(value, value - np.sqrt(down), value + np.sqrt(up))


def overlap(first_trials: int, second_trials: int) -> float:
    """From the correlation of single trials to that of two means that start at one trial."""
    return float(np.sqrt(min(first_trials, second_trials) / max(first_trials, second_trials)))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of the trials that both have; 0 where either is constant."""
    trials = min(len(first), len(second))
    if trials < 2:
        return 0.0
    first, second = (values[:trials] - values[:trials].mean() for values in (first, second))
    scale = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / scale) if scale else 0.0


class KeptStatistics:
    """A statistic's first trials. Only their order is used, so its scale plays no part."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.where(np.isnan(values), -np.inf, values)

    @cached_property
    def above(self) -> np.ndarray:
        """For each trial, the share of the trials that are at least as high."""
        order = np.argsort(self.values)
        ascending, lower = self.values[order], np.empty(len(order))
        lower[order] = np.searchsorted(ascending, ascending)
        return 1 - lower / len(order)

    def alarms(self, rate: float) -> np.ndarray:
        return self.above <= rate + 0.5 / len(self.values)


def alarm_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of two detectors' alarms in the same trials.

    Newcombe's correction lowers it a little: that no trial in which they differ was seen does not
    mean that there is none.
    """
    trials = min(len(first), len(second))
    first, second = first[:trials], second[:trials]
    one, other, both = (int(np.count_nonzero(alarms)) for alarms in (first, second, first & second))
    excess = float(both * trials - one * other)
    excess = max(excess - trials / 2, 0) if excess > 0 else excess
    scale = (one * (trials - one) * other * (trials - other)) ** 0.5
    return excess / scale if scale else 0.0


def threshold_correlation(first: KeptStatistics, second: KeptStatistics, pfa: float) -> float:
    """Of two thresholds from the same null trials, which is that of their false alarms.

    Where the kept trials hold too few of those, it is taken at a higher rate and carried on as a
    power of the rate. For correlated normal statistics that errs toward a wider interval.
    """
    trials = min(len(first.values), len(second.values))
    rate = max(pfa, min(_ENOUGH_ALARMS / trials, 0.5))
    found = max(alarm_correlation(first.alarms(rate), second.alarms(rate)), 0)
    return float(found ** (np.log(pfa) / np.log(rate)))
