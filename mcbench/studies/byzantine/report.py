"""Provides the figures of a Byzantine study: the sections of its page, and its `plot.curve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.errors import InputError, require_choice
from mcbench.reports import panels, plots
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.panels import FigureSize, Panel
from mcbench.reports.sweep_view import Rows, SweepView
from mcbench.reports.tables import Layout, best_cells, block_starts, decimals_for
from mcbench.results import metrics
from mcbench.results.measures import Form, Measures, measure, stacked
from mcbench.results.result import Result
from mcbench.results.rows import Row, by_value, grouped, values_of
from mcbench.results.store import Store
from mcbench.results.sweep import Sweep
from mcbench.studies.byzantine import paper
from mcbench.studies.byzantine.evaluation import ByzantinePoint, Cell, describe, points
from mcbench.studies.byzantine.measures import OF_ESTIMATORS, OF_TESTS, SCHEMA, SYMBOLS, TEST_NAMES
from mcbench.studies.byzantine.series import Series
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.sources import chosen_results
from mcbench.studies.study import Results

MAX_DRAWN_POINTS = 8
MAX_ROCS = 6
MAX_COLUMNS = 8  # of values in a table
_NAMES = SYMBOLS | OF_ESTIMATORS | {"ratio": "over that of full rank"}
_BOUNDS = ("oracle_rank", "known_sensors")  # they are told the truth
_SUMMARY = ["trials", "mse", "mse_se", "rank", "mse_estimate", "negative", "precision", "recall"]


@dataclass(kw_only=True)
class _Relative(Measures):
    """Holds an estimator's MSE over that of full rank in the same cell."""

    ratio: float = measure(Form.NUMBER)


def sections(series: Sequence[Series], store: Store, settings: ReportSettings) -> list[Section]:
    """Return the sections of the page on some series of `mcbench byzantine`."""
    results, every_point = BYZANTINE.results(series, settings.pfas), points(series)
    if not results:
        return []
    of_point = grouped(results, lambda result: result.series[0].point)
    drawn = [
        _point_section(point, of_point[point.null.point], number, settings.inches)
        for number, point in enumerate(every_point[:MAX_DRAWN_POINTS], start=1)
    ]
    text = ""
    if len(drawn) < len(every_point):
        text = f"Only the first {len(drawn)} of {len(every_point)} points are drawn above."
    caption = "Every point, estimator, alpha, sigma2 and P_fa."
    table = Table("byzantine", caption, BYZANTINE.table(series, settings.pfas))
    everything = Section("Byzantine sensors: all results", text, [table])
    return [*paper.sections(results, FigureSize(settings.inches)), *drawn, everything]


def curve(
    axis: Axes, source: Results, x: str | None, y: str | None, choice: dict[str, Any]
) -> None:
    """Draw the chosen results for `plot.curve`, by default the MSE against alpha or sigma2."""
    require_choice("measure", y := y or "mse", OF_ESTIMATORS | OF_TESTS)
    results = _at_lowest_pfa(chosen_results(BYZANTINE, source, choice))
    cell = [key for key in SYMBOLS if key in results[0].case]
    sweep = Sweep(SCHEMA, results, cell)
    if not (measured := [row for row in sweep.unpooled if row.has(y)]):
        raise InputError(f"The results have no {y}; choose another y, or other estimators.")
    states_pfa = y.endswith("_pd") and "pfa" in measured[0].labels
    sweep.require_one(measured, ["pfa"] if states_pfa else [])
    x = sweep.label_meant(x or _axes(measured)[0])
    rows = sweep.swept_over(x, sweep.pool(measured))
    sweep.require_one(rows, [key for key in cell if key != x])
    view = SweepView(sweep, _NAMES)
    if y in OF_ESTIMATORS:
        _draw_estimators(axis, view, rows, x, y)
        return
    _draw_test(axis, view, rows, x, y)
    if states_pfa:
        axis.set_ylabel(f"{OF_TESTS[y]} at P_fa = {plots.rate_text(rows[0]['pfa'])}")


def _at_lowest_pfa(results: Sequence[Result]) -> list[Result]:
    """Keep each point's results at its lowest P_fa. An estimator's measures are the same at all."""
    kept = []
    for of_point in grouped(results, lambda result: repr(result.settings)).values():
        lowest = min(result.case.get("pfa", 0) for result in of_point)
        kept += [result for result in of_point if result.case.get("pfa", 0) == lowest]
    return kept


def _draw_estimators(axis: Axes, view: SweepView, rows: Rows, x: str, y: str) -> None:
    """Draw a curve for each estimator. An MSE that spans over a decade gets a logarithmic axis."""
    view.draw_curves(axis, rows, x, y)
    values = [row.value(y) for row in rows]
    if y == "mse" and max(values) > 10 * min(values) > 0:
        axis.set_yscale("log")
        plots.plain_log_ticks(axis.yaxis)


def _draw_test(axis: Axes, view: SweepView, rows: Rows, x: str, y: str) -> None:
    """Draw the one curve of a test's measure, which the rows of all estimators share."""
    rows = [alike[0] for alike in grouped(rows, lambda row: row[x]).values()]
    places, values = view.places(rows, x), np.array(stacked(row.interval(y) for row in rows))
    look = plots.labelled_look(TEST_NAMES[y.partition("_")[0]], 0, axis)
    plots.draw_curve(axis, places, values, places, **look)
    plots.scale_x(axis, places)
    axis.set(xlabel=view.name(x), ylabel=OF_TESTS[y])


def _point_section(
    point: ByzantinePoint, results: Sequence[Result], number: int, inches: float | None
) -> Section:
    """Return the estimators' errors and the tests' ROCs at one point, with their tables."""
    view = SweepView(Sweep(SCHEMA, _at_lowest_pfa(results), list(SYMBOLS)), _NAMES, inches)
    rows, name = view.sweep.unpooled, f"byzantine-{number}"
    caption = "Each estimator's true error in Hθ, with 95% intervals."
    summary = pd.DataFrame(
        {"estimator": row.title, "alpha": row["alpha"], "sigma2": row["sigma2"]}
        | {column: row.measures.columns()[column] for column in _SUMMARY}
        for row in rows
    )
    items: list[Figure | Table] = [
        panels.figure(f"{name}-mse", caption, _error_panels(view, rows), FigureSize(inches)),
        _error_table(f"{name}-mse-table", rows),
        Table(
            f"{name}-estimators",
            "`negative` is the share of trials whose MSE estimate is below zero.",
            summary.dropna(axis=1, how="all"),
        ),
    ]
    if cells := _weakest_attacks(point):
        caption = (
            "Noticing the weakest attacks, with 95% intervals. Both tests assume honest sensors, "
            "and take their thresholds from trials with no attack. Grey is chance."
        )
        line = [
            Panel(title, partial(_draw_roc, point, cells, test))
            for test, title in TEST_NAMES.items()
            if test in point.null.info.binnings
        ]
        items.append(panels.figure(f"{name}-roc", caption, [line], FigureSize(inches)))
    tests = pd.DataFrame(
        {**first.case} | {rate: getattr(first.measures, rate).value for rate in OF_TESTS}
        for first, *_ in grouped(results, lambda result: tuple(result.case.values())).values()
    )
    caption = "The two tests for an attack."
    items.append(Table(f"{name}-tests", caption, tests.dropna(axis=1, how="all")))
    return Section(f"Byzantine sensors, point {number}", describe(point.settings) + ".", items)


def _axes(rows: Rows) -> tuple[str, str]:
    """Return the label that varies within a panel, and the one that varies between panels."""
    if len({row.labels.get("alpha") for row in rows}) > 1:
        return "alpha", "sigma2"
    return "sigma2", "alpha"


def _error_panels(view: SweepView, rows: Rows) -> list[list[Panel]]:
    """Return a line of panels of the MSE, and one of its ratio to full rank's if that was run."""
    x, other = _axes(rows)
    full_rank = {(row[x], row[other]): row.value("mse") for row in rows if row.title == "full_rank"}

    def relative(row: Row) -> Row:
        """Return the row with its MSE over that of full rank at the same alpha and sigma2."""
        ratio = row.value("mse") / (full_rank.get((row[x], row[other])) or np.nan)
        return row.with_measures(_Relative(ratio=ratio))

    def line(every_row: Rows, y: str) -> list[Panel]:
        """Return a line of panels of the measure `y`, one for each value of the other label."""
        values = [row.value(y) for row in every_row if row.has(y)]
        title = f"{SYMBOLS[other]} = {{:g}}" if y == "mse" else ""
        return [
            Panel(title.format(value), partial(draw, part, y, values))
            for value, part in by_value(every_row, other).items()
        ]

    def draw(part: Rows, y: str, values: list[float], axis: Axes) -> None:
        """Draw one panel's curves, on a logarithmic scale that fits all the `values`."""
        view.draw_curves(axis, part, x, y)
        if (lowest := min(values, default=0)) > 0:
            margin = max((max(values) / lowest) ** 0.06, 1.01)
            axis.set(yscale="log", ylim=(lowest / margin, max(values) * margin))

    if not full_rank or len(view.sweep.titles) == 1:
        return [line(rows, "mse")]
    return [line(rows, "mse"), line(list(map(relative, rows)), "ratio")]


def _error_table(name: str, rows: Rows) -> Table:
    """Return the MSEs, with a row for each estimator and a column for each place on the curves."""
    x, other = _axes(rows)
    places = plots.spread(sorted(values_of(rows, x)), MAX_COLUMNS)
    headings = {f"{x}={place:g}": f"{place:g}" for place in places}
    shown = sorted((row for row in rows if row[x] in places), key=lambda row: row[other])
    lines = grouped(shown, lambda row: (row[other], row.title))
    frame = pd.DataFrame(
        {other: block, "estimator": title}
        | dict.fromkeys(headings, np.nan)
        | {f"{x}={row[x]:g}": row.value("mse") for row in line}
        for (block, title), line in lines.items()
    )
    errors, blocks = frame[list(headings)], [block for block, _ in lines]
    competes = [line[0].seeds[0].series[0].key.kind not in _BOUNDS for line in lines.values()]
    decimals = decimals_for(errors)
    layout = Layout(
        headings={other: SYMBOLS[other], "estimator": "Estimator"} | headings,
        groups=dict.fromkeys(headings, f"MSE at {SYMBOLS[x]}"),
        decimals=dict.fromkeys(headings, decimals),
        bold=best_cells(-errors, decimals, blocks, competes),
        rules=block_starts(blocks),
    )
    caption = "Each estimator's true error. The best is bold, of those that are not told the truth."
    return Table(name, caption, frame, layout)


def _weakest_attacks(point: ByzantinePoint) -> list[Cell]:
    """Return the (alpha, sigma2) whose ROCs are drawn; none if the null has too few trials.

    They are the weakest attacks, since strong ones all have the same ROC.
    """
    if point.null.tally.trials < 10 * metrics.MIN_ALARMS:
        return []
    sigma1 = point.config["sigma1"]
    cells = [(alpha, sigma2) for alpha, sigma2 in point.tests if alpha or point.config["groups"]]
    return sorted(cells, key=lambda cell: cell[0] * abs(cell[1] ** 2 - sigma1**2))[:MAX_ROCS]


def _draw_roc(point: ByzantinePoint, cells: list[Cell], test: str, axis: Axes) -> None:
    """Draw one test's ROC at each (alpha, sigma2) in `cells`, with the line of chance."""
    null = point.under_null(test)
    pfa = np.geomspace(null.lowest_pfa, 0.999, 80)
    axis.plot(pfa, pfa, color=plots.GREY, linestyle=":")
    for index, (alpha, sigma2) in enumerate(cells):
        detected = null.alarm_rate(point.distribution(point.tests[alpha, sigma2], test), pfa)
        label = f"α = {alpha:g}, σ₂ = {sigma2:g}"
        plots.draw_roc(axis, pfa, *detected, label=label, **plots.look(index))
