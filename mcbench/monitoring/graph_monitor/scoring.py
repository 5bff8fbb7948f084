"""What a monitor asks of whatever scores its windows: a history's views, or a known model."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from mcbench.monitoring.graph_monitor.behaviour import Behaviour, Residuals
from mcbench.monitoring.graph_monitor.sets import Members, SuspectSets

Windows = Float[np.ndarray, " windows"]


class Verdicts(NamedTuple):
    score: Windows  # NaN, like the p-value, where no sensor has a full window
    p_value: Windows
    kind: Int[np.ndarray, " windows"]  # what an alarm would be
    members: Members


class Scorer(Protocol):
    """A window starts at every `step`-th frame of the residuals that it is given."""

    @property
    def smallest_p(self) -> float: ...

    @property
    def highest_clean_score(self) -> float: ...

    def scores(self, residuals: Residuals, sets: SuspectSets, step: int = 1) -> Windows: ...

    def p_values(self, scores: Windows) -> Windows: ...

    def verdicts(self, residuals: Residuals, sets: SuspectSets) -> Verdicts: ...

    def rough_offsets(
        self, behaviour: Behaviour, clean: Residuals, sets: SuspectSets
    ) -> Float[np.ndarray, " sensors"]:
        """The error in each sensor's reading that is just caught, up to a common factor."""


def is_alarm(p_value: np.ndarray, pfa: float) -> np.ndarray:
    return p_value <= pfa * (1 + 1e-9)  # p-values are fractions, and may equal it


def smallest_rank(clean_windows: int) -> float:
    return 2 / (clean_windows + 1)


def rank_among(clean: Float[np.ndarray, " ordered"], scores: Windows) -> Windows:
    """The conformal p-value: the share of the clean scores that reach a score.

    The score itself counts twice, as overlapping windows tell less than their number suggests.
    """
    reaching = len(clean) - np.searchsorted(clean, scores)
    return np.where(np.isnan(scores), np.nan, np.minimum((reaching + 2) / (len(clean) + 1), 1))
