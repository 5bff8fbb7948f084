"""Chooses the thresholds at which runs are timed, from a pilot of null runs of one length.

Only the order of the statistic's values is used, so its scale plays no part.
"""

import logging
import time
from collections.abc import Iterator
from datetime import timedelta

import numpy as np
from jaxtyping import Float

from mcbench.engine.random import noise_key
from mcbench.engine.threads import check_stop, in_threads
from mcbench.errors import InputError
from mcbench.studies.delay.lanes import Lanes, Watch
from mcbench.studies.delay.runs import team_of
from mcbench.studies.running import RunningPoint

log = logging.getLogger(__name__)

HEADROOM = 1.5  # the highest threshold's ARL over the one asked for, which its interval needs
_PILOT_RUNS, _PILOT_LENGTH = 128, 2  # their length is so many times the ARL
_FEWEST_ALARMS = 8  # in the pilot, at a threshold that is used
_THRESHOLDS = 128
_STEPS_AN_E_FOLD = 50  # of a run's length; the pilot keeps one record in each, however many it has
_TIMED_SECONDS, _LONG_SECONDS = 1.0, 60.0


def pilot_thresholds(
    watch: Watch, point: RunningPoint, arl: float, trials: int
) -> tuple[list[float], list[float]]:
    """Return rising thresholds whose ARLs are about evenly spread, by their logarithm, up to `arl`.

    Also return those of them at which the ARL jumps, because several runs took that very value.
    If the pilot and the `trials` runs after it will take long, a warning soon says how long.
    """
    length = int(np.ceil(_PILOT_LENGTH * arl))
    planned = _PILOT_RUNS * length + trials * HEADROOM * arl
    records = _pilot_records(watch, point, length, planned)
    values, arls = _estimated_arls(records, length)
    if not len(arls) or arls[-1] < arl:
        reached = f"The highest ARL with alarms is about {arls[-1]:,.0f}. " if len(arls) else ""
        raise InputError(
            f"{watch.name} has no threshold with an ARL of {arl:,.0f}: its statistic stops rising, "
            f"so above some value it never alarms. {reached}Lower arl, or let the statistic grow."
        )
    wanted = np.geomspace(1, min(HEADROOM * arl, arls[-1]), _THRESHOLDS)
    thresholds = np.unique(values[np.searchsorted(arls, wanted).clip(max=len(arls) - 1)])
    taken, counts = np.unique(records[2], return_counts=True)
    return thresholds.tolist(), np.intersect1d(thresholds, taken[counts > 1]).tolist()


def _pilot_records(
    watch: Watch, point: RunningPoint, length: int, planned: float
) -> Float[np.ndarray, "3 records"]:
    """Simulate a few null runs, and return the run, frame and value of each new high in them.

    They are ordered by run, and then by frame. Each run lasts `length` frames. `planned` counts the
    frames of the whole study, for a warning if that will take long.
    """
    team = team_of(watch, point.runner, noise_key(point.seed, "delay pilot"), _PILOT_RUNS)
    size = len(team[0].runs)
    starts = iter(range(0, _PILOT_RUNS, size))
    began, frames_done, is_timed = time.perf_counter(), 0, False

    def tell_duration(frames: int) -> None:
        """Show the pilot's progress, and warn once if at this pace all runs would take long."""
        nonlocal frames_done, is_timed
        frames_done += frames
        if point.progress is not None:
            point.progress(f"{watch.name}, pilot", frames_done, _PILOT_RUNS * length)
        if not is_timed and (seconds := time.perf_counter() - began) > _TIMED_SECONDS:
            is_timed = True
            if (projected := seconds * planned / frames_done) > _LONG_SECONDS:
                duration = timedelta(seconds=round(projected))
                log.warning(f"{watch.name}: this arl and these trials take about {duration}.")

    def work(own_lanes: Iterator[Lanes]) -> list[np.ndarray]:
        """Simulate some null runs on one thread's lanes, and return their records.

        A record is the run, frame and value of a new high of the statistic. They come as a list of
        [3, records] arrays.
        """
        records = []
        for lanes in own_lanes:
            for start in starts:
                runs = start + np.arange(size)
                lanes.seat(np.arange(size), np.where(runs < _PILOT_RUNS, runs, -1))
                while lanes.done[0] < length:
                    check_stop()
                    lane, _, frame, value = lanes.step()
                    if (kept := frame <= length).any():
                        records.append(_thinned(np.array([runs[lane], frame, value])[:, kept]))
                    tell_duration(lanes.frames * int(lanes.busy.sum()))
        return records

    parts = [part for of_thread in in_threads(work, team, len(team)) for part in of_thread]
    records = np.hstack([np.empty((3, 0)), *parts])
    return _thinned(records[:, np.lexsort(records[1::-1])])


def _thinned(records: Float[np.ndarray, "3 records"]) -> Float[np.ndarray, "3 fewer"]:
    """Thin out each run's record highs, by keeping the last of those that are close in time."""
    steps = np.stack([records[0], np.floor(_STEPS_AN_E_FOLD * np.log(records[1]))])
    return records[:, np.diff(steps, append=-1).any(axis=0)]


def _estimated_arls(records: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the thresholds that enough pilot runs passed, and an estimate of each one's ARL.

    It is the frames that the runs spent at or below the threshold, over the runs that passed it.
    """
    run, frame, value = records
    is_first, is_last = np.diff(run, prepend=-1) != 0, np.diff(run, append=-1) != 0
    lasts_for = np.where(is_last, length, np.roll(frame, -1)) - frame
    order = np.argsort(value, kind="stable")
    before_any = frame[is_first].sum() + length * (_PILOT_RUNS - is_first.sum())
    frames = before_any + np.cumsum(lasts_for[order])
    alarms = is_last.sum() - np.cumsum(is_last[order])
    value = value[order]
    usable = (value != np.roll(value, -1)) & (alarms >= _FEWEST_ALARMS) & np.isfinite(value)
    return value[usable], frames[usable] / alarms[usable]
