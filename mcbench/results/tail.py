"""Turn what the Markov chains found of a statistic's far tail into chances with 95% intervals."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

from mcbench.engine.binning import Binning
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.engine.subset import RUNS
from mcbench.engine.tail_state import TailState
from mcbench.results.metrics import Estimate

ROUGHEST = 2  # no threshold is given whose real P_fa may be more than so many times the asked one

_T = float(special.stdtrit(RUNS - 1, 0.975))
# Where none of a level's states went higher, the chance of that is taken to be below so many of
# them. States that follow each other are alike, so this is far above the usual three.
_UNSEEN_STATES = 100
# With several causes, the chance beyond their last floors may really lie below a threshold. A P_fa
# must be so many times that chance.
_BEYOND_MARGIN = 3


@dataclass(frozen=True)
class Tail:
    """A tail holds the chance that a null trial's statistic reaches each of a list of bin edges."""

    edges: Float[np.ndarray, " edges"]  # ascending: −inf, then the top of each occupied bin
    chance: Estimate  # of reaching each edge; all three fall
    reach: float  # the lowest P_fa whose threshold and interval lie within the levels
    lowest_checked: float  # the lowest P_fa that the second estimate has borne out

    @classmethod
    def of(cls, state: TailState, binning: Binning | OrderedBinning) -> "Tail":
        """Average the runs, and take the intervals from their scatter."""
        bins, reaching, doubt, _ = state.curve
        chance = _falling(reaching.mean(axis=1))
        error = reaching.std(axis=1, ddof=1) / np.sqrt(RUNS)
        factor = np.exp(_T * error / np.maximum(chance, 1e-300))
        low = np.minimum.accumulate(np.maximum(chance / factor - doubt, 0))
        high = np.minimum(_falling(np.maximum(chance * factor + doubt, _unseen(state))), 1)
        edges = np.append(-np.inf, binning.edges(bins + 1))
        # The top bin has no upper edge, so no threshold lies above it.
        reach = max(high[edges < np.inf][-1], chance[-1] * _BEYOND_MARGIN if state.causes else 0)
        checked = min(state.checked, default=np.inf) if state.is_checkable else 0
        return cls(edges, Estimate(chance, low, high), float(reach), checked)

    @property
    def lowest_pfa(self) -> float:
        """Return the lowest P_fa that the tail has both reached and been checked at."""
        return max(self.reach, self.lowest_checked)

    @property
    def highest(self) -> float:
        """Return the last finite edge that was reached."""
        return float(self.edges[self.edges < np.inf][-1])

    @property
    def ended(self) -> bool:
        """Tell whether the statistic was found to go no higher."""
        return bool(self.chance.value[-1] == 0)

    def serves(self, pfa: ArrayLike) -> np.ndarray:
        """Tell for each P_fa whether the tail gives a threshold that can be relied on."""
        pfa = np.asarray(pfa, float)
        return (pfa >= self.lowest_pfa) & (self.highest_real_pfa(pfa) <= ROUGHEST * pfa)

    def highest_real_pfa(self, pfa: ArrayLike) -> np.ndarray:
        """Return how high the true false-alarm rate may be at each P_fa's threshold, at 95%."""
        return self.rate(self.threshold(pfa).value).high

    def threshold(self, pfa: ArrayLike) -> Estimate:
        """Return the lowest bin edge that is reached at most so often."""
        edges, pfa = np.append(self.edges, np.inf), np.asarray(pfa)
        return Estimate(*(edges[np.searchsorted(-chance, -pfa)] for chance in self.chance))

    def rate(self, threshold: ArrayLike) -> Estimate:
        """Return the chance of reaching a bin edge, which is NaN beyond the last level."""
        threshold = np.asarray(threshold, float)
        edge = np.searchsorted(self.edges, threshold, side="right") - 1
        known = threshold <= (np.inf if self.ended else self.edges[-1])
        return Estimate(*(np.where(known, chance[edge], np.nan) for chance in self.chance))


def _falling(chances: np.ndarray) -> np.ndarray:
    """Make the chances never rise, by raising each to the highest that follows it."""
    return np.maximum.accumulate(chances[::-1])[::-1]


def _unseen(state: TailState) -> float:
    """Return a bound on the tail's chance beyond the last level, if the chains stalled there.

    They have stalled if hardly any of their states passed it. Otherwise return 0.
    """
    main = state.main
    if main.passed[-1].sum() > _UNSEEN_STATES:
        return 0
    return main.chances[-2].mean() * _UNSEEN_STATES / (main.states[-1] * RUNS)
