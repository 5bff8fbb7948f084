"""Turn readings into signals: hold slow sensors, difference meters, and spot failed sensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mcbench.monitoring.graph_monitor.baseline import BlockMeans
from mcbench.monitoring.graph_monitor.grid import Timeline
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.rounding import Rounding
from mcbench.monitoring.graph_monitor.series import Flags, Frames, PerSensor, run_lengths

STUCK_FRAMES = 10  # no shorter run of one value counts as stuck
FROZEN_FRAMES = 5  # the same for a run of equal rows
DEAD_FRAMES = 40  # the same for a gap; links drop out for shorter spells and come back
TOLERANCE = 1e-6  # relative: what saving in single precision may change


@dataclass
class SensorMemory:
    """This holds the last frame at each step from reading to signal, and the runs that it ends."""

    held: PerSensor  # the last reading, for as long as it stands in for blanks
    age: Int[np.ndarray, " sensors"]  # of that reading, in frames
    reading: PerSensor
    rate: PerSensor  # for a meter its increment, else the reading
    repeats: Int[np.ndarray, " sensors"]
    gaps: Int[np.ndarray, " sensors"]
    repeated_rows: Int[np.ndarray, " 1"]
    rounding: Rounding
    drifting: BlockMeans  # of the sensors that drift


class Signals(NamedTuple):
    """These are some frames of readings, made ready to be scored."""

    values: Frames  # NaN where a reading is missing or not to be trusted
    levels: Frames  # the same, but with the drifting sensors' readings in place of their increments
    departures: Float[np.ndarray, "frames drifting"]  # of those readings, from a running median
    rounding: Frames | None  # the variance of each reading's rounding error
    failures: Int[np.ndarray, "frames sensors"]  # a `Kind`: none, stuck, dead or frozen
    missing: Bool[np.ndarray, "frames sensors"]
    stuck: Int[np.ndarray, "frames sensors"]  # the repeats that each frame shows to be stuck


@dataclass(frozen=True)
class SensorHabits:
    """This is what the history has shown of each sensor's habits."""

    hold_for: PerSensor  # frames for which a blank means no change
    zero_is_gap: Flags
    zero_row_is_gap: bool
    meter: Flags
    restarts: Flags  # a meter that does so as a habit
    drifts: Flags
    change_block: int  # frames in a block of the running median that drifting sensors are held to
    change_limit: Float[np.ndarray, " drifting"]  # on the departure from that median
    constant: PerSensor  # the value of a sensor that never moves, else NaN
    decimals: Int[np.ndarray, " sensors"]
    move: PerSensor  # the usual one from a reading to the next
    stuck_after: PerSensor  # frames; infinite for never
    habitual_hold: float  # frames for which a stuck sensor is only left out, and no event
    dead_after: PerSensor
    frozen_after: float

    @classmethod
    def plain(cls, count: int, hold: bool) -> "SensorHabits":
        """Return sensors with no habits, as under a known model."""
        none, held = np.zeros(count, bool), np.inf if hold else 0.0  # a held value never fails
        return cls(
            hold_for=np.full(count, held),
            zero_is_gap=none,
            zero_row_is_gap=False,
            meter=none,
            restarts=none,
            drifts=none,
            change_block=1,
            change_limit=np.empty(0),
            constant=np.full(count, np.nan),
            decimals=np.zeros(count, int),
            move=np.ones(count),
            stuck_after=np.full(count, STUCK_FRAMES + held),
            habitual_hold=0,
            dead_after=np.full(count, DEAD_FRAMES + held),
            frozen_after=FROZEN_FRAMES + held,
        )

    def start(self) -> SensorMemory:
        """Return the memory before the first frame."""
        held, reading, rate = np.full((3, len(self.meter)), np.nan)
        age, repeats, gaps, decimals, changes = np.zeros((5, len(self.meter)), int)
        drifting = BlockMeans.start(self.change_block, np.full(self.drifts.sum(), np.nan))
        rounding = Rounding(decimals, changes)
        return SensorMemory(
            held, age, reading, rate, repeats, gaps, np.zeros(1, int), rounding, drifting
        )

    def signals(self, frames: Timeline, memory: SensorMemory) -> Signals:
        """Turn raw frames into signals to score, with gaps, outages and stuck sensors marked.

        Earlier frames count only through `memory`, which moves on.
        """
        values = np.vstack([memory.held, frames.values])  # row 0 is the frame before throughout
        memory.age = hold_readings(values, self.hold_for, memory.age)
        memory.held, values[0] = values[-1].copy(), memory.reading
        outage = np.isinf(values) | ((values == 0) & self.zero_is_gap)
        if self.zero_row_is_gap:
            outage[zero_rows(values)] = True
        values[outage] = np.nan
        memory.reading = values[-1].copy()
        gaps = np.isnan(values[1:])
        rounding = memory.rounding.variances(values[1:], values[:-1], self.decimals, self.move)
        repeated_rows = run_lengths(repeats_row(values)[:, None], memory.repeated_rows)

        take_increments(values, self.meter, frames)
        values[(values < 0) & self.restarts] = np.nan
        values[0], memory.rate = memory.rate, values[-1].copy()
        repeats = run_lengths(values[1:] == values[:-1], memory.repeats)
        silence = run_lengths(gaps, memory.gaps)
        memory.repeats, memory.gaps = repeats[-1].copy(), silence[-1].copy()
        memory.repeated_rows = repeated_rows[-1].copy()

        failures, stuck = self._failures(values[1:], repeats, repeated_rows, rounding)
        # Wholly blank rows are like lost ones: they fail once, and then leave no window to judge.
        others_report = ~gaps.all(axis=1, keepdims=True)
        dead = (silence == self.dead_after) | ((silence > self.dead_after) & others_report)
        failures[dead] = Kind.DEAD
        levels = values[1:].copy()
        departures = levels[:, self.drifts]
        if self.drifts.any():
            departures = memory.drifting.departures(departures)
        take_increments(values, self.drifts, frames)
        values[1:][(stuck > 0) | (failures > 0)] = np.nan
        return Signals(values[1:], levels, departures, rounding, failures, gaps, stuck)

    def _failures(
        self,
        values: Frames,
        repeats: np.ndarray,
        repeated_rows: np.ndarray,
        rounding: Frames | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the kind of failure that runs of one value show, and the repeats that are stuck.

        For a sensor that rests in its history too, a long run proves little. It fails in one
        frame only, and its readings are still judged.
        """
        stuck = _too_long(repeats + 1, self.stuck_after, STUCK_FRAMES)
        frozen = _too_long(repeated_rows[:, 0] + 1, self.frozen_after, FROZEN_FRAMES)
        if rounding is not None:  # which may hide a sensor's moves
            visible = 4 * np.sqrt(rounding) <= self.move
            stuck, frozen = stuck & visible, frozen & (visible & (self.move > 0)).any(axis=1)
        failures = np.zeros(values.shape, np.int8)
        if not (stuck.any() or frozen.any()):
            return failures, failures.copy()
        unusual = stuck & (repeats + 1 >= self.habitual_hold)
        failures[unusual] = np.where(values[unusual] == 0, Kind.DEAD, Kind.STUCK)
        failures[frozen] = Kind.FROZEN
        # The frame that makes a run long enough also counts the repeats before it.
        return failures, np.where(repeats + 1 == self.stuck_after, repeats, 1) * stuck

    def changed_constants(self, signals: Frames, shifts: Frames) -> np.ndarray:
        """Flag where a sensor that never moved in the history is off its accepted level."""
        changed, constants = np.zeros(signals.shape, bool), ~np.isnan(self.constant)
        expected = self.constant[constants] + shifts[:, constants]
        changed[:, constants] = np.abs(signals[:, constants] - expected) > TOLERANCE * abs(expected)
        return changed


def _too_long(lengths: np.ndarray, limits: np.ndarray | float, least: int) -> np.ndarray:
    """Flag the frames in which a run of equal values counts as a failure.

    A run is flagged when it reaches its limit. It stays flagged only if that limit is `least`, as
    for a sensor that never rests in the history.
    """
    return (lengths == limits) | ((lengths > limits) & (limits <= least))


def hold_readings(values: Frames, hold_for: PerSensor, age: np.ndarray) -> np.ndarray:
    """Fill blanks, in place, with the sensor's last reading for up to `hold_for` frames.

    `age` is that of the readings in the first frame. Return that of those in the last.
    """
    if not len(slow := np.flatnonzero(hold_for)):
        return age
    ages, age = run_lengths(np.isnan(values[1:, slow]), age[slow]), age.copy()
    carried = pd.DataFrame(values[:, slow]).ffill().to_numpy()[1:]
    values[1:, slow], age[slow] = np.where(ages <= hold_for[slow], carried, np.nan), ages[-1]
    return age


def zero_rows(values: Frames) -> Bool[np.ndarray, " frames"]:
    """Flag the frames in which several sensors report, and all of them 0."""
    zeros = (values == 0).sum(axis=1)
    return (zeros >= 3) & (zeros + np.isnan(values).sum(axis=1) == values.shape[1])


def repeats_row(values: Frames) -> np.ndarray:
    """Flag, for each frame but the first, whether several sensors report and none has changed."""
    equal, present = values[1:] == values[:-1], ~np.isnan(values[1:])
    return (equal == present).all(axis=1) & (present.sum(axis=1) >= 2)


def take_increments(values: Frames, sensors: Flags, frames: Timeline) -> None:
    """Replace these sensors' values, in place, by their increments for each step of time.

    The values are those of `frames`, or start with one frame more, which is left as it is.
    """
    if sensors.any():
        steps = np.where(frames.breaks, np.nan, frames.elapsed)[:, None]
        increments = np.diff(values[:, sensors], axis=0, prepend=np.nan)
        values[-len(steps) :, sensors] = increments[-len(steps) :] / steps
