"""What `mcbench.detect` returns."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcbench.errors import counted
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.clock import DAY
from mcbench.monitoring.graph_monitor.events import event_tables, window_table
from mcbench.monitoring.graph_monitor.model import Model
from mcbench.monitoring.graph_monitor.notes import note
from mcbench.monitoring.graph_monitor.promises import CAUGHT
from mcbench.monitoring.graph_monitor.recordings import Recording
from mcbench.monitoring.graph_monitor.stream import Findings
from mcbench.monitoring.graph_monitor.views import MEDIAN_OF_NORMAL

log = logging.getLogger(__name__)


class Promised(NamedTuple):
    """What to expect of a monitor, as its user is told."""

    false_alarm_rate: float
    false_events_per_1000_frames: float
    false_events_per_day: float | None  # None without dates or times of day
    smallest_offset: dict[int, float]  # in σ, for an error in the readings of so many nodes
    basis: str  # the windows in which the false alarms were counted

    @property
    def summary(self) -> list[str]:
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
        offsets = {str(size): _plain(offset) for size, offset in self.smallest_offset.items()}
        promises = {name: value for name, value in self._asdict().items() if name != "basis"}
        return promises | {"smallest_offset": offsets}


def promised(model: Model, seconds: float | None = None) -> Promised:
    """`seconds` is the step between frames, for a model that does not know it."""
    promises, seconds = model.promises, model.clock.seconds or seconds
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
    """Times are those of the readings or, where they have none, frame numbers from 0."""

    windows: pd.DataFrame  # start, end, p_value, alarm, suspects, event, score, kind
    events: pd.DataFrame  # event, start, end, p_value, windows, suspects, offsets, score, kind
    suspects: pd.DataFrame  # event, rank, node, offset, offset_sigma, peak, windows
    nodes: pd.DataFrame  # node, sigma, smallest_offset, alarms, missing, stuck, constant
    graph: Graph
    pfa: float
    promised: Promised
    rows: int  # that were new
    notes: list[str] = field(default_factory=list)  # what was left out, filled in or assumed
    page: Path | None = None

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    @property
    def false_alarm_rate(self) -> float:
        return self.promised.false_alarm_rate

    @property
    def false_events_per_1000_frames(self) -> float:
        return self.promised.false_events_per_1000_frames

    @property
    def false_events_per_day(self) -> float | None:
        return self.promised.false_events_per_day

    @property
    def smallest_offset(self) -> dict[int, float]:
        return self.promised.smallest_offset

    def strongest_events(self, count: int) -> pd.DataFrame:
        """Those with the smallest p-values, and of equal ones the longest, in order of time."""
        ranked = self.events.sort_values(["p_value", "windows"], ascending=[True, False])
        return ranked.head(count).sort_index()

    @property
    def summary(self) -> list[str]:
        judged, alarms = self.windows.p_value.count(), self.windows.alarm.sum()
        if not judged:
            return [f"No window is complete after {counted(self.rows, 'new row')}."]
        events = counted(len(self.events), "event") if len(self.events) else "No events"
        expected = _rounded(self.false_events_per_1000_frames * judged / 1000)
        return [
            f"{events}: {alarms:,} of {judged:,} windows raise an alarm at P_fa {self.pfa:g}. "
            f"False events to expect among them: {expected}.",
            *self.promised.summary,
        ]

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        events = self.events.to_dict("records")
        return {
            "alarm": bool(self.windows.alarm.any()),
            "rows": self.rows,
            "windows": int(self.windows.p_value.count()),
            "alarms": int(self.windows.alarm.sum()),
            "p_value": _plain(self.windows.p_value.min()),
            "score": _plain(self.windows.score.max()),
            "events": [{name: _plain(value) for name, value in one.items()} for one in events],
            "pfa": self.pfa,
            **self.promised.as_json(),
            "notes": self.notes,
            "page": _plain(self.page),
        }


def describe(model: Model, findings: Findings, recording: Recording) -> Detection:
    events, suspects, alarms = event_tables(model, findings)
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
    _note_limits(model, findings, recording, nodes)
    return Detection(
        window_table(model, findings),
        events,
        suspects,
        nodes,
        model.network.graph,
        model.settings.pfa,
        promised(model, recording.clock.seconds),
        len(recording.values),
    )


def _note_limits(
    model: Model, findings: Findings, recording: Recording, nodes: pd.DataFrame
) -> None:
    """Say what limits the answer."""
    for column, what in (("missing", "Gaps"), ("stuck", "Stuck")):
        some = nodes[nodes[column] > 0].sort_values(column, ascending=False, kind="stable")
        counted = (f"{n} ({count:,})" for n, count in zip(some.node, some[column], strict=True))
        note(f"{what}, and left out of the score (frames)", counted)
    if findings.jumps:
        often = findings.jumps > max(len(recording.values) / 20, 1)
        hint = " To take the rows as evenly spaced, add --time none." if often else ""
        log.warning(
            "Jumps in time, after which prediction starts anew: %d.%s", findings.jumps, hint
        )
    if unjudged := np.isnan(findings.p_value).sum():
        log.warning("Windows with no p-value, for lack of readings: %d.", unjudged)
    sigma, typical = model.settings.sigma, findings.typical_z / MEDIAN_OF_NORMAL
    if sigma and abs(np.log(typical + 1e-30)) > 0.1 + 4 / np.sqrt(max(recording.values.size, 1)):
        log.warning(
            "The residuals' deviation is about %.3g, not sigma = %g, so the false-alarm rate will "
            "not hold. Check Φ and sigma, or give a history.",
            typical * sigma,
            sigma,
        )


def _plain(value: Any) -> Any:
    """As JSON has it: times in ISO 8601, and null for NaN."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return value.isoformat()
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _in_sigmas(offset: float) -> str:
    return f"{_rounded(offset)}σ" if np.isfinite(offset) else "none"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
