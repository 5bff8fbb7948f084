"""Works out the difference between two estimates whose errors are correlated, with its interval.

The 95% interval follows from those of the two, as in Zou and Donner's "method of variance estimates
recovery".
"""

from functools import cached_property

import numpy as np

from mcbench.results.metrics import Estimate

_ENOUGH_ALARMS = 50  # among the kept trials, to tell how many of them two detectors share


def difference(*sources: tuple[Estimate, Estimate, np.ndarray]) -> Estimate:
    """Return the first of two estimates less the second, with its interval.

    Each of `sources` is one independent source of uncertainty. It gives the two estimates, with the
    intervals that it alone would leave around them, and the correlation of their errors.
    """
    down = up = np.zeros(())
    for first, second, shared in sources:
        # The errors' common part skews both alike, so only the intervals' lengths count there.
        common = shared * ((first.high - first.low - second.high + second.low) / 2) ** 2
        (below, above), (under, over) = (
            (e.value - e.low, e.high - e.value) for e in (first, second)
        )
        down = down + common + (1 - shared) * (below**2 + over**2)
        up = up + common + (1 - shared) * (above**2 + under**2)
    value = sources[0][0].value - sources[0][1].value
    return Estimate(value, value - np.sqrt(down), value + np.sqrt(up))


def overlap(first_trials: int, second_trials: int) -> float:
    """Return the factor by which unequal numbers of trials lower two means' correlation.

    Both means start at trial 0, so the shorter one's trials are all shared.
    """
    return float(np.sqrt(min(first_trials, second_trials) / max(first_trials, second_trials)))


def count_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of two counts in the trials that both have.

    It is 0 where either is constant, and allows for a trial not yet seen in which they differ.
    """
    trials = min(len(first), len(second))
    if trials < 2:
        return 0.0
    first, second = (values[:trials] - values[:trials].mean() for values in (first, second))
    scale = np.sqrt((first @ first) * (second @ second))
    return float(max(first @ second - 1, -scale) / scale) if scale > 1 else 0.0


class KeptStatistics:
    """Holds a statistic's first trials. Only their order is used, and not their scale."""

    def __init__(self, values: np.ndarray) -> None:
        """Keep the statistics, with −inf in place of NaN."""
        self.values = np.where(np.isnan(values), -np.inf, values)

    @cached_property
    def above(self) -> np.ndarray:
        """Return, for each trial, the share of the trials that are at least as high."""
        order = np.argsort(self.values)
        ascending, lower = self.values[order], np.empty(len(order))
        lower[order] = np.searchsorted(ascending, ascending)
        return 1 - lower / len(order)

    def alarms(self, rate: float) -> np.ndarray:
        """Flag the trials with the highest statistics, as many as make up the share `rate`.

        Trials that tie are flagged only if all of them fit in that share.
        """
        return self.above <= rate + 0.5 / len(self.values)


def alarm_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the correlation of two detectors' alarms in the same trials.

    Newcombe's correction lowers it a little: that no trial in which they differ was seen does not
    mean that there is none.
    """
    trials = min(len(first), len(second))
    first, second = first[:trials], second[:trials]
    ours, theirs, both = map(int, map(np.count_nonzero, (first, second, first & second)))
    excess = float(both * trials - ours * theirs)
    excess = max(excess - trials / 2, 0) if excess > 0 else excess
    scale = (ours * (trials - ours) * theirs * (trials - theirs)) ** 0.5
    return excess / scale if scale else 0.0


def threshold_correlation(first: KeptStatistics, second: KeptStatistics, pfa: float) -> float:
    """Return the correlation of two thresholds from the same null trials.

    It is that of their false alarms. Where the kept trials hold too few of those, it is taken at a
    higher rate and carried on as a power of the rate. For correlated normal statistics that errs
    toward a wider interval.
    """
    trials = min(len(first.values), len(second.values))
    rate = max(pfa, min(_ENOUGH_ALARMS / trials, 0.5))
    correlation = max(alarm_correlation(first.alarms(rate), second.alarms(rate)), 0)
    return float(correlation ** (np.log(pfa) / np.log(rate)))
