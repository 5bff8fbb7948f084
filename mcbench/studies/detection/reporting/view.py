"""How one sweep is shown: the names of its axes, the looks of its detectors, and its sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mcbench.detectors.registry import DETECTORS
from mcbench.errors import listed
from mcbench.reports import panels, plots
from mcbench.reports.page import Figure
from mcbench.results.selection import shown
from mcbench.results.variants import variant_names
from mcbench.studies.detection.reporting.pooling import PooledResults
from mcbench.studies.detection.study import STRENGTHS
from mcbench.studies.report_settings import ReportSettings

NAMES = {
    "auc": "AUC",
    "error": "error, in nodes",
    "recovered": "share recovered exactly",
    "onr": "ONR",
    "snr": "SNR",
}

MAX_DETECTORS = 8  # in one figure of the page

Part = tuple[str, pd.DataFrame]  # a panel's title, and the pooled rows to draw in it


@dataclass
class View:
    sweep: PooledResults
    settings: ReportSettings
    _looks: dict[str, dict[str, int]] = field(default_factory=dict, init=False)

    @cached_property
    def theory(self) -> bool:
        if self.settings.theory is None:
            return any(one.info.theory for one in self.sweep.series)
        return self.settings.theory

    @cached_property
    def results(self) -> pd.DataFrame:
        """The pooled rows, without the strengths that only the search of `needed` asked for."""
        return without_probes(self.sweep.pooled)

    @cached_property
    def drawn(self) -> pd.DataFrame:
        """The results at the P_fa of the figures."""
        return without_probes(self.sweep.drawn)

    @property
    def at_pfa(self) -> str:
        """The words by which a figure states its false-alarm rate."""
        return f"at P_fa = {plots.rate_text(self.sweep.pfa)}"

    def name(self, column: str) -> str:
        """Return the label of an axis that shows this column."""
        if column == "pd":
            return f"P_d {self.at_pfa}"
        name = NAMES.get(column, column)
        return f"{name} (dB)" if self.in_db(column) else name

    def in_db(self, column: str) -> bool:
        return self.settings.db and column in STRENGTHS

    def scaled(self, column: str, values: ArrayLike) -> np.ndarray:
        """In the unit of `name`."""
        values = np.asarray(values, float)
        with np.errstate(divide="ignore"):
            return 10 * np.log10(values) if self.in_db(column) else values

    def number(self, column: str, value: float) -> str:
        if self.in_db(column):
            return f"{self.scaled(column, value):z.1f}".removesuffix(".0").replace("-", "−")
        return f"{value:.4g}" if column in STRENGTHS else shown(value)

    def strength(self, value: float) -> str:
        text = f"{NAMES[self.sweep.axis]} {self.number(self.sweep.axis, value)}"
        return f"{text} dB" if self.settings.db else text

    def look(self, axis: Axes, detector: str, along: str = "") -> dict[str, Any]:
        """Keywords of `Axes.plot`. Along one of its options, a detector is named without it."""
        along = along if along in self.sweep.options else ""
        if along not in self._looks:
            self._looks[along] = self._numbered(along)
        return plots.labelled_look(detector, self._looks[along][detector], axis)

    def by_strength(self, part: pd.DataFrame, title: str = "") -> list[Part]:
        groups = part.groupby(self.sweep.axis)
        return [(f"{title}\n{self.strength(value)}", rows) for value, rows in groups]

    def by_detector(self, part: pd.DataFrame, title: str = "") -> list[Part]:
        return [(f"{title}\n{name}", rows) for name, rows in part.groupby("detector", sort=False)]

    def figure(
        self,
        name: str,
        caption: str,
        rows: Sequence[Sequence[Part]],
        plot: Callable[..., Any],
        aspect: float = panels.Size().aspect,
        colour_bar: str = "",
        **more: Any,
    ) -> Figure:
        """Calls `plot(axis, view, part, **more)` for each panel."""
        drawn = [
            [
                panels.Panel(title, partial(plot, view=self, part=part, **more))
                for title, part in row
            ]
            for row in rows
        ]
        size = panels.Size(self.settings.inches, aspect)
        return panels.figure(name, caption, drawn, size, colour_bar)

    def _numbered(self, without: str) -> dict[str, int]:
        """The first built-in detectors own a colour each; the others take the looks left over."""
        sweep = self.sweep
        rows = sweep.rows.drop_duplicates("detector").set_index("detector").loc[sweep.detectors]
        labels = variant_names(rows.name, rows[[key for key in sweep.options if key != without]])
        found = dict(zip(labels, rows.name, strict=True))
        owned = {name: index for index, name in enumerate(list(DETECTORS)[: len(plots.COLOURS)])}
        looks = {label: owned.pop(name) for label, name in found.items() if name in owned}
        free = [index for index in range(len(found)) if index not in looks.values()]
        return looks | dict(zip((one for one in found if one not in looks), free, strict=False))


def without_probes(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows at strengths that only the search of `needed` asked for."""
    return rows[rows.probe < 1]


def some_detectors(parts: Sequence[pd.DataFrame], x: str, y: str) -> tuple[list[pd.DataFrame], str]:
    """Cut the rows of a figure of `y` against `x` down to `MAX_DETECTORS` detectors.

    Full curves go before short ones, and those before single points. Among equals, one variant of
    each detector goes before a second of any. Return the parts that still have rows, and what the
    caption must add.
    """
    rows = pd.concat([part.assign(panel=panel) for panel, part in enumerate(parts)])
    if rows.detector.nunique() <= MAX_DETECTORS:
        return list(parts), ""
    # The flat line of a detector without the parameter x has no places, and counts as short.
    rows = rows.assign(place=rows[x].where(rows[y].notna()))
    curves = rows.groupby(["detector", "panel"], sort=False).place.agg(["nunique", "count"])
    longest = curves.groupby("detector", sort=False).max()
    has_values = rows.groupby("detector")[y].count()[longest.index] > 0
    ranks = pd.DataFrame(
        {
            "empty": ~has_values,
            "single": longest["nunique"] == 1,
            "short": 2 * longest["count"] <= longest["count"].max(),
        }
    )
    names = rows.groupby("detector").name.first()[ranks.index]
    ranks["variant"] = ranks.groupby([names, "empty", "single", "short"]).cumcount()
    ranked = ranks.assign(place=range(len(ranks))).sort_values([*ranks, "place"]).index
    kept = [part[part.detector.isin(ranked[:MAX_DETECTORS])] for part in parts]
    note = f" Not drawn: {listed(list(ranked[MAX_DETECTORS:]))}."
    return [part for part in kept if part[x].notna().any()], note


def instances_of(rows: pd.DataFrame) -> str:
    """Over how many attacks the rows' results average, to end a heading with."""
    if rows.instances_drawn.max() == 1:
        return "for one attack instance"
    return f"averaged over {span(rows.instances_drawn)} attack instances"


def span(counts: pd.Series) -> str:
    return " to ".join(f"{count:,}" for count in sorted({round(counts.min()), round(counts.max())}))
