"""The four figures of Nagananda, Blum and Koppel, each beside that of the corrected model."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mcbench.reports import plots
from mcbench.reports.page import Figure, Section, Table, write_page
from mcbench.results import metrics
from mcbench.studies.byzantine import table
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.study import stored_series

SYMBOLS = {"alpha": "α", "sigma2": "σ₂", "rank": "rank r*", "mse_estimate": "MSE estimate"}
MAX_CURVES = 6
_SHARED = ["sensors", "parameters", "repeats", "sigma1", "groups", "seed"]
_THETA_FOR = {"gaussian": "gaussian", "positive": "uniform"}
# By noise, variance and absolute value.
_MODELS = {
    ("averaged", "paper", True): "as printed",
    ("averaged", "paper", False): "without the absolute value",
    ("mixture", "actual", False): "corrected",
}
# The design, the two axes, and the caption.
_FIGURES = [
    ("gaussian", "alpha", "rank", "The chosen rank against the fraction of attacked sensors."),
    ("gaussian", "sigma2", "rank", "The chosen rank against the attacked sensors' noise."),
    ("gaussian", "alpha", "mse_estimate", "The MSE estimate where H has both signs."),
    ("positive", "alpha", "mse_estimate", "The MSE estimate where H and θ are positive."),
]
_TEXT = (
    "After Nagananda, Blum and Koppel, “Reduced-rank Least Squares Parameter Estimation in the "
    "Presence of Byzantine Sensors”. On the left is the model as printed: every sensor has the "
    "average of honest and attacked noise, and the rank brings the MSE estimate nearest to zero. "
    "In the middle, the rank minimises the estimate instead. On the right, each sensor is also "
    "either honest or attacked."
)


def write_figures(out: str | PathLike[str]) -> Path:
    found = sections(table.table(stored_series(BYZANTINE, out)))
    return write_page(Path(out).expanduser() / "paper", "Byzantine sensors", found)


def sections(results: pd.DataFrame) -> list[Section]:
    """One for each setting that has been run under all the models."""
    rows = results[
        (results.estimator == "reduced_rank") & (results.theta == results.design.map(_THETA_FOR))
    ].drop_duplicates(["point", "alpha", "sigma2"])
    switches = zip(rows.noise, rows.variance, rows.absolute, strict=True)
    rows = rows.assign(model=[_MODELS.get(each) for each in switches]).dropna(subset="model")
    found = [_section(setting) for _, setting in rows.groupby(_SHARED)]
    return [section for section in found if section is not None]


def draw_mean(axis: Axes, rows: pd.DataFrame, x: str, y: str, **line: Any) -> Line2D:
    """A column against another, with its 95% interval."""
    rows = rows.sort_values(x)
    margin = metrics.Z * rows[f"{y}_se"]
    return plots.draw_band(axis, rows[x], rows[y], rows[y] - margin, rows[y] + margin, **line)


def _section(rows: pd.DataFrame) -> Section | None:
    items: list[Figure | Table] = []
    for number, (design, x, y, caption) in enumerate(_FIGURES, start=1):
        shown = rows[rows.design == design]
        if shown.model.nunique() == len(_MODELS):
            caption += " Dashed: the true MSE." if y == "mse_estimate" else ""
            draw = partial(_draw, shown, x, y)
            items.append(Figure(f"figure-{number}", f"Figure {number}. {caption}", draw))
    if not items:
        return None
    columns = ["model", "design", "alpha", "sigma2", "trials", "rank", "mse_estimate", "negative"]
    items.append(Table("figures", "The figures' values.", rows[[*columns, "mse", "mse_se"]]))
    first = rows.iloc[0]
    setting = f"{first.sensors:,} sensors, {first.parameters:,} parameters, seed {first.seed}."
    return Section("The paper's figures", f"{_TEXT}\n\n{setting}", items)


def _draw(rows: pd.DataFrame, x: str, y: str, figure: matplotlib.figure.Figure) -> None:
    across = "sigma2" if x == "alpha" else "alpha"
    figure.set_size_inches(9.6, 3.4)
    axes = figure.subplots(1, len(_MODELS), sharey=True)
    legend = {}
    for axis, model in zip(axes, _MODELS.values(), strict=True):
        for index, value in enumerate(plots.spread(sorted(set(rows[across])), MAX_CURVES)):
            curve = rows[(rows.model == model) & (rows[across] == value)].sort_values(x)
            line = draw_mean(axis, curve, x, y, **plots.look(index))
            legend[f"{SYMBOLS[across]} = {value:g}"] = line
            if y == "mse_estimate":
                axis.plot(curve[x], curve.mse, "--", color=line.get_color(), linewidth=0.9)
        axis.set(xlabel=SYMBOLS[x], title=model)
    axes[0].set_ylabel(SYMBOLS[y])
    figure.legend(legend.values(), legend, loc="outside right center")
