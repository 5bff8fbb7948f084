"""The sections of a detection study's page."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes

from mcbench.engine.tally import KEPT_TRIALS
from mcbench.results import metrics
from mcbench.results.page import Figure, Section, Table
from mcbench.results.series import Series
from mcbench.results.store import Store
from mcbench.studies.detection import panels, plots, table
from mcbench.studies.detection.panels import Panel
from mcbench.studies.detection.plots import NAMES, spread
from mcbench.studies.detection.pooling import MEASURES, TARGET_PD, Sweep, asked_pfas
from mcbench.studies.selection import UNSET, shown

# What is drawn of a large sweep. The tables hold all of it.
MAX_DETECTORS = 8
MAX_SETTINGS = 3  # that measures are drawn against
MAX_DETAILED = 3  # scenarios with figures of their own
MAX_STRENGTHS = 6  # in one panel
MAX_SPEEDS = 24


def sections(series: list[Series], store: Store) -> list[Section]:
    if not any(table.pairs(series)):
        return [Section("Detection", "No detector has trials of both the null and an attack yet.")]
    return _Report(Sweep(series, asked_pfas(series)), store).sections()


class _Report:
    def __init__(self, sweep: Sweep, store: Store) -> None:
        self.sweep, self.store, self.strength = sweep, store, NAMES[sweep.axis]
        self.detectors = sorted(sweep.looks, key=sweep.looks.__getitem__)
        self.drawn = sweep.drawn[sweep.drawn.detector.isin(self.detectors[:MAX_DETECTORS])]
        self.scenarios = [part for _, part in self.drawn.groupby("scenario")]
        self.detailed = spread(self.scenarios, MAX_DETAILED)
        self.settings = [key for key in sweep.varying if sweep.along(key, self.drawn)]
        self.measure = "pd" if self.drawn.pd.notna().any() else "auc"
        self.measured = f"P_d at P_fa {sweep.pfa:g}" if self.measure == "pd" else "AUC"

    def sections(self) -> list[Section]:
        sweep = self.sweep
        scenarios = [[(sweep.describe(part.iloc[0]), part) for part in self.scenarios]]
        return [
            Section("Detection", "\n\n".join(self._summary()), [self._settings(), self._needed()]),
            Section(f"By {self.strength}", "", [*self._curves(sweep.axis, scenarios)]),
            *map(self._along, self.settings[:MAX_SETTINGS]),
            *self._thresholds(),
            *map(self._details, self.detailed),
            self._throughput(),
            Section("All results", "", [self._results()]),
        ]

    def _summary(self) -> Iterator[str]:
        sweep, rows = self.sweep, self.sweep.rows
        trials = sorted({rows.trials.min(), rows.trials.max()})
        yield (
            f"Points: {rows.point.nunique():,}. Scenarios, which are points that differ only in "
            f"the seed: {rows.scenario.nunique():,}. Trials at each {self.strength}: "
            f"{' to '.join(f'{count:,}' for count in trials)}. Thresholds come from the simulated "
            "null. The error counts the missed and the wrongly named nodes in a frame."
        )
        if rows.seed.nunique() == 1:
            yield "Bands, and the columns _low and _high, are 95% intervals."
        else:
            yield (
                "Seeds are pooled: a value is the mean over seeds, and _sd is their standard "
                "deviation. Bands, and the columns _low and _high, span the 95% intervals of all "
                "seeds."
            )
        for pfa, part in sweep.pooled[sweep.pooled.pd.isna()].groupby("pfa"):
            yield (
                f"P_d at P_fa {pfa:g} is empty for {', '.join(part.detector.unique())} in "
                f"{len(part):,} rows: it needs {metrics.trials_needed(pfa):,} trials of the null."
            )
        for flag, meaning in table.FLAGS.items():
            for detector, most in rows.groupby("detector")[flag].max().items():
                if most > 0:
                    yield f"{detector}: in one row, up to {most:,.0f} trials {meaning}."
        left_out = [f"the detector {name}" for name in self.detectors[MAX_DETECTORS:]]
        left_out += [f"curves against {key}" for key in self.settings[MAX_SETTINGS:]]
        if rest := len(self.scenarios) - len(self.detailed):
            left_out.append(f"the ROC, statistic and named nodes of {rest:,} scenarios")
        if left_out:
            yield (
                f"Not drawn: {'; '.join(left_out)}; and the panels that a caption counts as left "
                "out. The tables hold all results. To draw others, add their settings to the "
                "command, as in: mcbench report OUT KEY=VALUE."
            )

    def _settings(self) -> Table:
        sweep = self.sweep
        options = pd.DataFrame(
            [attack.key["options"] for attack, _ in sweep.rows.pair], dtype=object
        )
        columns = {
            **sweep.settings,
            **options,
            **sweep.rows[["seed", sweep.axis, "pfa", "device", "versions"]],
        }
        rows = []
        for key, column in columns.items():
            found = column.dropna().drop_duplicates()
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
                draw = partial(self._plot, plots.curve, x=x, y=y)
                caption = f"{name} against {NAMES.get(x, x)}."
                yield panels.figure(f"{y}-by-{x}", caption, rows, draw)

    def _plot(self, plot: Callable[..., Any], axis: Axes, part: pd.DataFrame, **more: str) -> Any:
        return plot(axis, self.sweep, part, **more)

    def _split(self, part: pd.DataFrame, key: str, title: str = "") -> list[Panel]:
        """A panel for each detector or each strength."""
        return [
            (f"{title}\n{NAMES.get(key, '')} {shown(value)}".replace("\n ", "\n"), rows)
            for value, rows in part.groupby(key, sort=key != "detector")
        ]

    def _along(self, key: str) -> Section:
        sweep = self.sweep
        groups = [
            (sweep.describe(part.iloc[0], [key, "graph" * (part.graph.nunique() > 1)]), part)
            for part in sweep.along(key, self.drawn)
        ]
        by_strength = [self._split(part, sweep.axis, title) for title, part in groups]
        heat_map = panels.figure(
            f"{self.measure}-by-{key}-and-{sweep.axis}",
            f"{self.measured} over {key} and {self.strength}.",
            [self._split(part, "detector", title) for title, part in groups],
            partial(self._plot, plots.heat_map, x=key, y=self.measure),
            colour_bar=NAMES[self.measure],
        )
        text = ""
        if any(part.graph.nunique() > 1 for _, part in groups):
            text = "Each graph file has a marker of its own at its size; no line joins them."
        return Section(f"By {key}", text, [*self._curves(key, by_strength), heat_map])

    def _thresholds(self) -> Iterator[Section]:
        with_theory = plots.with_theory(self.drawn)
        row = [(self.sweep.describe(p.iloc[0]), p) for _, p in with_theory.groupby("scenario")]
        text = (
            "The thesis sets a threshold as if the named set were known in advance. The search "
            "over sets makes false alarms more frequent than that, so its theoretical ROC, dashed "
            "in the ROC figures, is no measured result. No other figure uses these thresholds."
        )
        caption = "The false-alarm rate that the thesis's thresholds give on the simulated null."
        if row:
            draw = partial(self._plot, plots.false_alarms)
            figure = panels.figure("false-alarms", caption, [row], draw)
            yield Section("The thesis's thresholds", text, [figure])

    def _details(self, part: pd.DataFrame) -> Section:
        sweep = self.sweep
        title = sweep.describe(part.iloc[0])
        strengths = sorted(part[sweep.axis].unique())
        few = part[part[sweep.axis].isin(spread(strengths, MAX_STRENGTHS))]
        naming = few[few.error.notna()]
        some = f" Only {MAX_STRENGTHS} of {len(strengths)} strengths are drawn." * (
            len(strengths) > MAX_STRENGTHS
        )
        seed = f", for seed {plots.first_seed(few)}" * (sweep.rows.seed.nunique() > 1)
        theory = " Dashed: the thesis's theory, at its nominal P_fa." * bool(
            len(plots.with_theory(part))
        )
        first = plots.of_first_seed(few)
        figures = [
            (
                "roc",
                f"The ROC, as far as the null's trials reach.{theory}",
                part,
                sweep.axis,
                plots.roc,
            ),
            (
                "statistic",
                f"The statistic under each hypothesis{seed}.{some}",
                first,
                "detector",
                plots.statistic,
            ),
            (
                "set-sizes",
                f"The sizes of the named sets, whether or not the alarm is raised.{some}",
                naming,
                "detector",
                plots.set_sizes,
            ),
        ]
        items = [
            panels.figure(
                f"{name} {title}", caption, [self._split(rows, key)], partial(self._plot, plot)
            )
            for name, caption, rows, key, plot in figures
            if len(rows)
        ]
        text = ""
        if len(first := first[first.error.notna()]):
            attack = first.pairs.iloc[0][0][0]
            if self.store.read_graph(attack.config["graph_hash"]) is None:
                text = f"The graph is not drawn: one of {attack.config['nodes']:,} nodes is not stored."
            else:
                items.append(self._named_nodes(f"named-nodes {title}", first, seed))
        return Section(f"In detail: {title}" if title else "In detail", text, [*items])

    def _named_nodes(self, name: str, first: pd.DataFrame, seed: str) -> Figure:
        strengths = sorted(first[self.sweep.axis].unique())
        strength = strengths[(len(strengths) - 1) // 2]
        caption = (
            f"How often each node is named at {self.strength} {shown(strength)}{seed}, in the "
            f"first {KEPT_TRIALS:,} trials at most. Rings mark the attacked nodes."
        )
        row = self._split(first[first[self.sweep.axis] == strength], "detector")
        return panels.figure(
            name,
            caption,
            [row],
            lambda axis, part: plots.named_nodes(axis, self.store, part),
            size=(3.5, 3),
        )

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

        frame = speeds.drop(columns="scenario")
        items = [
            Figure("throughput", caption, draw),
            Table("timing", "Summed over seeds and strengths.", frame),
        ]
        return Section("Throughput", "", [*items])

    def _results(self) -> Table:
        sweep = self.sweep
        pooled = sweep.pooled.drop(
            columns=["scenario", "pairs", *set(sweep.settings) - set(sweep.varying)]
        )
        first = [*sweep.varying, "detector", "onr", "snr", "pfa"]
        first += [name + end for name in MEASURES for end in ("", "_low", "_high", "_sd")]
        frame = pooled[list(dict.fromkeys([*first, *pooled]))]
        empty = [name for name in frame if name != "pd" and frame[name].isna().all()]
        caption = "Pooled over seeds, with counts summed. mcbench.load gives each seed's own rows."
        return Table("results", caption, frame.drop(columns=empty))
