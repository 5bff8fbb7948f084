"""The four figures of Nagananda, Blum and Koppel, each beside that of the corrected model."""

from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from mcbench.reports import panels, plots
from mcbench.reports.folder import PAGE, reserved_page
from mcbench.reports.page import Figure, Section, Table, write_page
from mcbench.reports.panels import Panel, Size
from mcbench.results import metrics
from mcbench.studies.byzantine import table
from mcbench.studies.byzantine.curves import MEASURES, SYMBOLS
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.study import stored_series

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
    found = sections(table.table(stored_series(BYZANTINE, out)), Size())
    folder, title = Path(out).expanduser() / "paper", "Byzantine sensors"
    with reserved_page(folder, "byzantine", title) as scratch:
        write_page(scratch, title, found)
    return folder / PAGE


def sections(results: pd.DataFrame, size: Size) -> list[Section]:
    """One for each setting that has been run under all the models."""
    rows = results[
        (results.estimator == "reduced_rank") & (results.theta == results.design.map(_THETA_FOR))
    ].drop_duplicates(["point", "alpha", "sigma2"])
    switches = zip(rows.noise, rows.variance, rows.absolute, strict=True)
    rows = rows.assign(model=[_MODELS.get(each) for each in switches]).dropna(subset="model")
    found = [_section(setting, size) for _, setting in rows.groupby(_SHARED)]
    return [section for section in found if section is not None]


def _section(rows: pd.DataFrame, size: Size) -> Section | None:
    items: list[Figure | Table] = []
    for number, (design, x, y, caption) in enumerate(_FIGURES, start=1):
        shown = rows[rows.design == design]
        if shown.model.nunique() == len(_MODELS):
            caption += " Dashed: the true MSE." if y == "mse_estimate" else ""
            row = [Panel(model, partial(_draw, shown, model, x, y)) for model in _MODELS.values()]
            items.append(
                panels.figure(f"figure-{number}", f"Figure {number}. {caption}", [row], size)
            )
    if not items:
        return None
    columns = ["model", "design", "alpha", "sigma2", "trials", "rank", "mse_estimate", "negative"]
    items.append(Table("figures", "The figures' values.", rows[[*columns, "mse", "mse_se"]]))
    first = rows.iloc[0]
    setting = f"{first.sensors:,} sensors, {first.parameters:,} parameters, seed {first.seed}."
    return Section("The paper's figures", f"{_TEXT}\n\n{setting}", items)


def _draw(rows: pd.DataFrame, model: str, x: str, y: str, axis: Axes) -> None:
    other = "sigma2" if x == "alpha" else "alpha"
    values = plots.spread(sorted(set(rows[other])), MAX_CURVES)
    for index, value in enumerate(values):
        curve = rows[(rows.model == model) & (rows[other] == value)].sort_values(x)
        margin, look = metrics.Z * curve[f"{y}_se"], plots.look(index) | {"markersize": 3}
        label = f"{SYMBOLS[other]} = {value:g}"
        plots.draw_band(
            axis, curve[x], curve[y], curve[y] - margin, curve[y] + margin, label=label, **look
        )
        if y == "mse_estimate":
            axis.plot(curve[x], curve.mse, "--", color=look["color"], linewidth=0.8)
    of_all_models = rows.loc[rows[other].isin(values), [y, "mse" if y == "mse_estimate" else y]]
    low, high = of_all_models.min().min(), of_all_models.max().max()
    margin = 0.05 * (high - low) or 1
    axis.set(xlabel=SYMBOLS[x], ylabel=MEASURES[y], ylim=(low - margin, high + margin))
