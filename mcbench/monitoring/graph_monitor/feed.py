"""Take rows in any order and any number of times, and judge each once or say why not.

A feed keeps its latest rows, and checkpoints among them. A late row takes it back to the checkpoint
before that row, from where the frames are judged again.
"""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mcbench.errors import InputError, listed
from mcbench.files.notes import warn
from mcbench.files.tables.order import as_seconds
from mcbench.monitoring.graph_monitor.findings import Findings
from mcbench.monitoring.graph_monitor.grid import DAY, Rows, TimeGrid, in_seconds, spans, time_kind
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.recordings import TELLING_ROWS, Recording, require_same_step
from mcbench.monitoring.graph_monitor.series import blocks
from mcbench.monitoring.graph_monitor.stream import Checkpoint, judge
from mcbench.monitoring.graph_monitor.tracking import Event, Tracker

log = logging.getLogger(__name__)

KEPT_READINGS = 2**18  # a late row is judged if no more have come since
KEPT_ROWS = (256, 10_000)  # the least and the most rows that this comes to
KNOWN_ROWS = 2**16  # whose digests are kept
FAR_AHEAD = 1000  # steps, and at least a day

Chosen = Bool[np.ndarray, " rows"]


@dataclass
class Feed:
    """A feed is all that a monitor remembers of its readings.

    Its methods replace its fields and change none in place, so a shallow copy is a snapshot.
    """

    checkpoints: list[Checkpoint]  # the oldest first; the last follows all frames judged
    grid: TimeGrid | None = None  # None until enough rows have shown it
    time_kind: str | None = None  # None before the first row
    count: int = 0  # of the rows taken
    rows: Rows | None = None  # those after the oldest checkpoint
    waiting: Chosen = field(default_factory=lambda: np.empty(0, bool))  # which are not judged yet
    digests: Int[np.ndarray, " known"] = field(default_factory=lambda: np.empty(0, np.int64))
    stamps: Float[np.ndarray, " known"] = field(default_factory=lambda: np.empty(0))  # their times
    forgotten: float = -np.inf  # the latest time of a row whose digest was dropped
    alarms: Float[np.ndarray, " moments"] = field(default_factory=lambda: np.empty(0))
    events: list[Event] = field(default_factory=list)

    def take(self, model: MonitorModel, recording: Recording, last: bool = False) -> Findings:
        """Judge the new rows, and those that waited for them.

        If the call is the `last`, no row waits for the rest of its frame, and none is remembered.
        """
        findings = Findings(model)
        if len(recording.values):
            self._require_like_times(model, recording)
            new = self._new_rows(recording, last)
            if len(new):
                self._place_and_judge(model, new, recording, findings, last)
        if self.rows is not None:
            findings.waiting = int(self.waiting.sum())
            findings.times = self.rows.times[:0]
        if self.grid is not None and self.grid.in_seconds:
            findings.step = self.grid.step
        return findings

    def _require_like_times(self, model: MonitorModel, recording: Recording) -> None:
        """Refuse rows whose times are of another kind than the earlier ones or the cycles need."""
        kind = time_kind(recording.times)
        if self.time_kind not in (None, kind):
            raise InputError(
                f"There are {kind} in {recording.label}, but the monitor's earlier rows had "
                f"{self.time_kind}. Give all rows their times alike."
            )
        if model.behaviour.needs_dates and kind != model.layout.time_kind:
            raise InputError(
                f"The monitor follows a daily or weekly cycle in {model.layout.time_kind}, but "
                f"these rows have {kind}. Give them dates like the history's."
            )
        self.time_kind = kind

    def _new_rows(self, recording: Recording, last: bool) -> Rows:
        """Return the recording's rows that were not given before, and remember their digests.

        If this call is the feed's first and also its `last`, all rows are new, and none is
        remembered.
        """
        values, times = recording.values, recording.times
        row = np.arange(len(values))
        is_new = np.ones(len(values), bool)
        if len(self.digests) or not last:
            digests = row_digests(values, times)
            stamps = np.zeros(len(values)) if times is None else as_seconds(times)
            if times is None:
                is_new = row >= _repeated_end(digests, self.digests)
            elif isinstance(times, pd.DatetimeIndex):
                is_new = ~np.isin(digests, self.digests) & (stamps > self.forgotten)
            else:  # such times may start again, so only a row's place in its file tells its age
                is_new = ~np.isin(digests, self.digests)
                if np.isfinite(self.forgotten) and not is_new.all():
                    is_new[: is_new.argmin()] = False
            self._remember(digests[is_new], stamps[is_new])
        if not is_new.all():
            log.info("Rows that were given before, and skipped: %d.", (~is_new).sum())
        if times is None:
            times = pd.RangeIndex(len(values)) + self.count - (~is_new).sum()
        return Rows(values, times, np.full(len(values), np.nan))[is_new]

    def _remember(self, digests: np.ndarray, stamps: np.ndarray) -> None:
        """Add rows' digests and times to the known ones, and forget all but `KNOWN_ROWS`."""
        digests, stamps = np.append(self.digests, digests), np.append(self.stamps, stamps)
        self.digests, self.stamps = digests[-KNOWN_ROWS:], stamps[-KNOWN_ROWS:]
        dropped = stamps[:-KNOWN_ROWS]
        if len(dropped):  # a stray date among them must not make later rows look old
            dropped = dropped[dropped <= np.median(self.stamps)]
            self.forgotten = float(dropped.max(initial=self.forgotten))

    def _place_and_judge(
        self, model: MonitorModel, new: Rows, recording: Recording, findings: Findings, last: bool
    ) -> None:
        """Put new rows on the grid, set aside those that cannot be judged, and judge the rest.

        The verdicts go into `findings`. Unless this is the `last` call, the rows of an unfinished
        frame wait, and recent rows are kept in case a late one comes.
        """
        grid, settled = self._grid_for(model, new, recording, last), self.checkpoints[0].moment
        new = replace(new, moments=grid.moments(new, self.rows, settled))
        if self.grid is None and isinstance(new.times, pd.DatetimeIndex):
            new = replace(new, moments=as_seconds(new.times))  # a step in doubt merges no rows
        self.count, findings.rows = self.count + len(new), len(new)
        too_late = new.moments <= settled
        _set_aside("too_late", "they are older than the rows kept", new, too_late, findings)
        if not len(new := new[~too_late]):
            return
        rows = new if self.rows is None else self.rows.followed_by(new)
        waiting = np.append(self.waiting, np.ones(len(new), bool))
        due = ~_far_ahead(rows, settled, grid, model.settings.window)
        _set_aside("far_ahead", "their time is far ahead", new, ~due[-len(new) :], findings)
        newest = rows.moments == rows.moments[due].max(initial=-np.inf)
        if not last and newest.sum() < grid.rows and waiting[newest].all():
            due &= ~newest  # the rest of this frame's rows are still to come
        if (fresh := due & waiting).any():
            self._judge(model, grid, rows[due], np.unique(rows.moments[fresh]), findings, last)
        kept = rows.moments > self.checkpoints[0].moment
        if not last:  # the caller may reuse its array
            self.rows = replace(rows[kept], values=rows.values[kept])
            self.waiting = (waiting & ~due)[kept]
        self.alarms = self.alarms[self.alarms > self.checkpoints[0].moment]

    def _grid_for(
        self, model: MonitorModel, new: Rows, recording: Recording, last: bool
    ) -> TimeGrid:
        """Return the history's grid if these times fit it, or else the one that the rows show.

        The grid is kept for later calls once enough rows have shown it, or if this call is the
        `last`.
        """
        settings = model.settings
        if recording.times is None:
            self.grid = TimeGrid()
        elif model.grid is not None and model.grid.in_seconds == in_seconds(new.times):
            self.grid = self.grid or model.grid.in_phase_with(new.times)
            require_same_step(recording, model.grid, model.layout.label, settings)
        if self.grid is not None:
            return self.grid
        rows = new if self.rows is None else self.rows.followed_by(new)
        grid = TimeGrid.learn(rows.values, rows.times, settings.grid_step)
        if last or settings.step or len(rows) > TELLING_ROWS * grid.rows:
            self.grid = grid
        return grid

    def _judge(
        self,
        model: MonitorModel,
        grid: TimeGrid,
        rows: Rows,
        fresh: np.ndarray,
        findings: Findings,
        last: bool,
    ) -> None:
        """Judge the rows again from the last checkpoint before the moments `fresh`, of new rows.

        Add to `findings` each window with a fresh frame, and each other one whose alarm has come or
        gone. Update the feed's checkpoints, alarms and events.
        """
        checkpoints = [point for point in self.checkpoints if point.moment < fresh[0]]
        start, window = checkpoints[-1].moment, model.settings.window
        frames = grid.timeline(rows[rows.moments > start], start, model.settings.hold)
        is_fresh = np.isin(frames.moments, fresh)
        latest_fresh = np.maximum.accumulate(np.where(is_fresh, frames.places, -window - 1))
        has_fresh = frames.places - latest_fresh <= window
        findings.frames = frames
        findings.jumps = int((frames.breaks & is_fresh & np.isfinite(frames.elapsed)).sum())

        tracker, alarms = (
            Tracker(model, self.events, grid.step),
            [self.alarms[self.alarms <= start]],
        )
        kept_rows = max(np.clip(KEPT_READINGS // rows.values.shape[1], *KEPT_ROWS), 16 * grid.rows)
        moments = np.sort(rows.moments)
        for block in blocks(frames.values):
            judged, checkpoint = judge(model, checkpoints[-1], frames[block])
            flipped = judged.alarm != np.isin(judged.moment, self.alarms)
            findings.add(judged, (has_fresh[block] | flipped) & judged.complete, tracker)
            findings.count_gaps(judged, is_fresh[block])
            alarms.append(judged.moment[judged.alarm])
            checkpoints = _thinned([*checkpoints, checkpoint], moments, 0 if last else kept_rows)
        self.checkpoints, self.alarms = checkpoints, np.concatenate(alarms)
        self.events = list(tracker.events.values())
        if baseline := checkpoints[-1].behaviour.baseline:
            findings.shifts = baseline.shift


def _thinned(checkpoints: list[Checkpoint], moments: np.ndarray, kept: int) -> list[Checkpoint]:
    """Return only the checkpoints that are still needed to judge late rows again.

    Those are the last checkpoint, one with `kept` rows after it, and a few between them. `moments`
    holds the rows' moments, in order.
    """
    places = np.searchsorted(moments, [point.moment for point in checkpoints], side="right")
    oldest = max(int((places <= len(moments) - kept).sum()) - 1, 0)
    if len(checkpoints) - oldest > 2 and places[-2] - places[-3] < kept / 4:
        del checkpoints[-2]
    return checkpoints[oldest:]


def _far_ahead(rows: Rows, settled: float, grid: TimeGrid, window: int) -> Chosen:
    """Flag the last rows if their dates seem wrong, because they jump far ahead.

    They count as wrong if they are too few to fill a window, or lie in the future. `settled` is the
    moment before the first row.
    """
    end = np.inf
    if isinstance(rows.times, pd.DatetimeIndex):
        moments = np.unique(rows.moments)
        steps = np.diff(moments, prepend=settled)
        far = np.isfinite(steps) & (steps > max(FAR_AHEAD * grid.step, DAY))
        for jump in moments[far][::-1]:
            if ((moments >= jump) & (moments < end)).sum() > window and jump < time.time() + DAY:
                break
            end = jump
    return rows.moments >= end


def _set_aside(reason: str, because: str, rows: Rows, chosen: Chosen, findings: Findings) -> None:
    """Count the chosen rows in `findings` as unjudged for a `reason`, and warn with their times."""
    if count := int(chosen.sum()):
        findings.unjudged[reason] = count
        warn("Rows not judged, as %s (%d): %s.", because, count, listed(spans(rows.times, chosen)))


def row_digests(values: np.ndarray, times: pd.Index | None) -> Int[np.ndarray, " rows"]:
    """Return a number for each row, which tells it from other rows."""
    stamps = np.zeros(len(values))
    if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        stamps = times.as_unit("us").asi8
    elif times is not None:
        stamps = np.asarray(times)
    # Single precision, as the same reading may be parsed or stored with other last digits.
    rows = np.nan_to_num(values.clip(-1e38, 1e38).astype(np.float32), nan=1e38, copy=False)
    hashes = (
        blake2b(stamp.tobytes() + row.tobytes(), digest_size=8).digest()
        for stamp, row in zip(stamps.astype(float), rows, strict=True)
    )
    return np.frombuffer(b"".join(hashes), np.int64)


def _repeated_end(given: np.ndarray, known: np.ndarray) -> int:
    """Return how many of the first given rows were seen before, for rows without times.

    They were if they end in the same rows as the known ones do. A match proves nothing where rows
    repeat anyway, as those of switches or a frozen feed do.
    """
    known = known[-KEPT_ROWS[0] :]
    if len(np.unique(known)) <= len(known) / 2:
        return 0
    for stop in np.flatnonzero(given == known[-1])[::-1] + 1:
        repeated = known[-min(stop, len(known)) :]
        varied = (repeated != repeated[-1]).any()
        if varied and np.array_equal(given[stop - len(repeated) : stop], repeated):
            return int(stop)
    return 0
