"""Judge frames in order of time. The result is the same wherever the stream is cut."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mcbench.monitoring.graph_monitor.behaviour import BehaviourMemory, FrameResiduals
from mcbench.monitoring.graph_monitor.grid import Timeline
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.scoring import is_alarm
from mcbench.monitoring.graph_monitor.sensors import SensorMemory
from mcbench.monitoring.graph_monitor.series import Frames, window_sums
from mcbench.monitoring.graph_monitor.sets import Members
from mcbench.monitoring.graph_monitor.suspects import find_suspects

LOOKBACK = 8  # frames before a window, whose median is the level before an event


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint holds all that the frames so far leave to the later ones."""

    moment: float  # of the last frame
    frames: int  # the lost ones included
    times: pd.Index | None  # of the last frames that had a row
    places: Int[np.ndarray, " times"]  # of those among all frames
    sensors: SensorMemory
    behaviour: BehaviourMemory
    residuals: FrameResiduals | None  # of the frames that the next window shares with the last
    beyond: Bool[np.ndarray, "shared sensors"]  # as in `Judged`, for each of those frames
    levels: Frames  # of those frames, and of the `LOOKBACK` before them

    @classmethod
    def start(cls, model: MonitorModel) -> "Checkpoint":
        """Return the checkpoint before the first frame, where the levels are the history's."""
        behaviour, shared = model.behaviour, model.settings.window - 1
        levels = np.full((LOOKBACK + shared, len(model.network.positions)), np.nan)
        if behaviour.first_baseline:
            normal = behaviour.predictor.centre + behaviour.first_baseline.shift
            levels[:] = np.where(model.sensors.drifts, np.nan, normal)
        beyond = np.zeros((shared, levels.shape[1]), bool)
        memories = model.sensors.start(), behaviour.start()
        return cls(-np.inf, 0, None, np.empty(0, int), *memories, None, beyond, levels)


class Judged(NamedTuple):
    """This is the verdict on some frames, with an entry for the window that ends at each."""

    start: pd.Index
    end: pd.Index
    moment: Float[np.ndarray, " frames"]
    complete: Bool[np.ndarray, " frames"]  # False where the stream is too young to fill a window
    score: Float[np.ndarray, " frames"]
    p_value: Float[np.ndarray, " frames"]
    alarm: Bool[np.ndarray, " frames"]
    kind: Int[np.ndarray, " frames"]  # of the readings' own alarm; 0 for none, or for a rule's only
    members: Members  # the suspects, the strongest first
    strengths: Float[np.ndarray, "frames width"]
    beyond: Bool[np.ndarray, "frames sensors"]  # a constant or drifting sensor passes its limit
    failures: Int[np.ndarray, "frames sensors"]  # the `Kind` that a rule finds
    missing: Bool[np.ndarray, "frames sensors"]
    stuck: Int[np.ndarray, "frames sensors"]
    normal: Frames  # the long-run level of each signal
    # The window of a frame starts at its place in `residuals`, and `LOOKBACK` later in `levels`.
    places: Int[np.ndarray, " frames"]
    residuals: FrameResiduals
    levels: Frames  # the signals less their cycles


def judge(model: MonitorModel, before: Checkpoint, frames: Timeline) -> tuple[Judged, Checkpoint]:
    """Score the frames that follow the saved state `before`, and decide on each window's alarm.

    Return the verdict, and the next checkpoint.
    """
    window, behaviour, places = model.settings.window, model.behaviour, frames.places
    drifts = model.sensors.drifts
    sensor_memory, memory = deepcopy((before.sensors, before.behaviour))
    signals = model.sensors.signals(frames, sensor_memory)
    values = frames.with_lost(signals.values)
    slow = behaviour.slow_parts(values, frames.seconds(), memory)
    new = behaviour.residuals(
        values - slow.cycle - slow.shift,
        slow.seconds,
        frames.with_lost(frames.breaks, False),
        window,
        memory,
        None if signals.rounding is None else frames.with_lost(signals.rounding, 0),
    )
    residuals = (before.residuals or new.blank(window - 1)).followed_by(new)
    beyond = model.sensors.changed_constants(values, slow.shift)
    beyond[:, drifts] = np.abs(frames.with_lost(signals.departures)) > model.sensors.change_limit
    beyond = np.vstack([before.beyond, beyond])
    normal = behaviour.predictor.centre + slow.shift[places]
    normal[:, drifts] = signals.levels[:, drifts] - signals.departures
    levels = frames.with_lost(signals.levels) - slow.cycle * ~drifts
    levels = np.vstack([before.levels, levels])

    verdicts = model.scorer.verdicts(residuals, model.sets)
    members, strengths = (part[places] for part in find_suspects(model, residuals, verdicts))
    score, p_value = verdicts.score[places], verdicts.p_value[places]
    kind = verdicts.kind[places] * is_alarm(p_value, model.settings.pfa)
    beyond_in_window = window_sums(beyond, window)[places]
    # A drifting sensor's spikes are left to the score, so it must be beyond in most frames.
    drifting_frames = window_sums(beyond[:, drifts].astype(int), window)[places]
    beyond_in_window[:, drifts] = drifting_frames > window / 2
    kind[beyond_in_window[:, drifts].any(axis=1) & (kind == Kind.NONE)] = Kind.DRIFT
    kind[beyond_in_window.any(axis=1) & (kind == Kind.NONE)] = Kind.OFFSET
    failures = signals.failures
    if slow.strides.any():
        failures[np.add.reduceat(slow.strides, np.append(0, places[:-1] + 1)) > 0] = Kind.DRIFT
    alarm = (kind > 0) | failures.any(axis=1)
    # A rule's alarm counts as the weakest that there is, so any evidence outranks it.
    score[alarm] = np.fmax(score[alarm], model.alarm_score)
    p_value[alarm] = np.fmin(p_value[alarm], model.settings.pfa)

    ends = before.frames + places
    all_places = np.append(before.places, ends)
    times = frames.times if before.times is None else before.times.append(frames.times)
    judged = Judged(
        times[np.searchsorted(all_places, ends - window + 1)],
        frames.times,
        frames.moments,
        ends >= window,
        *(score, p_value, alarm, kind, members, strengths, beyond_in_window),
        *(failures, signals.missing, signals.stuck, normal, places, residuals, levels),
    )
    after = Checkpoint(
        float(frames.moments[-1]),
        int(ends[-1]) + 1,
        times[-window:],
        all_places[-window:],
        sensor_memory,
        memory,
        *deepcopy((residuals[len(new) :], beyond[len(new) :], levels[len(new) :])),
    )
    return judged, after
