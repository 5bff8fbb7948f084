"""Measure what to expect of a monitor: its false alarms, and the least error that it catches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mcbench.monitoring.graph_monitor.behaviour import Behaviour, FrameResiduals
from mcbench.monitoring.graph_monitor.scoring import (
    Scorer,
    Windows,
    is_alarm,
    rank_among,
    smallest_rank,
)
from mcbench.monitoring.graph_monitor.sets import SuspectSets

CAUGHT = 0.8  # an error is caught if it raises an alarm in this share of windows
_PLANTED_WINDOWS = (30, 400)
_PLANTED_NUMBERS = 2**20


@dataclass(frozen=True)
class Promises:
    """These are the false alarms and the sensitivity that were measured on clean windows."""

    false_alarm_rate: float
    false_events_per_window: float
    clean_windows: int  # in which those were counted
    offsets: list[tuple[int, float]]  # for so many sensors, the least error caught, in σ
    sensor_offsets: Float[np.ndarray, " sensors"]  # the same for each alone, in its own units


class Stretches(NamedTuple):
    """These are clean signals, each the frames of one window and the frame before it."""

    signals: Float[np.ndarray, "stretches frames sensors"]
    seconds: Float[np.ndarray, "stretches frames"]


def stretch_count(window: int, sensors: int) -> int:
    """Return how many clean windows get made-up errors, to measure the monitor's sensitivity."""
    return int(np.clip(_PLANTED_NUMBERS // ((window + 1) * sensors), *_PLANTED_WINDOWS))


def held_out_alarms(scores: Windows, pfa: float) -> Bool[np.ndarray, " windows"]:
    """Judge each half of the clean windows by the threshold that the other half sets.

    Under the threshold that they set themselves, the rate would be P_fa whatever the plant does.
    """
    halves = np.array_split(scores[~np.isnan(scores)], 2)
    return np.concatenate(
        [
            is_alarm(rank_among(np.sort(other), half), max(pfa, smallest_rank(len(other))))
            for half, other in zip(halves, halves[::-1], strict=True)
        ]
    )


def measure_promises(
    false_alarms: Bool[np.ndarray, " windows"],
    stretches: Stretches,
    visible: Bool[np.ndarray, " sensors"],
    behaviour: Behaviour,
    scorer: Scorer,
    sets: SuspectSets,
) -> Promises:
    """Measure a monitor's rate of false events, and the smallest errors that it catches.

    The errors are added to clean frames of the `visible` sensors, where they can show.
    """
    settings = sets.settings
    starts = np.diff(np.flatnonzero(false_alarms), prepend=-settings.window - 1) > settings.window
    # The count tends to P_fa where the windows are too few to tell.
    events = float(starts.sum() + 1) / (len(false_alarms) + 1 / settings.pfa)
    planting = _Planting(stretches, visible, behaviour, scorer, sets)
    offsets, sensor_offsets = planting.smallest_offsets()
    return Promises(float(false_alarms.mean()), events, len(false_alarms), offsets, sensor_offsets)


class _Planting:
    """This adds a steady error to the readings of random sensors, through a whole stretch."""

    def __init__(
        self,
        stretches: Stretches,
        visible: np.ndarray,
        behaviour: Behaviour,
        scorer: Scorer,
        sets: SuspectSets,
    ) -> None:
        """Keep the clean stretches in which some visible sensor has all its readings."""
        present = ~np.isnan(stretches.signals).any(axis=1) & visible
        usable = present.any(axis=1)
        self.signals, self.seconds = stretches.signals[usable], stretches.seconds[usable]
        self.present, self.visible = present[usable], visible
        self.behaviour, self.scorer, self.sets = behaviour, scorer, sets
        self.rng = np.random.default_rng(sets.settings.seed)

    def smallest_offsets(self) -> tuple[list[tuple[int, float]], np.ndarray]:
        """Find the smallest planted errors that the monitor catches.

        Return those on one sensor and on a set, in σ, and then that for each sensor.
        """
        if not len(self.signals):
            return [(1, np.nan)], np.full(len(self.visible), np.nan)
        sigma = np.nan_to_num(self.behaviour.predictor.deviation)
        # The heaviest set under nearly equal weights is a random one of the largest size.
        luck = self.present * (100 + self.rng.random(self.present.shape, np.float32))
        alone, largest = (
            self._signs(luck.argmax(axis=1)[:, None]),
            self._signs(self.sets.best(luck)[1]),
        )
        offsets = [(1, self._least_caught(alone * sigma))]
        if (size := int(np.median(np.abs(largest).sum(axis=1)))) > 1:
            offsets.append((size, self._least_caught(largest * sigma)))
        clean = self._residuals(np.zeros(self.present.shape))
        rough = np.where(
            self.visible, self.scorer.rough_offsets(self.behaviour, clean, self.sets), 0
        )
        factor = self._least_caught(alone * np.nan_to_num(rough))
        return offsets, np.where(self.visible, factor * rough, np.nan)

    def _signs(self, members: np.ndarray) -> Float[np.ndarray, "stretches sensors"]:
        """Return one random sign for all members of each set, and 0 for the other sensors."""
        signs = np.zeros((len(members), len(self.visible) + 1))
        np.put_along_axis(signs, members, self.rng.choice([-1, 1], (len(members), 1)), axis=1)
        return signs[:, :-1]

    def _least_caught(self, errors: Float[np.ndarray, "stretches sensors"]) -> float:
        """Return the least multiple of these errors that is caught, or NaN if none is."""
        low, high = 0.1, 1000.0
        for _ in range(8):
            middle = (low * high) ** 0.5
            residuals = self._residuals(middle * errors)[1:]
            scores = self.scorer.scores(residuals, self.sets, step=self.signals.shape[1])
            caught = is_alarm(self.scorer.p_values(scores), self.sets.settings.pfa)
            low, high = (low, middle) if caught.mean() >= CAUGHT else (middle, high)
        return high if high < 1000 else np.nan

    def _residuals(self, errors: np.ndarray) -> FrameResiduals:
        """Add a steady error to each short run of clean frames, and return all their residuals."""
        _, frames, sensors = self.signals.shape
        signals = (self.signals + errors[:, None]).reshape(-1, sensors)
        breaks, memory = np.arange(len(signals)) % frames == 0, self.behaviour.start()
        seconds = self.seconds.ravel()
        return self.behaviour.residuals(signals, seconds, breaks, frames - 1, memory)
