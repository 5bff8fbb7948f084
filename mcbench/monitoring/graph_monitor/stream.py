"""Judge frames as they come. The result is the same wherever the stream is cut into calls."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mcbench.errors import InputError
from mcbench.monitoring.graph_monitor.behaviour import BehaviourMemory, Residuals
from mcbench.monitoring.graph_monitor.clock import epoch_seconds, no_steps, time_kind
from mcbench.monitoring.graph_monitor.kinds import FAILURES, Kind
from mcbench.monitoring.graph_monitor.model import Model
from mcbench.monitoring.graph_monitor.scoring import is_alarm
from mcbench.monitoring.graph_monitor.sensors import SensorMemory
from mcbench.monitoring.graph_monitor.series import block_length
from mcbench.monitoring.graph_monitor.suspects import Suspects, changed_constants, find_suspects

# Each of these has events of its own, so that a stuck sensor does not swallow an attack's.
TRACKS = 1 + len(FAILURES)


@dataclass
class Progress:
    """All that the frames so far leave to the later ones."""

    frames: int
    times: pd.Index | None  # of the last window; None before the first frame, or without times
    steps: Float[np.ndarray, " recent"]
    digests: Int[np.ndarray, " remembered"]
    sensors: SensorMemory
    behaviour: BehaviourMemory
    residuals: Residuals | None  # of the frames that the next window shares with the last
    changes: Float[np.ndarray, "shared constants"]
    last_alarm: Int[np.ndarray, " tracks"]  # a frame
    last_event: Int[np.ndarray, " tracks"]

    @classmethod
    def start(cls, model: Model) -> "Progress":
        window, constants = model.settings.window, (~np.isnan(model.sensors.constant)).sum()
        return cls(
            frames=0,
            times=None,
            steps=no_steps(),
            digests=np.empty(0, np.int64),
            sensors=SensorMemory.empty(len(model.network.positions)),
            behaviour=model.behaviour.start(),
            residuals=None,
            changes=np.zeros((window - 1, constants)),
            last_alarm=np.full(TRACKS, -window - 1),
            last_event=np.zeros(TRACKS, int),
        )


class Findings(NamedTuple):
    """Of the windows that one call completes."""

    start: pd.Index
    end: pd.Index
    score: Float[np.ndarray, " windows"]
    p_value: Float[np.ndarray, " windows"]
    kind: Int[np.ndarray, " windows"]  # of the score's alarm
    event: Int[np.ndarray, "windows tracks"]  # 0 for no alarm
    suspects: Suspects
    failures: Int[np.ndarray, "windows sensors"]
    missing: Int[np.ndarray, " sensors"]  # counts of readings
    stuck: Int[np.ndarray, " sensors"]
    jumps: int
    typical_z: float  # the median size of the residuals


class _Block(NamedTuple):
    """A window ends at each frame, even where the stream is too young to fill it."""

    score: np.ndarray
    p_value: np.ndarray
    kind: np.ndarray
    alarm: np.ndarray  # [frames, tracks]
    failures: np.ndarray
    missing: np.ndarray  # [1, sensors]
    stuck: np.ndarray
    sizes: np.ndarray  # of a sample of the residuals


def advance(
    model: Model, progress: Progress, values: np.ndarray, times: pd.Index | None
) -> Findings:
    """Judge one frame or more, and move `progress` past them."""
    window, first, sensors = model.settings.window, progress.frames, values.shape[1]
    seconds = _seconds(model, times, len(values))
    breaks, all_times = _follow_on(model, progress, times, len(values))
    blocks, suspects, length = [], [], block_length(sensors)
    young = min(max(window - first, 0), len(values))  # frames at which no window ends yet
    for start in range(0, len(values), length):
        rows = slice(start, start + length)
        block, named = _judge_block(model, progress, values[rows], seconds[rows], breaks[rows])
        blocks.append(block)
        suspects += [part._replace(window=part.window + start - young) for part in named]
    found = _Block(*map(np.concatenate, zip(*blocks, strict=True)))
    rows_named = Suspects.joined(suspects, sensors)
    progress.frames += len(values)

    count = len(values) - young
    ends = len(all_times) - count
    return Findings(
        all_times[ends - window + 1 :][:count],
        all_times[ends:],
        found.score[young:],
        found.p_value[young:],
        found.kind[young:],
        _number_events(found.alarm[young:], first + young, window, progress),
        rows_named.only(rows_named.window >= 0),
        found.failures[young:],
        found.missing.sum(axis=0),
        found.stuck.sum(axis=0),
        int(breaks.sum()) - (first == 0),
        float(np.median(found.sizes)) if len(found.sizes) else np.nan,
    )


def nothing_found(model: Model, progress: Progress) -> Findings:
    """For a call without a new frame."""
    times = pd.RangeIndex(0) if progress.times is None else progress.times[:0]
    none, whole = np.empty(0), np.empty(0, int)
    counts = np.zeros(len(model.network.positions), int)
    event, failures = np.empty((0, TRACKS), int), np.empty((0, len(counts)), np.int8)
    suspects = Suspects(whole, whole, none, none, none)
    return Findings(
        times, times, none, none, whole, event, suspects, failures, counts, counts, 0, np.nan
    )


def _seconds(model: Model, times: pd.Index | None, frames: int) -> np.ndarray:
    if not model.behaviour.needs_dates:
        return np.zeros(frames)
    if times is None or time_kind(times) != model.layout.time_kind:
        raise InputError(
            f"The monitor follows a daily or weekly cycle in {model.layout.time_kind}, but these "
            f"rows have {time_kind(times)}. Give them dates like the history's."
        )
    return epoch_seconds(times)


def _follow_on(
    model: Model, progress: Progress, times: pd.Index | None, frames: int
) -> tuple[np.ndarray, pd.Index]:
    """Which frames have no predecessor; and their times, after those of the last window."""
    breaks, window = np.zeros(frames, bool), model.settings.window
    breaks[0] = progress.frames == 0
    if times is None:
        return breaks, pd.RangeIndex(max(progress.frames - window, 0), progress.frames + frames)
    if (earlier := progress.times) is not None:
        times = earlier.append(times)
    jumps = model.clock.jumps(times[-frames - 1 :], progress.steps)
    breaks[frames - len(jumps) :] = jumps
    progress.times = times[-window:]
    return breaks, times


def _judge_block(
    model: Model, progress: Progress, values: np.ndarray, seconds: np.ndarray, breaks: np.ndarray
) -> tuple[_Block, list[Suspects]]:
    window, behaviour, scorer = model.settings.window, model.behaviour, model.scorer
    signals = model.sensors.signals(values, breaks, progress.sensors)
    new = behaviour.residuals(
        signals.values, seconds, breaks, window, progress.behaviour, signals.rounding
    )
    shared = new.blank(window - 1) if progress.residuals is None else progress.residuals
    residuals = shared.followed_by(new)
    constants, changes = model.sensors.changes(signals.values)
    changes = np.vstack([progress.changes, changes])
    progress.residuals, progress.changes = residuals[len(new) :], changes[len(new) :]

    score, p_value, kind, _ = verdicts = scorer.verdicts(residuals, model.sets)
    suspects = [find_suspects(model, residuals, verdicts)]
    alarm = np.zeros((len(score), TRACKS), bool)
    alarm[:, 0] = is_alarm(p_value, model.settings.pfa)
    if signals.failures.any():
        alarm[:, 1:] = np.transpose([(signals.failures == one).any(axis=1) for one in FAILURES])
    by_rule = np.asarray(alarm[:, 1:].any(axis=1))
    if changes.any():
        suspects.append(changed_constants(constants, changes, window))
        changed = suspects[-1].window
        kind[changed[~alarm[changed, 0]]] = Kind.OFFSET
        alarm[changed, 0] = by_rule[changed] = True
    score[by_rule] = np.fmax(score[by_rule], np.nextafter(scorer.highest_clean_score, np.inf))
    p_value[by_rule] = scorer.smallest_p

    sizes = np.abs(new.z.ravel()[: 2**14])
    counts = signals.missing[None], signals.stuck[None], sizes[~np.isnan(sizes)]
    return _Block(score, p_value, kind, alarm, signals.failures, *counts), suspects


def _number_events(alarm: np.ndarray, first: int, window: int, progress: Progress) -> np.ndarray:
    """On each track, alarms whose frames overlap or touch are one event. Numbers start at 1."""
    if not alarm.any():
        return np.zeros(alarm.shape, int)
    frames = first + np.arange(len(alarm))[:, None]
    latest = np.vstack([progress.last_alarm, np.where(alarm, frames, progress.last_alarm)])
    latest = np.maximum.accumulate(latest, axis=0)
    begins = alarm & (frames - latest[:-1] > window)
    numbers = progress.last_event.max() + begins.cumsum().reshape(begins.shape)
    event = np.maximum.accumulate(np.where(begins, numbers, progress.last_event), axis=0)
    progress.last_alarm, progress.last_event = latest[-1], event[-1]
    return event * alarm
