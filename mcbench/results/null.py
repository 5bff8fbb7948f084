"""Join what plain trials and any tail have found of a statistic under the null."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mcbench.results import metrics
from mcbench.results.metrics import MIN_ALARMS, Distribution, Estimate
from mcbench.results.tail import ROUGHEST, Tail

PLAIN, SUBSET = "trials", "subset"  # the methods, as the results name them
_FLUKE = 1e-4  # the most that plain trials' chance may be to refute a sound threshold


@dataclass(frozen=True)
class Null:
    """A null gives thresholds and false-alarm rates, from its trials or a more precise tail.

    Each answer has a 95% interval, and is NaN where neither gives one that can be relied on.
    """

    plain: Distribution
    tail: Tail | None = None

    @property
    def lowest_pfa(self) -> float:
        """Return the lowest P_fa that the trials or the tail reach."""
        plain = MIN_ALARMS / max(self.plain.trials, 1)
        return min(plain, self.tail.lowest_pfa) if self.tail else plain

    def method(self, pfa: ArrayLike) -> np.ndarray:
        """Name the method that gives the threshold for each P_fa, or "" if neither can.

        Trials give none where more than that share of them are +inf: any threshold would pass them.
        """
        pfa = np.asarray(pfa, float)
        has_plain = metrics.threshold(self.plain, pfa).value < np.inf
        method = np.where(has_plain, PLAIN, "")
        if self.tail is None:
            return method
        threshold = self.tail.threshold(pfa).value
        is_better = ~has_plain | self._is_more_precise(self.tail.rate(threshold), pfa)
        is_sound = self.tail.serves(pfa) & ~self._refutes(threshold, pfa)
        return np.where(is_sound & is_better, SUBSET, method)

    def threshold(self, pfa: ArrayLike) -> Estimate:
        """Return the lowest bin edge that a null trial reaches with at most each chance."""
        method = self.method(pfa)
        threshold = np.where(method == PLAIN, metrics.threshold(self.plain, pfa), np.nan)
        if self.tail is not None:
            threshold = np.where(method == SUBSET, self.tail.threshold(pfa), threshold)
        return Estimate(*threshold)

    def reached(self, pfa: ArrayLike) -> np.ndarray:
        """Return the false-alarm rate that each P_fa's threshold really gives.

        It is a little lower than the P_fa, or much lower where statistics tie.
        """
        threshold = self.threshold(pfa).value
        rate = self.plain.reaching(threshold) / (self.plain.trials or np.nan)
        if self.tail is not None:
            rate = np.where(self.method(pfa) == SUBSET, self.tail.rate(threshold).value, rate)
        return np.where(np.isnan(threshold), np.nan, rate)

    def alarm_rate(self, statistic: "Distribution | Null", pfa: ArrayLike) -> Estimate:
        """Return how often a statistic reaches each P_fa's threshold: P_d, if it is an attack's."""
        return metrics.rate_at(statistic.rate, self.threshold(pfa))

    def rate(self, threshold: ArrayLike) -> Estimate:
        """Return how often a null trial reaches each bin edge."""
        plain = self.plain.rate(threshold)
        if self.tail is None:
            return plain
        far = self.tail.rate(threshold)
        has_few = (self.plain.reaching(threshold) < MIN_ALARMS) & ~np.isnan(far.value)
        return Estimate(*np.where(has_few | self._is_more_precise(far, far.value), far, plain))

    def overflow_share(self) -> float:
        """Return the share of the plain trials that no finite threshold would stop."""
        return self.plain.counts[self.plain.high == np.inf].sum() / max(self.plain.trials, 1)

    def _refutes(self, threshold: np.ndarray, pfa: np.ndarray) -> np.ndarray:
        """Tell where too many plain trials reach a tail's threshold for it to keep to its P_fa."""
        alarms, rate = self.plain.reaching(threshold), np.minimum(ROUGHEST * pfa, 1)
        at_least_as_many = special.betainc(alarms, self.plain.trials - alarms + 1, rate)
        return (alarms > 0) & (at_least_as_many < _FLUKE)

    def _is_more_precise(self, far: Estimate, rate: np.ndarray) -> np.ndarray:
        """Tell where the tail's interval is narrower than that of plain trials at such a rate."""
        variance = rate * np.maximum(1 - rate, 0) / max(self.plain.trials, 1)
        return far.high - far.low < 2 * metrics.Z * np.sqrt(variance)
