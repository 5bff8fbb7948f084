"""Measure how much of a rate's uncertainty comes from the attacks that happened to be drawn.

The instances of an attack are dealt into groups, and trials are counted by group. The groups are
independent, so their means scatter by the noise and by the choice of instances together. What the
noise alone cannot explain widens the interval.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from mcbench.results.metrics import Estimate, Z

MOST_GROUPS = 64
COARSE_BITS = 8  # by group, the statistic is counted in bins that are 2⁸ of its own wide


@dataclass(frozen=True)
class Scatter:
    """A scatter says how the groups' trials depart from their common mean."""

    departures: Float[np.ndarray, " groups"]  # each group's part in the error of the mean
    noise: float  # the variance that the mean would have if all trials were independent

    @classmethod
    def of(
        cls, values: np.ndarray, counts: np.ndarray, groups: Int[np.ndarray, " values"]
    ) -> "Scatter":
        """Summarise values that occur so many times each, in the given groups."""
        trials = max(counts.sum(), 1)
        centred = values - values @ counts / trials
        departures = np.bincount(groups, centred * counts) / trials
        return cls(departures[np.bincount(groups) > 0], float(centred**2 @ counts) / trials**2)

    @property
    def margin(self) -> float:
        """Return the margin of error that comes from drawing only some instances of the attack.

        It adds to an interval's half-width in squares.
        """
        groups = len(self.departures)
        if groups < 2:
            return 0.0
        variance = groups / (groups - 1) * np.square(self.departures).sum()
        excess = special.stdtrit(groups - 1, 0.975) ** 2 * variance - Z**2 * self.noise
        return float(np.sqrt(max(excess, 0)))

    def around(self, rate: float) -> Estimate:
        """Return the interval around a rate that is due only to drawing few instances.

        It is symmetric in the log odds, since a few instances make up a rate near 0 or 1.
        """
        if not 0 < rate < 1:
            return Estimate(*np.full(3, rate))
        odds, margin = special.logit(rate), self.margin / (rate * (1 - rate))
        return Estimate(*np.array([rate, *special.expit([odds - margin, odds + margin])]))

    def margin_of_difference(self, other: "Scatter", correlation: float) -> float:
        """Return the margin of this mean less another, whose trials have this correlation."""
        if len(self.departures) != len(other.departures):
            return float(np.hypot(self.margin, other.margin))
        shared = 2 * correlation * np.sqrt(self.noise * other.noise)
        noise = self.noise + other.noise - shared
        return Scatter(self.departures - other.departures, noise).margin


NO_SCATTER = Scatter(np.zeros(1), 0.0)
