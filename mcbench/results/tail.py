"""A statistic's far tail as subset simulation found it, with 95% intervals."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

from mcbench.engine.binning import Binning
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.engine.subset import RUNS, Levels
from mcbench.results.metrics import Estimate

_T = float(special.stdtrit(RUNS - 1, 0.975))
# Where none of a level's states went higher, the chance of that is taken to be below so many of
# them. States that follow each other are alike, so this is far above the usual three.
_UNSEEN_STATES = 100


@dataclass(frozen=True)
class Tail:
    edges: Float[np.ndarray, " edges"]  # ascending: −inf, then the top of each occupied bin
    chance: Estimate  # of reaching each edge; all three fall

    @classmethod
    def of(cls, levels: Levels, binning: Binning | OrderedBinning) -> "Tail":
        bins, masses = levels.masses()
        reaching = np.cumsum(np.vstack([levels.chances[-1], masses[::-1]]), axis=0)[::-1]
        chance = reaching.mean(axis=1)
        error = reaching.std(axis=1, ddof=1) / np.sqrt(RUNS)
        factor = np.exp(_T * error / np.maximum(chance, 1e-300))
        unseen = levels.chances[-2].mean() * _UNSEEN_STATES / (levels.states[-1] * RUNS)
        low = np.minimum.accumulate(chance / factor)
        high = np.maximum.accumulate(np.maximum(chance * factor, unseen)[::-1])[::-1]
        edges = np.append(-np.inf, binning.edges(bins + 1))
        return cls(edges, Estimate(chance, low, np.minimum(high, 1)))

    @property
    def lowest_pfa(self) -> float:
        """For which the threshold and its interval are known. The top bin has no upper edge."""
        return float(self.chance.high[self.edges < np.inf][-1])

    @property
    def highest(self) -> float:
        """The last finite edge that was reached."""
        return float(self.edges[self.edges < np.inf][-1])

    @property
    def ended(self) -> bool:
        """The statistic was found to go no higher."""
        return bool(self.chance.value[-1] == 0)

    def threshold(self, pfa: ArrayLike) -> Estimate:
        """The lowest bin edge that is reached at most so often."""
        edges = np.append(self.edges, np.inf)
        return Estimate(*(edges[np.searchsorted(-c, -np.asarray(pfa))] for c in self.chance))

    def rate(self, threshold: ArrayLike) -> Estimate:
        """The chance of reaching a bin edge; NaN beyond the last level."""
        threshold = np.asarray(threshold, float)
        edge = np.searchsorted(self.edges, threshold, side="right") - 1
        known = threshold <= (np.inf if self.ended else self.edges[-1])
        return Estimate(*(np.where(known, chance[edge], np.nan) for chance in self.chance))
