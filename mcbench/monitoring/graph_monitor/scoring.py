"""State what a monitor asks of whatever scores its windows: a history's views, or a known model."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mcbench.monitoring.graph_monitor.behaviour import Behaviour, FrameResiduals
from mcbench.monitoring.graph_monitor.series import PerSensor
from mcbench.monitoring.graph_monitor.sets import Members, SuspectSets

Windows = Float[np.ndarray, " windows"]


class WindowVerdicts(NamedTuple):
    """This is what a scorer makes of each window."""

    score: Windows  # NaN, like the p-value, where the window has no reading
    p_value: Windows
    kind: Int[np.ndarray, " windows"]  # what an alarm would be
    members: Members


class Scorer(ABC):
    """A scorer rates each window of the residuals that it is given.

    A subclass promises that a window's result depends on its own frames alone, that a gap never
    raises a score, and that p-values fall as scores rise and are valid for clean windows.
    """

    @abstractmethod
    def scores(self, residuals: FrameResiduals, sets: SuspectSets, step: int = 1) -> Windows:
        """Return the score of the window that starts at every `step`-th frame."""

    @abstractmethod
    def p_values(self, scores: Windows) -> Windows:
        """Return the chance that a clean window reaches each score."""

    @abstractmethod
    def alarm_score(self, pfa: float) -> float:
        """Return the lowest score that raises an alarm at this false-alarm rate."""

    def level_limits(self, pfa: float) -> PerSensor | float:
        """Return how many deviations from its mean each sensor must be to raise an alarm alone.

        That holds only for a scorer that watches the sensors' levels.
        """
        return np.inf

    @abstractmethod
    def verdicts(self, residuals: FrameResiduals, sets: SuspectSets) -> WindowVerdicts:
        """Score every window, and name its most suspect sensors."""

    @abstractmethod
    def rough_offsets(
        self, behaviour: Behaviour, clean: FrameResiduals, sets: SuspectSets
    ) -> PerSensor:
        """Return the error in each sensor's reading that is just caught, up to a common factor."""


def is_alarm(p_value: np.ndarray, pfa: float) -> np.ndarray:
    """Flag the p-values that are at most the false-alarm rate, which they may equal exactly."""
    return p_value <= pfa * (1 + 1e-9)


def smallest_rank(clean_windows: int) -> float:
    """Return the smallest p-value that `rank_among` can give with so many clean scores."""
    return 2 / (clean_windows + 1)


def rank_among(clean: Float[np.ndarray, " ordered"], scores: Windows) -> Windows:
    """Return the conformal p-value of each score: the share of the clean scores that reach it.

    The score itself counts twice, as overlapping windows tell less than their number suggests.
    """
    reaching = len(clean) - np.searchsorted(clean, scores)
    return np.where(np.isnan(scores), np.nan, np.minimum((reaching + 2) / (len(clean) + 1), 1))
