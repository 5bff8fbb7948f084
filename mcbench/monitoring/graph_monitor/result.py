"""Describe what `mcbench.detect` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import counted
from mcbench.files.notes import note, warn
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.findings import Findings
from mcbench.monitoring.graph_monitor.grid import DAY
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.promises import CAUGHT
from mcbench.monitoring.graph_monitor.views import MEDIAN_OF_NORMAL

_REASONS = {
    "too_late": "that came too late, being older than the rows kept",
    "far_ahead": "with a time far ahead of the others",
}


class Promised(NamedTuple):
    """This is what to expect of a monitor, as its user is told."""

    false_alarm_rate: float
    false_events_per_1000_frames: float
    false_events_per_day: float | None  # None without dates or times of day
    smallest_offset: dict[int, float]  # in σ, for an error in the readings of so many nodes
    basis: str  # the windows in which the false alarms were counted

    @property
    def summary(self) -> list[str]:
        """Return two sentences on the false alarms and the sensitivity to expect."""
        rate = f"{_rounded(self.false_events_per_1000_frames)} false events in 1,000 frames"
        if self.false_events_per_day is not None:
            rate = f"{_rounded(self.false_events_per_day)} false events a day"
        offsets = ", ".join(
            f"{_in_sigmas(offset)} on {counted(size, 'node')}"
            for size, offset in self.smallest_offset.items()
        )
        return [
            f"False alarms in {self.basis}: {_rounded(100 * self.false_alarm_rate)}%, or {rate}.",
            f"Smallest steady error in a reading that is caught in {CAUGHT:.0%} of windows: "
            f"{offsets}.",
        ]

    def as_json(self) -> dict[str, Any]:
        """Return the false alarms and the sensitivity to expect, as `--json` prints them."""
        offsets = {str(size): _plain(offset) for size, offset in self.smallest_offset.items()}
        promises = {name: value for name, value in self._asdict().items() if name != "basis"}
        return promises | {"smallest_offset": offsets}


def promised(model: MonitorModel, seconds: float | None = None) -> Promised:
    """Return the false alarms and the sensitivity to expect of a fitted model.

    `seconds` is the step, for a model that does not know it.
    """
    promises = model.promises
    if model.grid and model.grid.in_seconds:
        seconds = model.grid.step
    source = "simulated windows" if model.settings.sigma else "held-out windows of the history"
    return Promised(
        promises.false_alarm_rate,
        1000 * promises.false_events_per_window,
        promises.false_events_per_window * DAY / seconds if seconds else None,
        dict(promises.offsets),
        f"{promises.clean_windows:,} {source}",
    )


@dataclass(repr=False)
class Detection:
    """A detection holds the tables and the notes of one call.

    Times are those of the readings or, where they have none, frame numbers from 0.
    """

    windows: pd.DataFrame  # start, end, p_value, alarm, suspects, event, score, kind
    events: pd.DataFrame  # event, start, end, p_value, windows, suspects, offsets, score, kind
    suspects: pd.DataFrame  # event, rank, node, offset, offset_sigma, peak, windows, level
    nodes: pd.DataFrame  # node, sigma, smallest_offset, alarms, missing, stuck, constant
    readings: pd.DataFrame  # the frames that were judged, with a column for each sensor
    graph: Graph
    pfa: float
    promised: Promised
    rows: int  # that were new
    unjudged: dict[str, int]  # of those, by reason
    waiting: int  # rows that are kept until later ones complete their frame or bear out their time
    notes: list[str] = field(default_factory=list)  # what was left out, filled in or assumed
    page: Path | None = None

    def __repr__(self) -> str:
        """Return the summary, with a line for each sentence."""
        return "\n".join(self.summary)

    @property
    def false_alarm_rate(self) -> float:
        """Return the share of held-out or simulated clean windows that raised an alarm."""
        return self.promised.false_alarm_rate

    @property
    def false_events_per_1000_frames(self) -> float:
        """Return the false events to expect in 1,000 frames."""
        return self.promised.false_events_per_1000_frames

    @property
    def false_events_per_day(self) -> float | None:
        """Return the false events to expect in a day, or None if the step is not in seconds."""
        return self.promised.false_events_per_day

    @property
    def smallest_offset(self) -> dict[int, float]:
        """Return the smallest steady error that is caught, in σ, by the number of nodes with it."""
        return self.promised.smallest_offset

    def strongest_events(self, count: int) -> pd.DataFrame:
        """Return the `count` events with the smallest p-values, in the order of their numbers.

        Of events with equal p-values, the longest are taken.
        """
        ranked = self.events.sort_values(["p_value", "windows"], ascending=[True, False])
        return ranked.head(count).sort_index()

    @property
    def blind_spots(self) -> list[str]:
        """Return a sentence for each way in which the call could not judge what it should have."""
        sentences = [
            f"Not judged: {counted(count, 'row')} {_REASONS[reason]}."
            for reason, count in self.unjudged.items()
        ]
        if len(self.windows) and not self.windows.p_value.count():
            sentences.append("No window was judged, as none has a reading that can be trusted.")
        elif self.windows.empty:
            sentences.append(f"No window is complete after {counted(self.rows, 'new row')}.")
        return sentences

    @property
    def summary(self) -> list[str]:
        """Return the result in a few sentences."""
        judged, alarms = self.windows.p_value.count(), self.windows.alarm.sum()
        if not judged:
            return self.blind_spots
        events = counted(len(self.events), "event") if len(self.events) else "No events"
        expected = _rounded(self.false_events_per_1000_frames * judged / 1000)
        return [
            f"{events}: {alarms:,} of {judged:,} windows raise an alarm at P_fa {self.pfa:g}. "
            f"False events to expect among them: {expected}.",
            *self.blind_spots,
            *self.promised.summary,
        ]

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        events = self.events.to_dict("records")
        return {
            "alarm": bool(self.windows.alarm.any()),
            "rows": self.rows,
            "unjudged": sum(self.unjudged.values()),
            "waiting": self.waiting,
            "reasons": self.blind_spots,
            "windows": int(self.windows.p_value.count()),
            "alarms": int(self.windows.alarm.sum()),
            "p_value": _plain(self.windows.p_value.min()),
            "score": _plain(self.windows.score.max()),
            "events": [{name: _plain(value) for name, value in row.items()} for row in events],
            "pfa": self.pfa,
            **self.promised.as_json(),
            "notes": self.notes,
            "page": _plain(self.page),
        }


def describe(findings: Findings) -> Detection:
    """Turn one call's findings into the tables that the user gets, and log any caveats."""
    model, frames = findings.model, findings.frames
    events, suspects, alarms = findings.event_tables()
    nodes = pd.DataFrame(
        {
            "node": model.network.names.tolist(),
            "sigma": model.behaviour.predictor.deviation,
            "smallest_offset": model.promises.sensor_offsets,
            "alarms": alarms,
            "missing": findings.missing,
            "stuck": findings.stuck,
            "constant": ~np.isnan(model.sensors.constant),
        }
    )
    _note_limits(findings, nodes)
    readings = pd.DataFrame(index=findings.times, columns=nodes.node, dtype=float)
    if frames is not None:
        readings = pd.DataFrame(frames.values, frames.times, nodes.node, copy=False)
    return Detection(
        findings.windows,
        events,
        suspects,
        nodes,
        readings,
        model.network.graph,
        model.settings.pfa,
        promised(model, findings.step),
        findings.rows,
        findings.unjudged,
        findings.waiting,
    )


def _note_limits(findings: Findings, nodes: pd.DataFrame) -> None:
    """Warn of what weakens a call's result, such as gaps, stuck sensors and jumps in time."""
    for column, what in (("missing", "Gaps"), ("stuck", "Stuck")):
        affected = nodes[nodes[column] > 0].sort_values(column, ascending=False, kind="stable")
        counts = zip(affected.node, affected[column], strict=True)
        note(
            f"{what}, and left out of the score (frames)",
            (f"{node} ({count:,})" for node, count in counts),
        )
    shifts = zip(nodes.node, findings.shifts, strict=True)
    note("Judged against a new level", (f"{node} {shift:+.3g}" for node, shift in shifts if shift))
    if findings.jumps:
        often = findings.jumps > max(findings.rows / 20, 1)
        hint = " To take the rows as evenly spaced, add --time none." if often else ""
        warn("Jumps in time, after which prediction starts anew: %d.%s", findings.jumps, hint)
    if blank := findings.windows.p_value.isna().sum():
        warn("Windows with no p-value, for lack of readings: %d.", blank)
    if (sigma := findings.model.settings.sigma) and len(findings.sizes):
        typical = np.median(findings.sizes) / MEDIAN_OF_NORMAL
        if abs(np.log(typical + 1e-30)) > 0.1 + 4 / np.sqrt(len(findings.sizes)):
            warn(
                "The residuals' deviation is about %.3g, not sigma = %g, so the false-alarm rate "
                "will not hold. Check Φ and sigma, or give a history.",
                typical * sigma,
                sigma,
            )


def _plain(value: Any) -> Any:
    """Return the value as JSON has it: times in ISO 8601, and None for NaN."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return value.isoformat()
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _in_sigmas(offset: float) -> str:
    """Return an offset as a rounded multiple of σ, or "none"."""
    return f"{_rounded(offset)}σ" if np.isfinite(offset) else "none"


def _rounded(value: float) -> str:
    """Return a number with two significant digits."""
    return f"{float(f'{value:.2g}'):,g}"
