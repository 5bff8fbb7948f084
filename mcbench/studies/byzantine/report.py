"""The report's sections for `mcbench byzantine`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.reports import plots
from mcbench.reports.page import Figure, Section, Table
from mcbench.results import metrics
from mcbench.studies.byzantine import paper, table
from mcbench.studies.byzantine.series import Series
from mcbench.studies.byzantine.settings import ESTIMATORS
from mcbench.studies.byzantine.table import TEST_NAMES, PointResults

MAX_DRAWN_POINTS = 8
MAX_PANELS, MAX_ROCS = 6, 6
_SUMMARY = ["estimator", "alpha", "sigma2", "trials", "mse", "mse_se", "rank", "mse_estimate"]
_SUMMARY += ["negative", "precision", "recall"]
_TESTS = ["alpha", "sigma2", "pfa"] + [f"{t}_{rate}" for t in TEST_NAMES for rate in ("pd", "auc")]


def sections(series: Sequence[Series], pfas: Sequence[float] | None = None) -> list[Section]:
    points, results = table.points(series), table.table(series, pfas)
    if not points:
        return []
    drawn = [
        _point_section(point, n, pfas) for n, point in enumerate(points[:MAX_DRAWN_POINTS], start=1)
    ]
    text = f"Only the first {len(drawn)} of {len(points)} points are drawn above."
    everything = Section(
        "Byzantine sensors: all results",
        text if len(drawn) < len(points) else "",
        [Table("byzantine", "Every point, estimator, alpha, sigma2 and P_fa.", results)],
    )
    return [*paper.sections(results), *drawn, everything]


def _point_section(point: PointResults, number: int, pfas: Sequence[float] | None) -> Section:
    rows = pd.DataFrame(point.rows(pfas))
    estimators = rows.drop_duplicates(["estimator", "alpha", "sigma2"])
    name = f"byzantine-{number}"
    items: list[Figure | Table] = [
        Figure(
            f"{name}-mse",
            "Each estimator's true error in Hθ, with 95% intervals.",
            partial(_draw_errors, estimators),
        ),
        Table(
            f"{name}-estimators",
            "`negative` is the share of trials whose MSE estimate is below zero.",
            estimators[_SUMMARY].dropna(axis=1, how="all"),
        ),
    ]
    if cells := _weakest_attacks(point):
        items.append(
            Figure(
                f"{name}-roc",
                "Noticing the weakest attacks, with 95% intervals. Both tests assume honest "
                "sensors, and take their thresholds from trials with no attack. Grey is chance.",
                partial(_draw_rocs, point, cells),
            )
        )
    tests = rows[_TESTS].drop_duplicates(_TESTS[:3]).dropna(axis=1, how="all")
    items.append(Table(f"{name}-tests", "The two tests for an attack.", tests))
    return Section(f"Byzantine sensors, point {number}", table.describe(point.labels) + ".", items)


def _draw_errors(rows: pd.DataFrame, figure: matplotlib.figure.Figure) -> None:
    along, across = ("alpha", "sigma2") if rows.alpha.nunique() > 1 else ("sigma2", "alpha")
    values = plots.spread(sorted(set(rows[across])), MAX_PANELS)
    baseline = rows.mse.where(rows.estimator == "full_rank")
    baseline = baseline.groupby([rows.alpha, rows.sigma2]).transform("max")
    rows = rows.assign(ratio=rows.mse / baseline)
    height = 2 if baseline.notna().any() and rows.estimator.nunique() > 1 else 1
    figure.set_size_inches(max(6.4, 1.6 + 1.7 * len(values)), 1.4 + 2 * height)
    axes = figure.subplots(height, len(values), sharex=True, sharey="row", squeeze=False)
    legend = {}
    for (top, *below), value in zip(axes.T, values, strict=True):
        for name, curve in rows[rows[across] == value].groupby("estimator", sort=False):
            look = plots.look(ESTIMATORS.index(name))
            legend[name] = paper.draw_mean(top, curve, along, "mse", **look)
            for axis in below:
                axis.plot(curve[along], curve.ratio, **look)
        top.set_title(f"{paper.SYMBOLS[across]} = {value:g}")
    for axis, label in zip(axes[:, 0], ("MSE", "over that of full rank"), strict=False):
        axis.set(ylabel=label, yscale="log" if rows.mse.min() > 0 else "linear")
    figure.supxlabel(paper.SYMBOLS[along], fontsize="medium")
    figure.legend(legend.values(), legend, loc="outside right center")


def _weakest_attacks(point: PointResults) -> list[tuple[float, float]]:
    """Strong attacks all have the same ROC. None where the null has too few trials for a curve."""
    sigma1, enough = point.config["sigma1"], point.null.tally.trials >= 10 * metrics.MIN_ALARMS
    cells = [cell for cell in point.tests if enough and (cell[0] or point.config["groups"])]
    return sorted(cells, key=lambda cell: cell[0] * abs(cell[1] ** 2 - sigma1**2))[:MAX_ROCS]


def _draw_rocs(point: PointResults, cells: list[Any], figure: matplotlib.figure.Figure) -> None:
    null = point.distributions(point.null)
    pfa = np.geomspace(metrics.MIN_ALARMS / point.null.tally.trials, 0.999, 80)
    figure.set_size_inches(8.4, 3.4)
    axes: Sequence[Axes] = list(figure.subplots(1, len(null), sharey=True, squeeze=False)[0])
    for axis, test in zip(axes, [test for test in TEST_NAMES if test in null], strict=True):
        axis.plot(pfa, pfa, color=plots.GREY, linestyle=":")
        for index, (alpha, sigma2) in enumerate(cells):
            attack = point.distributions(point.tests[alpha, sigma2])[test]
            found = metrics.alarm_rate(attack, null[test], pfa)
            label = f"α = {alpha:g}, σ₂ = {sigma2:g}"
            plots.draw_roc(axis, pfa, *found, label=label, **plots.look(index))
        axis.set_title(TEST_NAMES[test])
        axis.label_outer()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
