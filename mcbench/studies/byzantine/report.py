"""The report's sections for `mcbench byzantine`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.reports import panels, plots
from mcbench.reports.page import Figure, Section, Table
from mcbench.reports.panels import Panel, Size
from mcbench.reports.tables import Layout, best_cells, block_starts, decimals_for
from mcbench.results import metrics
from mcbench.results.null import Null
from mcbench.studies.byzantine import curves, paper, table
from mcbench.studies.byzantine.series import Series
from mcbench.studies.byzantine.table import TEST_NAMES, PointResults
from mcbench.studies.report_settings import ReportSettings

MAX_DRAWN_POINTS = 8
MAX_ROCS = 6
MAX_COLUMNS = 8  # of values in a table
_BOUNDS = ("oracle_rank", "known_sensors")  # they are told the truth
_RATIO = "over that of full rank"
_SUMMARY = ["estimator", "alpha", "sigma2", "trials", "mse", "mse_se", "rank", "mse_estimate"]
_SUMMARY += ["negative", "precision", "recall"]
_TESTS = ["alpha", "sigma2", "pfa"] + [f"{t}_{rate}" for t in TEST_NAMES for rate in ("pd", "auc")]


def sections(series: Sequence[Series], settings: ReportSettings | None = None) -> list[Section]:
    settings = settings or ReportSettings()
    points, results = table.points(series), table.table(series, settings.pfas)
    if not points:
        return []
    drawn = [
        _point_section(point, results[results.point == point.point], number, Size(settings.inches))
        for number, point in enumerate(points[:MAX_DRAWN_POINTS], start=1)
    ]
    text = f"Only the first {len(drawn)} of {len(points)} points are drawn above."
    everything = Section(
        "Byzantine sensors: all results",
        text if len(drawn) < len(points) else "",
        [Table("byzantine", "Every point, estimator, alpha, sigma2 and P_fa.", results)],
    )
    return [*paper.sections(results, Size(settings.inches)), *drawn, everything]


def _point_section(point: PointResults, rows: pd.DataFrame, number: int, size: Size) -> Section:
    rows = curves.current(rows)
    estimators = curves.named(rows[rows.pfa == rows.pfa.min()])
    name = f"byzantine-{number}"
    caption = "Each estimator's true error in Hθ, with 95% intervals."
    items: list[Figure | Table] = [
        panels.figure(f"{name}-mse", caption, _error_panels(estimators), size),
        _error_table(f"{name}-mse-table", estimators),
        Table(
            f"{name}-estimators",
            "`negative` is the share of trials whose MSE estimate is below zero.",
            estimators[_SUMMARY].dropna(axis=1, how="all"),
        ),
    ]
    if cells := _weakest_attacks(point):
        caption = (
            "Noticing the weakest attacks, with 95% intervals. Both tests assume honest sensors, "
            "and take their thresholds from trials with no attack. Grey is chance."
        )
        row = [
            Panel(title, partial(_draw_roc, point, cells, test))
            for test, title in TEST_NAMES.items()
            if test in point.null.info.binnings
        ]
        items.append(panels.figure(f"{name}-roc", caption, [row], size))
    tests = rows[_TESTS].drop_duplicates(_TESTS[:3]).dropna(axis=1, how="all")
    items.append(Table(f"{name}-tests", "The two tests for an attack.", tests))
    return Section(f"Byzantine sensors, point {number}", table.describe(point.labels) + ".", items)


def _axes(rows: pd.DataFrame) -> tuple[str, str]:
    """What varies within a panel, and what between them."""
    return ("alpha", "sigma2") if rows.alpha.nunique() > 1 else ("sigma2", "alpha")


def _error_panels(rows: pd.DataFrame) -> list[list[Panel]]:
    (x, other), looks = _axes(rows), curves.looks(rows.estimator)
    full_rank = rows.mse.where(rows.estimator == "full_rank")
    full_rank = full_rank.groupby([rows.alpha, rows.sigma2]).transform("max")
    rows = rows.assign(**{_RATIO: rows.mse / full_rank})

    def draw(part: pd.DataFrame, y: str, axis: Axes) -> None:
        curves.draw_curves(axis, part, x, y, looks)
        if (lowest := rows[y].min()) > 0:
            margin = max((rows[y].max() / lowest) ** 0.06, 1.01)
            axis.set(yscale="log", ylim=(lowest / margin, rows[y].max() * margin))

    has_ratio = full_rank.notna().any() and rows.estimator.nunique() > 1
    return [
        [
            Panel(
                f"{curves.SYMBOLS[other]} = {value:g}" if y == "mse" else "", partial(draw, part, y)
            )
            for value, part in rows.groupby(other)
        ]
        for y in (["mse", _RATIO] if has_ratio else ["mse"])
    ]


def _error_table(name: str, rows: pd.DataFrame) -> Table:
    """A row for each estimator, and a column for each value that the curves run along."""
    x, other = _axes(rows)
    rows = rows[rows[x].isin(plots.spread(sorted(set(rows[x])), MAX_COLUMNS))]
    values = rows.pivot_table("mse", [other, "estimator"], x, sort=False)
    values = values.sort_index(axis=1).sort_index(level=0, sort_remaining=False)
    headings = {f"{x}={value:g}": f"{value:g}" for value in values}
    values = values.set_axis(list(headings), axis=1)
    decimals = decimals_for(values)
    frame = values.reset_index()
    layout = Layout(
        headings={other: curves.SYMBOLS[other], "estimator": "Estimator"} | headings,
        groups=dict.fromkeys(headings, f"MSE at {curves.SYMBOLS[x]}"),
        decimals=dict.fromkeys(headings, decimals),
        bold=best_cells(
            -frame[list(headings)], decimals, [frame[other]], ~frame.estimator.isin(_BOUNDS)
        ),
        rules=block_starts(frame, [other]),
    )
    caption = "Each estimator's true error. The best is bold, of those that are not told the truth."
    return Table(name, caption, frame, layout)


def _weakest_attacks(point: PointResults) -> list[tuple[float, float]]:
    """Strong attacks all have the same ROC. None where the null has too few trials for a curve."""
    sigma1, enough = point.config["sigma1"], point.null.tally.trials >= 10 * metrics.MIN_ALARMS
    cells = [cell for cell in point.tests if enough and (cell[0] or point.config["groups"])]
    return sorted(cells, key=lambda cell: cell[0] * abs(cell[1] ** 2 - sigma1**2))[:MAX_ROCS]


def _draw_roc(point: PointResults, cells: list[Any], test: str, axis: Axes) -> None:
    null = Null(point.distributions(point.null)[test])
    pfa = np.geomspace(null.lowest_pfa, 0.999, 80)
    axis.plot(pfa, pfa, color=plots.GREY, linestyle=":")
    for index, (alpha, sigma2) in enumerate(cells):
        found = null.alarm_rate(point.distributions(point.tests[alpha, sigma2])[test], pfa)
        label = f"α = {alpha:g}, σ₂ = {sigma2:g}"
        plots.draw_roc(axis, pfa, *found, label=label, **plots.look(index))
