"""Provides the figures of a detection study: the sections of its page, and its `plot.curve`."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes

from mcbench.errors import InputError
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.panels import MAX_PANELS
from mcbench.reports.plots import spread
from mcbench.reports.sweep_view import MAX_CURVES, Part, Rows
from mcbench.results.rows import grouped, values_of
from mcbench.results.selection import UNSET
from mcbench.results.store import Store
from mcbench.studies.detection.evaluation import pairs
from mcbench.studies.detection.measures import STRENGTHS
from mcbench.studies.detection.reporting import (
    comparison,
    curves,
    details,
    needed,
    summary,
    tables,
    throughput,
)
from mcbench.studies.detection.reporting.sources import of_series
from mcbench.studies.detection.reporting.view import (
    NAMES,
    View,
    having,
    instances_of,
    some_detectors,
)
from mcbench.studies.detection.series import Series
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import Results

# What is drawn of a large sweep. The tables hold all of it.
MAX_SETTINGS = 3  # that measures are drawn against
MAX_DETAILED = 6  # scenarios with figures of their own; of a sweep with more, half as many


def sections(series: Sequence[Series], store: Store, settings: ReportSettings) -> list[Section]:
    """Return the sections of the page on some series of `mcbench run`."""
    if not any(pairs(series)):
        return [Section("Detection", "No detector has trials of both the null and an attack yet.")]
    return _Report(View(of_series(series, store, settings.pfas), settings)).sections()


def curve(
    axis: Axes, source: Results, x: str | None, y: str | None, choice: dict[str, Any]
) -> None:
    """Draw the chosen results for `plot.curve`, by default P_d against the runs' strength."""
    view = View.chosen(source, choice, x if x in STRENGTHS else None)
    sweep = view.sweep
    x, y = sweep.label_meant(x or sweep.axis), y or "pd"
    rows = sweep.swept_over(x, view.drawn)
    sweep.require_one(rows, {sweep.axis} - {x})
    curves.curve(axis, view, having(rows, y), x, y)


class _Report:
    """Chooses what the page of one sweep shows, and makes its sections."""

    def __init__(self, view: View) -> None:
        """Choose the scenarios to show in detail, the swept settings and the main measure."""
        self.view, self.sweep = view, view.sweep
        sweep = view.sweep
        self.strength = NAMES[sweep.axis]
        self.scenarios: list[Rows] = [*grouped(view.drawn, lambda row: row.scenario).values()]
        self.detailed = self.scenarios
        if len(self.scenarios) > MAX_DETAILED:
            self.detailed = spread(self.scenarios, MAX_DETAILED // 2)
        keys = [*sweep.params, *sweep.varying]
        self.swept = [key for key in keys if sweep.differing_in(key, sweep.drawn)]
        self.measure, self.measured = "pd", f"P_d at P_fa = {sweep.pfa:g}"
        if not any(row.has("pd") for row in sweep.drawn):
            self.measure, self.measured = "auc", "AUC"

    def sections(self) -> list[Section]:
        """Return all sections, in the order of the page."""
        view = self.view
        text = "\n\n".join([*summary.paragraphs(self.sweep), *self._left_out()])
        sections = [
            Section("Detection", text, [tables.settings(view)]),
            *self._by_strength(),
            *self._comparison(),
            Section(f"The {self.strength} needed", "", [*self._needed()]),
            *(section for key in self.swept[:MAX_SETTINGS] for section in self._against(key)),
            *self._thesis_thresholds(),
            *(details.section(view, rows) for rows in self.detailed),
            throughput.section(view),
        ]
        if view.results:
            sections.append(Section("All results", "", [*tables.results(view)]))
        return sections

    def _left_out(self) -> Iterator[str]:
        """Say what the page leaves out of a large sweep, and how to draw that."""
        left_out = [f"curves against {key}" for key in self.swept[MAX_SETTINGS:]]
        if rest := len(self.scenarios) - len(self.detailed):
            left_out.append(f"the ROC, statistic and named nodes of {rest:,} scenarios")
        if left_out:
            yield f"Not drawn: {'; '.join(left_out)}."
        if len(self.scenarios) > 1 or len(self.sweep.titles) > MAX_CURVES or left_out:
            yield (
                "A caption says so where panels or detectors are left out; the tables hold all "
                "results. To draw one part of the sweep, name its settings: mcbench report OUT "
                "KEY=VALUE."
            )

    def _by_strength(self) -> Iterator[Section]:
        """Yield the section of curves and tables against the strength, if a run gave strengths."""
        view, sweep = self.view, self.sweep
        if not self.scenarios:
            return
        parts, note = some_detectors(self.scenarios, sweep.axis, self.measure)
        line = [(sweep.describe(rows[0]), rows) for rows in parts]
        items: list[Figure | Table] = [*self._curves(sweep.axis, [line], note)]
        items += [*tables.by_strength(view, self.measure), *tables.by_strength(view, "error")]
        yield Section(f"By {self.strength}, {instances_of(sweep.unpooled)}", "", items)

    def _comparison(self) -> Iterator[Section]:
        """Yield the table of every other detector against the baseline, if there is another."""
        sweep = self.sweep
        baselines = [comparison.usual_baseline(sweep)]
        if self.view.settings.baseline is not None:
            baselines = comparison.titles_meant(sweep, self.view.settings.baseline)
        if len(baselines) > 1:
            raise InputError(f"baseline must be one detector; choose from: {', '.join(baselines)}.")
        asked = {(row.scenario, row[sweep.axis], row.title) for row in self.view.results}
        rows = [
            row
            for row in sweep.pool(comparison.compared(sweep, sweep.titles, baselines))
            if {(row.scenario, row[sweep.axis], side) for side in (row.title, *baselines)} <= asked
        ]
        if rows:
            yield Section(f"Against {baselines[0]}", "", [tables.comparison(self.view, rows)])

    def _needed(self) -> Iterator[Figure | Table]:
        """Yield figures and a table of the strength at which each detector reaches a target P_d.

        The figures draw it against the graph's size and the detectors' parameters, where those are
        swept.
        """
        sweep = self.sweep
        searched = (attack.info.needed for attack in sweep.attacks if attack.info.needed)
        target = max(searched, default=needed.DEFAULT_PD)
        if self.view.settings.pd:
            target = needed.checked_target(self.view.settings.pd, sweep)
        every_row = needed.pooled_needed(sweep, target)
        rows = [row for row in every_row if row["pfa"] == sweep.pfa]
        drawn_keys = ["nodes"]
        if any(row.has(sweep.axis) for row in rows):
            drawn_keys += sweep.params
        for key in self.swept[:MAX_SETTINGS] if self.measure == "pd" else ():
            if key in drawn_keys and (groups := sweep.differing_in(key, rows)):
                parts, note = some_detectors(groups, key, sweep.axis)
                caption = (
                    f"The {self.strength} that each detector needs at P_fa = {sweep.pfa:g}, "
                    f"against {key}.{note}"
                )
                line = [(self._title(part, key), part) for part in parts]
                yield self.view.figure(f"needed-by-{key}", caption, [line], curves.needed, x=key)
        yield tables.needed(self.view, every_row)

    def _curves(self, x: str, lines: list[list[Part]], note: str = "") -> Iterator[Figure]:
        """Yield the figures of P_d, or else the AUC, and of the naming error against `x`.

        `lines` holds each line of panels, and `note` ends the captions.
        """
        for y, name in (self.measure, self.measured), ("error", "The error"):
            if any(row.has(y) for line in lines for _, rows in line for row in rows):
                caption = f"{name} against {NAMES.get(x, x)}.{note}"
                yield self.view.figure(f"{y}-by-{x}", caption, lines, curves.curve, x=x, y=y)

    def _title(self, rows: Rows, key: str) -> str:
        """Return the title of a panel whose rows differ in `key`, and perhaps in their graphs."""
        has_files = len(values_of(rows, "graph")) > 1
        return self.sweep.describe(rows[0], [key, "graph"] if has_files else [key])

    def _against(self, key: str) -> Iterator[Section]:
        """Yield the section of curves and heat maps against one swept setting or parameter."""
        view, text, note = self.view, "", ""
        if not (groups := self.sweep.differing_in(key, view.drawn)):
            return
        parts, undrawn = some_detectors(groups, key, self.measure)
        by_strength, by_detector = [], []
        for rows in parts:
            if len(values_of(rows, "graph")) > 1:
                text = "Each graph file has a marker at its size; no line joins them."
            if UNSET in values_of(rows, key):
                text = f"A detector that has no {key} is a flat, dashed line."
            title = self._title(rows, key)
            shown, cut = view.some_strengths(rows, MAX_PANELS)
            line, note = view.by_strength(shown, title), cut or note
            with_curves = [part for part in line if len({*values_of(part[1], key)} - {UNSET}) > 1]
            by_strength.append(with_curves or line)
            by_detector.append(view.by_detector([r for r in shown if r[key] != UNSET], title))
        note += undrawn
        heat_map = view.figure(
            f"{self.measure}-by-{key}-and-{self.sweep.axis}",
            f"{self.measured} over {key} and {self.strength}.{note}",
            by_detector,
            curves.heat_map,
            colour_bar=view.name(self.measure),
            x=key,
            y=self.measure,
        )
        heading = f"By {key}, {instances_of([row for rows in parts for row in rows])}"
        yield Section(heading, text, [*self._curves(key, by_strength, note), heat_map])

    def _thesis_thresholds(self) -> Iterator[Section]:
        """Yield the false-alarm rates of the thesis's thresholds, where its theory is asked for."""
        rows = curves.with_theory(self.view.drawn)
        if not (self.view.theory and rows):
            return
        text = (
            "The thesis sets a threshold as if the named set were known in advance, and ignores "
            "the search over sets. Its theoretical ROC, dashed in the ROC figures, rests on that "
            "threshold. No measured P_d on this page does."
        )
        if max(len(row.seeds) for row in rows) > (most := curves.MAX_THEORY_SEEDS):
            text += f" The thesis's curves are drawn from the first {most} seeds."
        caption = "The false-alarm rate that the thesis's thresholds give on the simulated null."
        scenarios = grouped(rows, lambda row: row.scenario).values()
        line = [(self.sweep.describe(scenario[0]), scenario) for scenario in scenarios]
        figure = self.view.figure("false-alarms", caption, [line], curves.false_alarms)
        yield Section("The thesis's thresholds", text, [figure])
