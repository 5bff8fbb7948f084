"""From readings to signals: outages, meters, drifting sensors, and those that stop reporting."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.rounding import Rounding
from mcbench.monitoring.graph_monitor.series import run_lengths

STUCK_FRAMES = 10  # no shorter run of one value counts as stuck
FROZEN_FRAMES = 5  # the same for a run of equal rows
DEAD_FRAMES = 40  # the same for a gap; links drop out for shorter spells and come back
TOLERANCE = 1e-6  # relative: what saving in single precision may change

Frames = Float[np.ndarray, "frames sensors"]
Flags = Bool[np.ndarray, " sensors"]


@dataclass
class SensorMemory:
    """The last frame at each step from reading to signal, and the runs that it ends."""

    reading: Float[np.ndarray, " sensors"]
    rate: Float[np.ndarray, " sensors"]  # for a meter its increment, else the reading
    repeats: Int[np.ndarray, " sensors"]
    gaps: Int[np.ndarray, " sensors"]
    repeated_rows: Int[np.ndarray, " 1"]
    rounding: Rounding

    @classmethod
    def empty(cls, sensors: int) -> "SensorMemory":
        reading, rate = np.full((2, sensors), np.nan)
        repeats, gaps, decimals, changes = np.zeros((4, sensors), int)
        return cls(reading, rate, repeats, gaps, np.zeros(1, int), Rounding(decimals, changes))


class Signals(NamedTuple):
    values: Frames  # NaN where a reading is missing or not to be trusted
    rounding: Frames | None  # the variance of each reading's rounding error
    failures: Int[np.ndarray, "frames sensors"]  # a `Kind`: none, stuck, dead or frozen
    missing: Int[np.ndarray, " sensors"]  # counts of readings
    stuck: Int[np.ndarray, " sensors"]


@dataclass(frozen=True)
class Sensors:
    """What the history has shown of each sensor's habits."""

    zero_is_gap: Flags
    zero_row_is_gap: bool
    meter: Flags
    restarts: Flags  # a meter that does so as a habit
    drifts: Flags
    constant: Float[np.ndarray, " sensors"]  # the value of a sensor that never moves, else NaN
    decimals: Int[np.ndarray, " sensors"]
    move: Float[np.ndarray, " sensors"]  # the usual one from a reading to the next
    stuck_after: Float[np.ndarray, " sensors"]  # frames; infinite for never
    habitual_hold: float  # frames for which a stuck sensor is only left out, and no event
    dead_after: Float[np.ndarray, " sensors"]
    frozen_after: float

    @classmethod
    def plain(cls, count: int) -> "Sensors":
        """With no habits, as under a known model."""
        no, each = np.zeros(count, bool), np.ones(count)
        stuck, dead, decimals = STUCK_FRAMES * each, DEAD_FRAMES * each, np.zeros(count, int)
        return cls(
            no, False, no, no, no, np.nan * each, decimals, each, stuck, 0, dead, FROZEN_FRAMES
        )

    def signals(self, readings: Frames, breaks: np.ndarray, memory: SensorMemory) -> Signals:
        """Each frame's result depends on earlier frames only, through `memory`."""
        x = np.vstack([memory.reading, readings])
        outage = np.isinf(x) | ((x == 0) & self.zero_is_gap)
        if self.zero_row_is_gap:
            outage[1:][zero_rows(readings)] = True
        x[outage] = np.nan
        memory.reading = x[-1].copy()
        gaps = np.isnan(x[1:])
        rounding = memory.rounding.variances(x[1:], x[:-1], self.decimals, self.move)
        repeated_rows = run_lengths(repeats_row(x)[:, None], memory.repeated_rows)

        take_increments(x, self.meter, np.append(False, breaks))
        x[(x < 0) & self.restarts] = np.nan
        x[0], memory.rate = memory.rate, x[-1].copy()
        repeats = run_lengths(x[1:] == x[:-1], memory.repeats)
        silence = run_lengths(gaps, memory.gaps)
        memory.repeats, memory.gaps = repeats[-1].copy(), silence[-1].copy()
        memory.repeated_rows = repeated_rows[-1].copy()

        stuck = repeats >= self.stuck_after - 1
        frozen = repeated_rows[:, 0] >= self.frozen_after - 1
        if rounding is not None:  # which may hide a sensor's moves
            visible = 4 * np.sqrt(rounding) <= self.move
            stuck, frozen = stuck & visible, frozen & (visible & (self.move > 0)).any(axis=1)
        failures = np.zeros(gaps.shape, np.int8)
        too_long = stuck & (repeats >= self.habitual_hold - 1)
        failures[too_long] = np.where(x[1:][too_long] == 0, Kind.DEAD, Kind.STUCK)
        failures[frozen] = Kind.FROZEN
        failures[silence >= self.dead_after] = Kind.DEAD
        # The frame that makes a run long enough also counts the repeats before it.
        frame, sensor = np.nonzero(stuck)
        run = repeats[frame, sensor]
        counts = np.where(run == self.stuck_after[sensor] - 1, run, 1)

        take_increments(x, self.drifts, np.append(False, breaks))
        x[1:][stuck | (failures > 0)] = np.nan
        counted = np.bincount(sensor, counts, gaps.shape[1]).astype(int)
        return Signals(x[1:], rounding, failures, gaps.sum(axis=0), counted)

    def changes(self, signals: Frames) -> tuple[np.ndarray, Float[np.ndarray, "frames constants"]]:
        """The sensors that never moved in the history, and how far each is off; mostly 0."""
        sensors = np.flatnonzero(~np.isnan(self.constant))
        value = self.constant[sensors]
        change = signals[:, sensors] - value
        return sensors, np.where(np.abs(change) > TOLERANCE * np.abs(value), change, 0)


def zero_rows(values: Frames) -> Bool[np.ndarray, " frames"]:
    """Those in which several sensors report, and all of them 0."""
    zeros = (values == 0).sum(axis=1)
    return (zeros >= 3) & (zeros + np.isnan(values).sum(axis=1) == values.shape[1])


def repeats_row(values: Frames) -> np.ndarray:
    """For each frame but the first, whether several sensors report and none has changed."""
    equal, present = values[1:] == values[:-1], ~np.isnan(values[1:])
    return (equal == present).all(axis=1) & (present.sum(axis=1) >= 2)


def take_increments(values: Frames, sensors: Flags, breaks: np.ndarray) -> None:
    """In place. The first frame keeps its values unless it is a break."""
    if sensors.any():
        values[1:, sensors] = np.diff(values[:, sensors], axis=0)
        values[np.ix_(breaks, sensors)] = np.nan
