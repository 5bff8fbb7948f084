"""Draws the four figures of Nagananda, Blum and Koppel, each beside the corrected model's."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.reports import panels, plots
from mcbench.reports.folder import PAGE, reserved_page
from mcbench.reports.page import Figure, Section, Table, write_page
from mcbench.reports.panels import FigureSize, Panel
from mcbench.results.measures import stacked
from mcbench.results.result import Result
from mcbench.results.rows import grouped
from mcbench.studies.byzantine.measures import OF_ESTIMATORS, SYMBOLS
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.study import stored_series

MAX_CURVES = 6
_SHARED = ["sensors", "parameters", "repeats", "sigma1", "groups", "seed"]
_TABLED = ["trials", "rank", "mse_estimate", "negative", "mse", "mse_se"]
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
    """Write a page with the paper's figures into the folder `paper` of `out`; return its path."""
    results = BYZANTINE.results(stored_series(BYZANTINE, out))
    folder, title = Path(out).expanduser() / "paper", "Byzantine sensors"
    with reserved_page(folder, "byzantine", title) as scratch:
        write_page(scratch, title, sections(results, FigureSize()))
    return folder / PAGE


def sections(results: Sequence[Result], size: FigureSize) -> list[Section]:
    """Return a section of figures for each setting that was run in the paper's three variants.

    They are its model as printed, that without the absolute value, and the corrected one.
    """
    in_cells = grouped(
        filter(_is_in_a_figure, results),
        lambda result: (result.series[0].point, result.case["alpha"], result.case["sigma2"]),
    )
    one_pfa = [at_each_pfa[0] for at_each_pfa in in_cells.values()]
    of_setting = grouped(one_pfa, lambda result: tuple(result.settings[key] for key in _SHARED))
    made = (_section(of_setting[setting], size) for setting in sorted(of_setting))
    return [section for section in made if section is not None]


def _model_of(result: Result) -> str | None:
    """Name the variant of the paper's model that a result's settings give, such as "corrected".

    Return None if they give none of the three that the figures compare.
    """
    settings = result.settings
    return _MODELS.get((settings["noise"], settings["variance"], settings["absolute"]))


def _is_in_a_figure(result: Result) -> bool:
    """Return whether a result is of the paper's estimator, on one of its designs and models."""
    has_design = result.settings["theta"] == _THETA_FOR.get(result.settings["design"])
    return result.name == "reduced_rank" and has_design and _model_of(result) is not None


def _section(results: Sequence[Result], size: FigureSize) -> Section | None:
    """Return the paper's figures for the results of one setting, or None if none can be drawn.

    A figure needs results under all three variants of the model.
    """
    items: list[Figure | Table] = []
    for number, (design, x, y, caption) in enumerate(_FIGURES, start=1):
        shown = [result for result in results if result.settings["design"] == design]
        if len(set(map(_model_of, shown))) == len(_MODELS):
            caption += " Dashed: the true MSE." if y == "mse_estimate" else ""
            line = [Panel(model, partial(_draw, shown, model, x, y)) for model in _MODELS.values()]
            items.append(
                panels.figure(f"figure-{number}", f"Figure {number}. {caption}", [line], size)
            )
    if not items:
        return None
    values = pd.DataFrame(
        {"model": _model_of(result), "design": result.settings["design"]}
        | {key: result.case[key] for key in SYMBOLS}
        | {column: result.measures.columns()[column] for column in _TABLED}
        for result in results
    )
    items.append(Table("figures", "The figures' values.", values))
    setting = "{sensors:,} sensors, {parameters:,} parameters, seed {seed}."
    text = f"{_TEXT}\n\n{setting.format_map(results[0].settings)}"
    return Section("The paper's figures", text, items)


def _draw(results: Sequence[Result], model: str, x: str, y: str, axis: Axes) -> None:
    """Draw one variant's curves of `y` against `x`, on a scale that fits all the variants."""
    other = "sigma2" if x == "alpha" else "alpha"
    curves = grouped(sorted(results, key=lambda r: r.case[x]), lambda r: r.case[other])
    heights: list[float] = []
    for index, value in enumerate(plots.spread(sorted(curves), MAX_CURVES)):
        curve = [result for result in curves[value] if _model_of(result) == model]
        places, look = [result.case[x] for result in curve], plots.look(index) | {"markersize": 3}
        band = stacked(getattr(result.measures, y).interval for result in curve)
        plots.draw_band(axis, places, *band, label=f"{SYMBOLS[other]} = {value:g}", **look)
        heights += [getattr(result.measures, y).value for result in curves[value]]
        if y == "mse_estimate":
            true_errors = [result.measures.mse.value for result in curve]
            axis.plot(places, true_errors, "--", color=look["color"], linewidth=0.8)
            heights += [result.measures.mse.value for result in curves[value]]
    low, high = np.nanmin(heights), np.nanmax(heights)
    margin = 0.05 * (high - low) or 1
    axis.set(xlabel=SYMBOLS[x], ylabel=OF_ESTIMATORS[y], ylim=(low - margin, high + margin))
