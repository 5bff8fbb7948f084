"""The sections of a detection study's page."""

from collections.abc import Iterator, Sequence

import pandas as pd

from mcbench.errors import InputError
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.panels import MAX_PANELS
from mcbench.reports.plots import spread
from mcbench.results.null import SUBSET
from mcbench.results.store import Store
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import table
from mcbench.studies.detection.reporting import (
    comparison,
    curves,
    details,
    needed,
    tables,
    throughput,
)
from mcbench.studies.detection.reporting.sources import of_series
from mcbench.studies.detection.reporting.view import (
    MAX_DETECTORS,
    NAMES,
    Part,
    View,
    instances_of,
    some_detectors,
    span,
    without_probes,
)
from mcbench.studies.detection.series import Series
from mcbench.studies.report_settings import ReportSettings

# What is drawn of a large sweep. The tables hold all of it.
MAX_SETTINGS = 3  # that measures are drawn against
MAX_DETAILED = 6  # scenarios with figures of their own; of a sweep with more, half as many


def sections(series: Sequence[Series], store: Store, settings: ReportSettings) -> list[Section]:
    if not any(table.pairs(series)):
        return [Section("Detection", "No detector has trials of both the null and an attack yet.")]
    return _Report(View(of_series(series, store, settings.pfas), settings)).sections()


class _Report:
    def __init__(self, view: View) -> None:
        self.view = view
        self.sweep = sweep = view.sweep
        self.strength = NAMES[sweep.axis]
        self.drawn = view.drawn
        self.scenarios = [part for _, part in self.drawn.groupby("scenario")]
        few = len(self.scenarios) <= MAX_DETAILED
        self.detailed = self.scenarios if few else spread(self.scenarios, MAX_DETAILED // 2)
        keys = [*sweep.options, *sweep.varying]
        self.swept = [key for key in keys if sweep.differing_in(key, sweep.drawn)]
        self.measure = "pd" if sweep.drawn.pd.notna().any() else "auc"
        self.measured = f"P_d at P_fa = {sweep.pfa:g}" if self.measure == "pd" else "AUC"
        searched = (one.info.needed for one in sweep.series if one.info.needed)
        target = view.settings.pd or max(searched, default=needed.DEFAULT_PD)
        if view.settings.pd:
            needed.checked_target(target, sweep)
        self.needed = needed.pooled_needed(sweep, target)

    def sections(self) -> list[Section]:
        view = self.view
        summary = "\n\n".join([*self._summary(), *self._notes(), *self._left_out()])
        sections = [
            Section("Detection", summary, [tables.settings(view)]),
            *self._by_strength(),
            *self._comparison(),
            Section(f"The {self.strength} needed", "", [*self._needed()]),
            *(section for key in self.swept[:MAX_SETTINGS] for section in self._against(key)),
            *self._thresholds(),
            *(details.section(view, part) for part in self.detailed),
            throughput.section(view),
        ]
        if len(view.results):
            sections.append(Section("All results", "", [*tables.results(view)]))
        return sections

    def _by_strength(self) -> Iterator[Section]:
        view, sweep = self.view, self.sweep
        if not self.scenarios:
            return
        parts, note = some_detectors(self.scenarios, sweep.axis, self.measure)
        row = [(sweep.describe(part.iloc[0]), part) for part in parts]
        items: list[Figure | Table] = [*self._curves(sweep.axis, [row], note)]
        items += [*tables.by_strength(view, self.measure), *tables.by_strength(view, "error")]
        yield Section(f"By {self.strength}, {instances_of(sweep.rows)}", "", items)

    def _summary(self) -> Iterator[str]:
        sweep, rows = self.sweep, self.sweep.rows
        asked = without_probes(rows)
        yield (
            f"Points: {rows.point.nunique():,}. Trials at each {self.strength}: "
            f"{span((asked if len(asked) else rows).trials)}, {instances_of(rows)}. Thresholds "
            "come from the simulated null. The error counts the missed and the wrongly named nodes "
            "in a frame."
        )
        if len(asked) < len(rows):
            yield (
                f"The strengths that only the search for the {self.strength} needed has tried are "
                "not shown as results. To get results at a strength, run it with snr= or onr=."
            )
        if sweep.pooled.seeds.max() == 1:
            yield "Bands, and the columns low and high, are 95% intervals."
        else:
            yield (
                f"Points that differ only in the seed form a scenario; each value is the mean of "
                f"its {span(sweep.pooled.seeds)} seeds, and s.d. is their standard deviation. "
                "Bands, and the columns low and high, are 95% intervals of that mean."
            )

    def _notes(self) -> Iterator[str]:
        rows, pooled = self.sweep.rows, self.sweep.pooled
        for pfa, part in pooled[pooled.pd.isna()].groupby("pfa"):
            yield (
                f"P_d at P_fa = {pfa:g} is empty for {_names(part)} in {len(part):,} rows: the "
                "null was not simulated that far. Run again with this pfa."
            )
        for pfa, part in rows[rows.threshold_method == SUBSET].groupby("pfa"):
            yield f"At P_fa = {pfa:g}, subset simulation gave the threshold of {_names(part)}."
        for pfa, part in rows[rows.pfa_reached < rows.pfa / 2].groupby("pfa"):
            yield (
                f"The statistic of {_names(part)} ties at the threshold for P_fa = {pfa:g}, so the "
                "false-alarm rate is lower than that; see pfa_reached."
            )
        yield from self._standings()
        for (detector, flag), count in rows.groupby("detector")[list(FLAGS)].max().stack().items():
            if count:
                yield f"{detector}: at one {self.strength}, {count:,} trials {FLAGS[flag]}."

    def _standings(self) -> Iterator[str]:
        """Say how good each detector is known to be, and where, if that differs by scenario."""
        if "standing" not in self.sweep.rows:
            return
        for detector, rows in self.sweep.rows.groupby("detector"):
            for standing, part in rows.groupby("standing"):
                where = ""
                if len(part) < len(rows):
                    firsts = part.drop_duplicates("scenario").iterrows()
                    where = f" ({'; '.join(self.sweep.describe(row) for _, row in firsts)})"
                yield f"The standing of {detector}{where}: {standing}."

    def _left_out(self) -> Iterator[str]:
        left_out = [f"curves against {key}" for key in self.swept[MAX_SETTINGS:]]
        if rest := len(self.scenarios) - len(self.detailed):
            left_out.append(f"the ROC, statistic and named nodes of {rest:,} scenarios")
        if left_out:
            yield f"Not drawn: {'; '.join(left_out)}."
        if len(self.scenarios) > 1 or len(self.sweep.detectors) > MAX_DETECTORS or left_out:
            yield (
                "A caption says so where panels or detectors are left out; the tables hold all "
                "results. To draw one part of the sweep, name its settings: mcbench report OUT "
                "KEY=VALUE."
            )

    def _comparison(self) -> Iterator[Section]:
        baselines = [comparison.usual_baseline(self.sweep)]
        if self.view.settings.baseline is not None:
            baselines = comparison.variants(self.sweep, self.view.settings.baseline)
        if len(baselines) > 1:
            raise InputError(f"baseline must be one detector; choose from: {', '.join(baselines)}.")
        rows = comparison.pooled_comparison(self.sweep, baselines[0])
        for side in ("detector", "baseline") if len(rows) else ():
            keys = ["scenario", side, self.sweep.axis]
            results = self.view.results.rename(columns={"detector": side})
            rows = rows.merge(results[keys].drop_duplicates())  # leaves out the probes
        if len(rows):
            yield Section(f"Against {baselines[0]}", "", [tables.comparison(self.view, rows)])

    def _needed(self) -> Iterator[Figure | Table]:
        rows = self.needed[self.needed.pfa == self.sweep.pfa]
        settled = rows[self.sweep.axis].notna().any()
        for key in self.swept[:MAX_SETTINGS] if self.measure == "pd" else ():
            parts = self.sweep.differing_in(key, rows)
            if parts and (key == "nodes" or (settled and key in self.sweep.options)):
                parts, note = some_detectors(parts, key, self.sweep.axis)
                caption = (
                    f"The {self.strength} that each detector needs at P_fa = {self.sweep.pfa:g}, "
                    f"against {key}.{note}"
                )
                row = [(self._title(part, key), part) for part in parts]
                yield self.view.figure(f"needed-by-{key}", caption, [row], curves.needed, x=key)
        yield tables.needed(self.view, self.needed)

    def _curves(self, x: str, rows: list[list[Part]], note: str = "") -> Iterator[Figure]:
        for y, name in (self.measure, self.measured), ("error", "The error"):
            if any(part[y].notna().any() for row in rows for _, part in row):
                caption = f"{name} against {NAMES.get(x, x)}.{note}"
                yield self.view.figure(f"{y}-by-{x}", caption, rows, curves.curve, x=x, y=y)

    def _title(self, part: pd.DataFrame, key: str) -> str:
        return self.sweep.describe(
            part.iloc[0], [key, "graph"] if part.graph.nunique() > 1 else [key]
        )

    def _against(self, key: str) -> Iterator[Section]:
        if not (parts := self.sweep.differing_in(key, self.drawn)):
            return
        parts, undrawn = some_detectors(parts, key, self.measure)
        view, text, note = self.view, "", ""
        by_strength, by_detector = [], []
        for part in parts:
            if part.graph.nunique() > 1:
                text = "Each graph file has a marker at its size; no line joins them."
            if part[key].isna().any():
                text = f"A detector that has no {key} is a flat, dashed line."
            title = self._title(part, key)
            part, some = details.some_strengths(view, part, MAX_PANELS)
            row, note = view.by_strength(part, title), some or note
            by_strength.append([panel for panel in row if panel[1][key].nunique() > 1] or row)
            by_detector.append(view.by_detector(part[part[key].notna()], title))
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
        heading = f"By {key}, {instances_of(pd.concat(parts))}"
        yield Section(heading, text, [*self._curves(key, by_strength, note), heat_map])

    def _thresholds(self) -> Iterator[Section]:
        text = (
            "The thesis sets a threshold as if the named set were known in advance, and ignores "
            "the search over sets. Its theoretical ROC, dashed in the ROC figures, rests on that "
            "threshold. No measured P_d on this page does."
        )
        caption = "The false-alarm rate that the thesis's thresholds give on the simulated null."
        if self.drawn.seeds.max() > (most := curves.MAX_THEORY_SEEDS):
            text += f" The thesis's curves are drawn from the first {most} seeds."
        scenarios = curves.with_theory(self.drawn).groupby("scenario") if self.view.theory else ()
        if row := [(self.sweep.describe(part.iloc[0]), part) for _, part in scenarios]:
            figure = self.view.figure("false-alarms", caption, [row], curves.false_alarms)
            yield Section("The thesis's thresholds", text, [figure])


def _names(rows: pd.DataFrame) -> str:
    return ", ".join(rows.detector.unique())
