"""What `mcbench.detect` returns."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.expectations import CAUGHT


@dataclass(repr=False)
class Detection:
    """Times are those of the readings or, where they have none, frame numbers from 0."""

    windows: pd.DataFrame  # start, end, p_value, alarm, suspects, event
    events: pd.DataFrame  # event, start, end, p_value, windows, suspects, offsets
    suspects: pd.DataFrame  # event, rank, node, offset, offset_sigma, peak, windows
    nodes: pd.DataFrame  # node, sigma, smallest_offset, alarms, missing, stuck, constant
    graph: Graph
    pfa: float
    false_events_per_1000_frames: float
    false_events_per_day: float | None  # None without dates or times of day
    smallest_offset: dict[int, float]  # in σ, for an attack on so many nodes
    notes: list[str]  # what was left out, filled in or assumed
    page: Path | None = None

    def __repr__(self) -> str:
        return "\n".join(self.summary)

    def strongest_events(self, count: int) -> pd.DataFrame:
        """Those with the smallest p-values, and of equal ones the longest, in order of time."""
        ranked = self.events.sort_values(["p_value", "windows"], ascending=[True, False])
        return ranked.head(count).sort_index()

    @property
    def summary(self) -> list[str]:
        judged, events = self.windows.p_value.count(), len(self.events)
        expected = self.false_events_per_1000_frames * judged / 1000
        rate = f"{_rounded(self.false_events_per_1000_frames)} in 1,000 frames"
        if self.false_events_per_day is not None:
            rate = f"{_rounded(self.false_events_per_day)} a day"
        offsets = ", ".join(
            (f"{_rounded(offset)}σ" if offset == offset else "none")
            + f" on {size} node{'s' * (size > 1)}"
            for size, offset in self.smallest_offset.items()
        )
        return [
            f"{events or 'No'} event{'s' * (events != 1)}: {self.windows.alarm.sum():,} of "
            f"{judged:,} windows raise an alarm at P_fa {self.pfa:g}.",
            f"False events to expect: {rate}, or {_rounded(expected)} in these readings.",
            f"Smallest offset caught in {CAUGHT:.0%} of windows: {offsets}.",
        ]


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"
