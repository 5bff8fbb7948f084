"""All that is known of a statistic under the null: plain trials and, where there is one, a tail."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcbench.results import metrics
from mcbench.results.metrics import MIN_ALARMS, Distribution, Estimate
from mcbench.results.tail import Tail

PLAIN, SUBSET = "trials", "subset"  # the methods, as the results name them
LOWEST_PLAIN_PFA = 1e-4  # below it, subset simulation is cheaper than more plain trials
AMPLE_ALARMS = 100  # plain trials with so many are about as precise as subset simulation
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class Null:
    """Each answer has a 95% interval, and is NaN where neither method reaches."""

    plain: Distribution
    tail: Tail | None = None

    @property
    def lowest_pfa(self) -> float:
        plain = MIN_ALARMS / max(self.plain.trials, 1)
        return min(plain, self.tail.lowest_pfa) if self.tail else plain

    def method(self, pfa: ArrayLike) -> np.ndarray:
        """Which gives the threshold for each P_fa, or "" if neither can."""
        pfa = np.asarray(pfa, float)
        alarms = self.plain.trials * pfa * _ROUNDING
        plain = np.where(alarms >= MIN_ALARMS, PLAIN, "")
        if self.tail is None:
            return plain
        preferred = alarms >= np.where(pfa >= LOWEST_PLAIN_PFA, MIN_ALARMS, AMPLE_ALARMS)
        return np.where(~preferred & (pfa >= self.tail.lowest_pfa), SUBSET, plain)

    def threshold(self, pfa: ArrayLike) -> Estimate:
        plain = metrics.threshold(self.plain, pfa)
        if self.tail is None:
            return plain
        return _where(self.method(pfa) == SUBSET, self.tail.threshold(pfa), plain)

    def reached(self, pfa: ArrayLike) -> np.ndarray:
        """The rate at the threshold for each P_fa: a little lower, or much lower at a tie."""
        threshold = self.threshold(pfa).value
        rate = self.plain.reaching(threshold) / (self.plain.trials or np.nan)
        if self.tail is not None:
            rate = np.where(self.method(pfa) == SUBSET, self.tail.rate(threshold).value, rate)
        return np.where(np.isnan(threshold), np.nan, rate)

    def alarm_rate(self, statistic: "Distribution | Null", pfa: ArrayLike) -> Estimate:
        """How often the statistic reaches the threshold: P_d, if it is that of an attack."""
        return metrics.rate_at(statistic.rate, self.threshold(pfa))

    def rate(self, threshold: ArrayLike) -> Estimate:
        """How often each bin edge is reached."""
        plain = self.plain.rate(threshold)
        if self.tail is None:
            return plain
        far = self.tail.rate(threshold)
        from_tail = (self.plain.reaching(threshold) < MIN_ALARMS) & ~np.isnan(far.value)
        return _where(from_tail, far, plain)


def _where(from_tail: np.ndarray, far: Estimate, plain: Estimate) -> Estimate:
    return Estimate(*np.where(from_tail, far, plain))
