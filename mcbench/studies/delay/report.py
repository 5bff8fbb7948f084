"""Provides the figures of a delay study: the sections of its page, and its `plot.curve`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.sweep_view import Rows, SweepView
from mcbench.reports.tables import Layout, best_cells, block_starts
from mcbench.results.frames import labelled_frame
from mcbench.results.rows import grouped, values_of
from mcbench.results.series import Series
from mcbench.results.store import Store
from mcbench.studies.figures import CurveFigures
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import Study

_NAMES = {"delay": "delay, in frames", "arl": "ARL", "snr": "SNR", "error": "error, in nodes"}
_LOWEST_ARL, _POINTS_A_DECADE = 10, 4  # of the whole curve
_TEXT = (
    "The ARL is the mean number of frames to a false alarm. The delay counts the attacked frames "
    "up to and including the alarm, in the runs with no alarm before the onset. Bands, and the "
    "columns low and high, are 95% intervals that include the noise of the threshold."
)


class DelayFigures(CurveFigures):
    """Draws the delay against the ARL, the strength and whatever was swept, with its tables."""

    def __init__(self, study: Study) -> None:
        """Set up the figures to draw the delay against the ARL by default."""
        super().__init__(study, x="arl", y="delay", names=_NAMES)

    def sections(
        self, series: Sequence[Series], store: Store, settings: ReportSettings
    ) -> list[Section]:
        """Return the usual section, with the whole curve against the ARL and a table of delays."""
        (section,) = super().sections(series, store, settings)
        if not section.items:
            return [section]
        whole = self.view(
            self.study.results(list(map(_along_whole_curve, series))), settings.inches
        )
        asked = self.view(self.study.results(series), settings.inches)
        items: list[Figure | Table] = [
            *self.against(whole, whole.sweep.pool(whole.sweep.unpooled), "arl"),
            _delay_table(asked, asked.sweep.pool(asked.sweep.unpooled)),
            *(item for item in section.items if item.name != "delay-by-arl"),
        ]
        return [Section("Delay to detection", _TEXT, items)]


def _along_whole_curve(series: Series) -> Series:
    """Return a series that asks for evenly spaced ARLs, up to the highest that it asked for."""
    highest = max(series.info.arl, default=0)
    steps = np.arange(np.log10(_LOWEST_ARL), np.log10(max(highest, 1)), 1 / _POINTS_A_DECADE)
    lower = [arl for arl in (10**steps).round().tolist() if arl < highest]
    return replace(series, info=replace(series.info, arl=[*lower, highest]))


def _delay_table(view: SweepView, rows: Rows) -> Table:
    """Return the delays, with a row for each detector and a column for each strength."""
    column_of = {snr: f"snr={snr:g}" for snr in sorted(values_of(rows, "snr"))}
    rows = sorted(rows, key=lambda row: (row.scenario, row["arl"]))
    lines = grouped(rows, lambda row: ((row.scenario, row["arl"]), row.title))
    labels = [
        {key: first[key] for key in (*view.sweep.varying, "arl")} | {"detector": first.title}
        for first, *_ in lines.values()
    ]
    cells = [
        dict.fromkeys(column_of.values(), np.nan)
        | {column_of[row["snr"]]: row.value("delay") for row in line}
        for line in lines.values()
    ]
    frame, blocks = labelled_frame(labels, cells), [block for block, _ in lines]
    headings = {column: f"{snr:g}" for snr, column in column_of.items()}
    keys = (line[0].seeds[0].series[0].key for line in lines.values())
    competes = ["oracle" not in (key.name, key.code) for key in keys]
    layout = Layout(
        headings={name: _NAMES.get(name, name.capitalize()) for name in frame} | headings,
        groups=dict.fromkeys(headings, "Delay at SNR"),
        decimals=dict.fromkeys(headings, 1),
        bold=best_cells(-frame[list(headings)], 1, blocks, competes),
        rules=block_starts(blocks),
    )
    caption = "Each detector's mean delay, in frames. The best is bold, leaving aside the oracle."
    return Table("delay-table", caption, frame, layout)
