"""Shows a sweep of `mcbench run`: its strengths, its false-alarm rate and the rows to draw."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from mcbench.errors import InputError, require_choice
from mcbench.reports import plots
from mcbench.reports.sweep_view import Part, Rows, SweepView, some_curves
from mcbench.results.rows import Row, by_title, by_value, grouped
from mcbench.results.selection import shown
from mcbench.studies.detection.measures import PLOTTED, STRENGTHS
from mcbench.studies.detection.reporting.sources import pick
from mcbench.studies.detection.reporting.sweep import (
    DetectionRow,
    DetectionSweep,
    pairs_of,
    without_probes,
)
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import Results

NAMES = {
    "auc": "AUC",
    "error": "error, in nodes",
    "recovered": "share recovered exactly",
    "onr": "ONR",
    "snr": "SNR",
}


class View(SweepView[DetectionSweep]):
    """Shows detection results as a report's settings ask."""

    def __init__(self, sweep: DetectionSweep, settings: ReportSettings) -> None:
        """Keep a sweep with the report's settings, which also give the figures' width."""
        super().__init__(sweep, NAMES, settings.inches)
        self.settings = settings

    @classmethod
    def chosen(
        cls, source: Results, choice: dict, axis: str | None = None, probes: bool = False
    ) -> "View":
        """Return a view of the results that a plot's keywords pick from a folder or a table.

        The keywords `db` and `theory` are no labels, and say how the results are shown. `axis` is
        "onr" or "snr" if the plot needs that one. `probes` says whether it can be drawn from the
        search of `needed` alone.
        """
        labels = dict(choice)
        settings = ReportSettings(db=labels.pop("db", False), theory=labels.pop("theory", None))
        view = cls(pick(source, labels, axis), settings)
        if not (probes or view.drawn):
            raise InputError(
                "These strengths were only tried by the search of needed=, and are no results. Use "
                "plot.needed, or run the strengths that you want with snr= or onr=."
            )
        return view

    @cached_property
    def theory(self) -> bool:
        """Return whether to draw the thesis's theory: as the report asks, or else as a run did."""
        if self.settings.theory is None:
            return any(attack.info.theory for attack in self.sweep.attacks)
        return self.settings.theory

    @cached_property
    def results(self) -> list[DetectionRow]:
        """Return the rows pooled over seeds, at the strengths that the user asked for.

        Those that only the search for a needed strength has run are left out.
        """
        return without_probes(self.sweep.pooled)

    @cached_property
    def drawn(self) -> list[DetectionRow]:
        """Return the pooled rows at the one P_fa that the figures show."""
        return without_probes(self.sweep.drawn)

    @property
    def at_pfa(self) -> str:
        """Return the words by which a figure states its false-alarm rate."""
        return f"at P_fa = {plots.rate_text(self.sweep.pfa)}"

    def name(self, key: str) -> str:
        """Return the words on an axis that shows this label or measure, with any unit."""
        if key == "pd":
            return f"P_d {self.at_pfa}"
        return f"{super().name(key)} (dB)" if self.in_db(key) else super().name(key)

    def in_db(self, key: str) -> bool:
        """Return whether a label is a strength, and the settings ask for those in decibels."""
        return self.settings.db and key in STRENGTHS

    def number(self, key: str, value: float) -> str:
        """Write a label's value for a tick or a heading, in the unit in which it is shown."""
        if self.in_db(key):
            return f"{self.scaled(key, value):z.1f}".removesuffix(".0").replace("-", "−")
        return f"{value:.4g}" if key in STRENGTHS else shown(value)

    def strength(self, value: float) -> str:
        """Write a strength with its name and unit, as in "SNR 3 dB"."""
        text = f"{NAMES[self.sweep.axis]} {self.number(self.sweep.axis, value)}"
        return f"{text} dB" if self.settings.db else text

    def by_strength(self, rows: Rows, title: str = "") -> list[Part]:
        """Split rows into a panel for each strength."""
        groups = by_value(rows, self.sweep.axis).items()
        return [(f"{title}\n{self.strength(value)}", group) for value, group in groups]

    def by_detector(self, rows: Rows, title: str = "") -> list[Part]:
        """Split rows into a panel for each detector."""
        return [(f"{title}\n{detector}", group) for detector, group in by_title(rows).items()]

    def some_strengths(self, rows: Rows, most: int) -> tuple[list[Row], str]:
        """Return the rows at so many strengths at most, and what a caption must then add.

        The strengths that the most rows have are kept, and evenly spaced ones among equals.
        """
        at_strength = by_value(rows, self.sweep.axis)
        by_count = grouped(at_strength, lambda strength: len(at_strength[strength]))
        kept: list[float] = []
        for count in sorted(by_count, reverse=True):
            kept += plots.spread(by_count[count], most - len(kept))
        note = ""
        if len(at_strength) > most:
            note = f" Only {most} of {len(at_strength)} strengths are shown."
        return [row for row in rows if row[self.sweep.axis] in kept], note


def some_detectors(parts: Sequence[Rows], x: str, y: str) -> tuple[list[Rows], str]:
    """Cut the panels of `y` against the label `x` down to the detectors that a figure can hold."""
    return some_curves(parts, lambda row: row.number(x), y)


def having(rows: Rows, measure: str) -> list[Row]:
    """Drop the rows of detectors that have no value of the measure; raise if none is left."""
    require_choice("measure", measure, PLOTTED)
    titles = {row.title for row in rows if row.has(measure)}
    if not titles:
        cause = "run more trials or raise pfa" if measure == "pd" else "no detector names nodes"
        raise InputError(f"The results have no {measure}: {cause}.")
    return [row for row in rows if row.title in titles]


def instances_of(rows: Rows) -> str:
    """Say over how many attacks the rows' results average, to end a heading with."""
    counts = [attack.info.instances for row in rows for attack, _ in pairs_of(row)]
    if max(counts) == 1:
        return "for one attack instance"
    return f"averaged over {span(counts)} attack instances"


def span(counts: Iterable[int]) -> str:
    """Write the range of some counts, as in "100 to 4,000", or their one value."""
    ordered = sorted(counts)
    return " to ".join(f"{count:,}" for count in dict.fromkeys([ordered[0], ordered[-1]]))
