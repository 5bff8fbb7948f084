"""Measures against a strength, a setting or P_fa, each on one axis. `part` is some pooled rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from mcbench.reports import plots
from mcbench.results import metrics
from mcbench.results.seeds import estimate_in, mean_of_rates
from mcbench.studies.detection import table
from mcbench.studies.detection.reporting.view import NAMES, View
from mcbench.studies.detection.series import Series

MAX_NUMBERED = 6  # rows and columns of a heat map that shows its values
MAX_THEORY_SEEDS = 10


def roc(axis: Axes, view: View, part: pd.DataFrame) -> None:
    """One scenario at one strength, down to the P_fa that every seed's null can measure."""
    lowest, looks = 0.5, {}
    for row in part.itertuples():
        nulls = [view.sweep.null(null) for _, null in row.pairs]
        pfas = _pfas(max(null.lowest_pfa for null in nulls))
        seeds = [
            null.alarm_rate(table.distribution(attack), pfas)
            for (attack, _), null in zip(row.pairs, nulls, strict=True)
        ]
        looks[row.detector] = view.look(axis, row.detector)
        plots.draw_roc(axis, pfas, *mean_of_rates(seeds), **looks[row.detector])
        lowest = min(lowest, pfas[0])
    for row in with_theory(part).itertuples() if view.theory else ():
        pfas, look = _kept_pfas(row.pairs), looks[row.detector]
        theory = _theory(row.pairs, pfas, "pd_theory").mean(axis=0)
        look.update(label=f"{look['label']}: the thesis's theory", linestyle="--", markevery=0.3)
        axis.plot(pfas, theory, **look)
    axis.set_xlim(lowest, 1)


def tabled_roc(axis: Axes, view: View, part: pd.DataFrame) -> None:
    """As `roc`, at the false-alarm rates that the rows have."""
    for detector, rows in part.sort_values("pfa").groupby("detector", sort=False):
        plots.draw_roc(axis, rows.pfa, *estimate_in(rows, "pd"), **view.look(axis, detector))


def false_alarms(axis: Axes, view: View, part: pd.DataFrame) -> None:
    """One scenario: the rate that the thesis's thresholds give, against the rate they promise."""
    for row in with_theory(part).drop_duplicates("detector").itertuples():
        pfas, look = _kept_pfas(row.pairs), view.look(axis, row.detector)
        real = _theory(row.pairs, pfas, "pfa_theory")
        plots.draw_roc(axis, pfas, real.mean(axis=0), real.min(axis=0), real.max(axis=0), **look)
    promise = _pfas(min(_kept_pfas(pairs)[0] for pairs in part.pairs))
    axis.plot(promise, promise, ":", color=plots.GREY, label="as promised")
    axis.set(xlabel="nominal P_fa", ylabel="real false-alarm rate", xlim=(None, 1))


def curve(axis: Axes, view: View, part: pd.DataFrame, x: str, y: str) -> None:
    """A measure against the strength, a setting or an option. No line joins two graph files."""
    places = view.scaled(x, part[x])
    for own, look in _curves_of(axis, view, part, x):
        values = np.array(estimate_in(part.iloc[own], y))
        plots.draw_curve(axis, places[own], values, places, **look)
    plots.scale_x(axis, places, linear=view.in_db(x))
    axis.set(xlabel=view.name(x), ylabel=view.name(y))
    top = np.nan_to_num(part[["error", "error_high"]].max().max()) or 1 if y == "error" else 1
    axis.set_ylim(0.45 if y == "auc" and part.auc_low.min() > 0.45 else -0.02 * top, 1.03 * top)


def needed(axis: Axes, view: View, part: pd.DataFrame, x: str) -> None:
    """Rows of `pooled_needed`. A dotted bar is a bracket, and a triangle one of its ends."""
    y = view.sweep.axis
    places = part[x].to_numpy(float)
    for own, look in _curves_of(axis, view, part, x):
        value, low, high = estimate_in(part.iloc[own], y)
        low, high = (np.where((end > 0) & (end < np.inf), end, np.nan) for end in (low, high))
        value, low, high = view.scaled(y, [value, low, high])
        plots.draw_curve(axis, places[own], np.array([value, low, high]), places, **look)
        if (open_ := np.isnan(value)).any():
            at, low, high = places[own][open_], low[open_], high[open_]
            at = np.nan_to_num(at, nan=np.nanmin(places))  # it lacks the parameter
            axis.vlines(at, low, high, look["color"], ":")
            for ends, marker in (low, "2"), (high, "1"):
                axis.plot(at, ends, marker, color=look["color"], markersize=6)
            if open_.all():
                axis.plot([], [], **look)
    if part[y].isna().any():
        axis.plot([], [], ":", color=plots.GREY, marker="2", label="only bracketed")
    if not view.in_db(y):
        axis.set_yscale("log")
        plots.plain_log_ticks(axis.yaxis)
    plots.scale_x(axis, places)
    axis.set(xlabel=x, ylabel=f"{view.name(y)} for P_d = {part.pd.iloc[0]:g}\n{view.at_pfa}")


def heat_map(axis: Axes, view: View, part: pd.DataFrame, x: str, y: str) -> AxesImage:
    """One detector's measure over a setting and the strength. Empty cells are white."""
    strength = view.sweep.axis
    cells = part.pivot(index=strength, columns=[x, "scenario"], values=y).sort_index(axis=1)
    top = part.error.max() if y == "error" else 1
    image = axis.imshow(
        cells.to_numpy(float), plots.COLOUR_MAP, vmin=0, vmax=top, origin="lower", aspect="auto"
    )
    across = [f"{value:.7g}" for value, _ in cells.columns]
    up = [view.number(strength, value) for value in cells.index]
    room = max(int(0.8 * plots.letters_across(axis)) // (max(map(len, across)) + 1), 1)
    for side, labels, most in (axis.xaxis, across, room), (axis.yaxis, up, 10):
        step = -(-len(labels) // most)
        side.set_ticks(range(0, len(labels), step), labels[::step])
    if max(cells.shape) <= MAX_NUMBERED:
        for (row, column), value in np.ndenumerate(cells):
            colour = "white" if value < 0.6 * top else "black"
            text = f"{value:.2f}" if value == value else "–"
            axis.text(
                column, row, text, ha="center", va="center", color=colour, size=6, in_layout=False
            )
    axis.set(xlabel=NAMES.get(x, x), ylabel=view.name(strength))
    axis.grid(False)
    return image


def with_theory(part: pd.DataFrame) -> pd.DataFrame:
    return part[part.pfa_theory.notna()]


def _curves_of(
    axis: Axes, view: View, part: pd.DataFrame, x: str
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Yield the positions of each curve's rows, and its look. Each graph file has its own curve."""
    looks = {}
    for (detector, _), own in part.groupby(["detector", "graph"], sort=False).indices.items():
        if detector not in looks:
            looks[detector] = view.look(axis, detector, x)
        yield own, looks[detector]


def _pfas(lowest: float) -> np.ndarray:
    return np.geomspace(min(lowest, 0.5), 0.999, 40)


def _kept_pfas(pairs: list[tuple[Series, Series]]) -> np.ndarray:
    return _pfas(metrics.MIN_ALARMS / min(null.tally.trials for _, null in pairs))


def _theory(pairs: list[tuple[Series, Series]], pfas: np.ndarray, name: str) -> np.ndarray:
    """[seeds, P_fa]"""
    return np.array([table.theory(*pair, list(pfas))[name] for pair in pairs[:MAX_THEORY_SEEDS]])
