"""The sections of a detection study's page."""

from collections.abc import Iterator, Sequence

import matplotlib.figure
import pandas as pd

from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.plots import spread
from mcbench.results import metrics
from mcbench.results.selection import UNSET, shown
from mcbench.results.store import Store
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import details, panels, plots, table
from mcbench.studies.detection.panels import Panel
from mcbench.studies.detection.plots import NAMES
from mcbench.studies.detection.pooling import MEASURES, TARGET_PD, PooledResults, asked_pfas
from mcbench.studies.detection.series import Series

# What is drawn of a large sweep. The tables hold all of it.
MAX_DETECTORS = 8
MAX_SETTINGS = 3  # that measures are drawn against
MAX_DETAILED = 6  # scenarios with figures of their own; of a sweep with more, half as many
MAX_SPEEDS = 24


def sections(
    series: Sequence[Series], store: Store, pfas: Sequence[float] | None = None
) -> list[Section]:
    if not any(table.pairs(series)):
        return [Section("Detection", "No detector has trials of both the null and an attack yet.")]
    return _Report(PooledResults(series, pfas or asked_pfas(series)), store).sections()


class _Report:
    def __init__(self, sweep: PooledResults, store: Store) -> None:
        self.sweep, self.store, self.strength = sweep, store, NAMES[sweep.axis]
        self.detectors = sorted(sweep.looks, key=sweep.looks.__getitem__)
        self.drawn = sweep.drawn[sweep.drawn.detector.isin(self.detectors[:MAX_DETECTORS])]
        self.scenarios = [part for _, part in self.drawn.groupby("scenario")]
        few = len(self.scenarios) <= MAX_DETAILED
        self.detailed = self.scenarios if few else spread(self.scenarios, MAX_DETAILED // 2)
        self.settings = [key for key in sweep.varying if sweep.differing_in(key, self.drawn)]
        self.measure = "pd" if self.drawn.pd.notna().any() else "auc"
        self.measured = f"P_d at P_fa {sweep.pfa:g}" if self.measure == "pd" else "AUC"

    def sections(self) -> list[Section]:
        sweep = self.sweep
        scenarios = [[(sweep.describe(part.iloc[0]), part) for part in self.scenarios]]
        return [
            Section("Detection", "\n\n".join(self._summary()), [self._settings(), self._needed()]),
            Section(f"By {self.strength}", "", [*self._curves(sweep.axis, scenarios)]),
            *map(self._against, self.settings[:MAX_SETTINGS]),
            *self._thresholds(),
            *(details.section(sweep, self.store, part) for part in self.detailed),
            self._throughput(),
            Section("All results", "", [*self._results()]),
        ]

    def _summary(self) -> Iterator[str]:
        sweep, rows = self.sweep, self.sweep.rows
        yield (
            f"Points: {rows.point.nunique():,}. Trials at each {self.strength}: "
            f"{_span(rows.trials)}. Thresholds come from the simulated null. The error counts "
            "the missed and the wrongly named nodes in a frame."
        )
        if sweep.pooled.seeds.max() == 1:
            yield "Bands, and the columns _low and _high, are 95% intervals."
        else:
            yield (
                f"Points that differ only in the seed form a scenario; each value is the mean of "
                f"its {_span(sweep.pooled.seeds)} seeds, and _sd is their standard deviation. "
                "Bands, and the columns _low and _high, span the 95% intervals of all its seeds."
            )
        for pfa, part in sweep.pooled[sweep.pooled.pd.isna()].groupby("pfa"):
            yield (
                f"P_d at P_fa {pfa:g} is empty for {', '.join(part.detector.unique())} in "
                f"{len(part):,} rows: it needs {metrics.trials_needed(pfa):,} trials of the null."
            )
        for (detector, flag), count in rows.groupby("detector")[list(FLAGS)].max().stack().items():
            if count:
                yield f"{detector}: at one {self.strength}, {count:,} trials {FLAGS[flag]}."
        left_out = [f"the detector {name}" for name in self.detectors[MAX_DETECTORS:]]
        left_out += [f"curves against {key}" for key in self.settings[MAX_SETTINGS:]]
        if rest := len(self.scenarios) - len(self.detailed):
            left_out.append(f"the ROC, statistic and named nodes of {rest:,} scenarios")
        if left_out:
            yield f"Not drawn: {'; '.join(left_out)}."
        if len(self.scenarios) > 1 or left_out:
            yield (
                "A caption says so where panels are left out; the tables hold all results. To "
                "draw one part of the sweep, name its settings: mcbench report OUT KEY=VALUE."
            )

    def _settings(self) -> Table:
        sweep = self.sweep
        options = pd.DataFrame([attack.key.options for attack, _ in sweep.rows.pair], dtype=object)
        columns = {
            **sweep.settings,
            **options,
            **sweep.rows[["seed", sweep.axis, "pfa", "device", "versions"]],
        }
        rows = []
        for key, column in columns.items():
            found = column.dropna().drop_duplicates().infer_objects()
            values = list(map(shown, found.sort_values() if found.dtype.kind in "if" else found))
            if len(values) > 12:
                values[10:] = ["…", f"{values[-1]} ({len(values):,} values)"]
            if values != [UNSET] and (key != "revision" or len(values) > 1):
                rows.append((key, ", ".join(values)))
        return Table("settings", "What was run.", pd.DataFrame(rows, columns=["setting", "values"]))

    def _needed(self) -> Table:
        caption = (
            f"The {self.strength} that each detector needs for P_d {TARGET_PD:g}. It is "
            "interpolated between the two strengths under “found”; closer strengths give a better "
            "value. _low and _high are where the edges of P_d's band get there."
        )
        return Table("needed", caption, self.sweep.needed())

    def _curves(self, x: str, rows: list[list[Panel]]) -> Iterator[Figure]:
        for y, name in (self.measure, self.measured), ("error", "The error"):
            if any(part[y].notna().any() for row in rows for _, part in row):
                caption = f"{name} against {NAMES.get(x, x)}."
                yield panels.figure(f"{y}-by-{x}", caption, rows, plots.curve, self.sweep, x=x, y=y)

    def _against(self, key: str) -> Section:
        sweep, text = self.sweep, ""
        by_strength, by_detector = [], []
        for part in sweep.differing_in(key, self.drawn):
            if files := part.graph.nunique() > 1:
                text = "Each graph file has a marker at its size; no line joins them."
            title = sweep.describe(part.iloc[0], [key, "graph"] if files else [key])
            row = panels.split(part, sweep.axis, title)
            by_strength.append([panel for panel in row if panel[1][key].nunique() > 1] or row)
            by_detector.append(panels.split(part, "detector", title))
        heat_map = panels.figure(
            f"{self.measure}-by-{key}-and-{sweep.axis}",
            f"{self.measured} over {key} and {self.strength}.",
            by_detector,
            plots.heat_map,
            sweep,
            x=key,
            y=self.measure,
        )
        return Section(f"By {key}", text, [*self._curves(key, by_strength), heat_map])

    def _thresholds(self) -> Iterator[Section]:
        text = (
            "The thesis sets a threshold as if the named set were known in advance, and ignores "
            "the search over sets. Its theoretical ROC, dashed in the ROC figures, rests on that "
            "threshold. No measured P_d on this page does."
        )
        caption = "The false-alarm rate that the thesis's thresholds give on the simulated null."
        if self.drawn.seeds.max() > plots.MAX_THEORY_SEEDS:
            text += f" The thesis's curves are drawn from the first {plots.MAX_THEORY_SEEDS} seeds."
        scenarios = plots.with_theory(self.drawn).groupby("scenario")
        if row := [(self.sweep.describe(part.iloc[0]), part) for _, part in scenarios]:
            figure = panels.figure("false-alarms", caption, [row], plots.false_alarms, self.sweep)
            yield Section("The thesis's thresholds", text, [figure])

    def _throughput(self) -> Section:
        speeds = plots.speeds(self.sweep)
        scenarios = speeds.scenario.unique()
        part = speeds[
            speeds.scenario.isin(spread(scenarios, MAX_SPEEDS))
            & speeds.detector.isin(self.drawn.detector)
        ]
        caption = (
            "Trials a second, without compilation. Short runs and busy machines give low rates."
        )
        if len(scenarios) > MAX_SPEEDS:
            caption += f" Only {MAX_SPEEDS} of {len(scenarios)} scenarios are drawn."

        def draw(canvas: matplotlib.figure.Figure) -> None:
            plots.throughput(axis := canvas.add_subplot(), self.sweep, part)
            labels = [label.get_text() for label in axis.get_yticklabels()]
            canvas.set_size_inches(5 + 0.07 * max(map(len, labels)), 0.9 + 0.22 * len(labels))
            panels.add_legend(canvas, [axis])

        timing = Table(
            "timing", "Summed over seeds and strengths.", speeds.drop(columns="scenario")
        )
        return Section("Throughput", "", [Figure("throughput", caption, draw), timing])

    def _results(self) -> Iterator[Table]:
        sweep = self.sweep
        hidden = {"scenario", "pairs", *sweep.settings} - set(sweep.varying)
        first = [*sweep.varying, "detector", sweep.axis, "pfa"]
        measures = [name + end for name in MEASURES for end in ("", "_low", "_high", "_sd")]
        main = [*first, "pd", "pd_low", "pd_high", "pd_sd", "auc", "error", "error_sd"]
        main += ["pfa_assumed", "onr_spent"]
        known = [name for name in sweep.pooled if sweep.pooled[name].notna().any() or name == "pd"]

        def frame(names: list[str]) -> pd.DataFrame:
            return sweep.pooled[[n for n in dict.fromkeys(names) if n in known and n not in hidden]]

        yield Table("results", "The main measures.", frame(main))
        caption = (
            "Every measure, with counts summed over seeds. mcbench.load gives each seed's own."
        )
        yield Table("all-measures", caption, frame([*first, *measures, *known]))


def _span(counts: pd.Series) -> str:
    return " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
