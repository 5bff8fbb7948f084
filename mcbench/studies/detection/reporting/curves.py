"""Draws measures against a strength, a setting or P_fa, each on one axis, from pooled rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from mcbench.reports import plots
from mcbench.reports.sweep_view import Rows
from mcbench.results import metrics
from mcbench.results.measures import stacked
from mcbench.results.rows import Row, by_title, values_of
from mcbench.results.seeds import mean_of_rates
from mcbench.studies.detection import rates
from mcbench.studies.detection.reporting.sweep import pairs_of, under_null
from mcbench.studies.detection.reporting.view import View
from mcbench.studies.detection.theory import Theory, theory

MAX_NUMBERED = 6  # rows and columns of a heat map that shows its values
MAX_THEORY_SEEDS = 10


def roc(axis: Axes, view: View, rows: Rows) -> None:
    """Draw the ROCs of one scenario and strength, down to the P_fa that every seed can measure."""
    lowest, looks = 0.5, {}
    for row in rows:
        nulls = [under_null(seed) for seed in row.seeds]
        pfas = _pfas_from(max(null.lowest_pfa for null in nulls))
        seeds = [
            rates.detection_rate(*pair, null, pfas)
            for pair, null in zip(pairs_of(row), nulls, strict=True)
        ]
        looks[row.title] = view.look(axis, row.title)
        detected = mean_of_rates(seeds) if len(seeds) > 1 else seeds[0]
        plots.draw_roc(axis, pfas, *detected, **looks[row.title])
        lowest = min(lowest, pfas[0])
    for row in with_theory(rows) if view.theory else ():
        pfas, look = _plain_pfas(row), looks[row.title]
        look.update(label=f"{look['label']}: the thesis's theory", linestyle="--", markevery=0.3)
        axis.plot(pfas, _theory_of_seeds(row, pfas).pd.mean(axis=0), **look)
    axis.set_xlim(lowest, 1)


def tabled_roc(axis: Axes, view: View, rows: Rows) -> None:
    """Draw ROCs that have a point only at each false-alarm rate of the rows."""
    for title, points in by_title(sorted(rows, key=lambda row: row["pfa"])).items():
        detected = stacked(row.interval("pd") for row in points)
        plots.draw_roc(axis, [row["pfa"] for row in points], *detected, **view.look(axis, title))


def false_alarms(axis: Axes, view: View, rows: Rows) -> None:
    """Draw the rate that the thesis's thresholds give in one scenario, against the promised one."""
    for title, (row, *_) in by_title(with_theory(rows)).items():
        pfas, look = _plain_pfas(row), view.look(axis, title)
        real = _theory_of_seeds(row, pfas).pfa
        plots.draw_roc(axis, pfas, real.mean(axis=0), real.min(axis=0), real.max(axis=0), **look)
    promise = _pfas_from(min(_plain_pfas(row)[0] for row in rows))
    axis.plot(promise, promise, ":", color=plots.GREY, label="as promised")
    axis.set(xlabel="nominal P_fa", ylabel="real false-alarm rate", xlim=(None, 1))


def curve(axis: Axes, view: View, rows: Rows, x: str, y: str) -> None:
    """Draw a measure against the strength, a setting or a parameter, over the measure's range."""
    view.draw_curves(axis, rows, x, y)
    values = np.array(stacked(row.interval(y) for row in rows if row.has(y)))
    top = _top_of(y, values)
    is_above_chance = y == "auc" and (values[1] > 0.45).all()
    axis.set_ylim(0.45 if is_above_chance else -0.02 * top, 1.03 * top)


def needed(axis: Axes, view: View, rows: Rows, x: str) -> None:
    """Draw the strength that each detector needs to reach the target P_d, against `x`.

    A dotted bar is a bracket, and a fork its end.
    """
    y, every_place = view.sweep.axis, view.places(rows, x)
    for points, look in view.curves(axis, rows, x):
        value, *ends = stacked(row.interval(y) for row in points)
        low, high = (np.where((end > 0) & (end < np.inf), end, np.nan) for end in ends)
        strengths, places = view.scaled(y, [value, low, high]), view.places(points, x)
        plots.draw_curve(axis, places, strengths, every_place, **look)
        if (is_open := np.isnan(value)).any():
            # A detector that lacks the parameter has its bracket at the left edge.
            places = np.nan_to_num(places[is_open], nan=np.nanmin(every_place))
            _, low, high = strengths[:, is_open]
            axis.vlines(places, low, high, look["color"], ":")
            for end, marker in (low, "2"), (high, "1"):
                axis.plot(places, end, marker, color=look["color"], markersize=6)
        if is_open.all():
            axis.plot([], [], **look)
    if not all(row.has(y) for row in rows):
        axis.plot([], [], ":", color=plots.GREY, marker="2", label="only bracketed")
    if not view.in_db(y):
        axis.set_yscale("log")
        plots.plain_log_ticks(axis.yaxis)
    plots.scale_x(axis, every_place)
    axis.set(xlabel=x, ylabel=f"{view.name(y)} for P_d = {rows[0].measures.pd:g}\n{view.at_pfa}")


def heat_map(axis: Axes, view: View, rows: Rows, x: str, y: str) -> AxesImage:
    """Draw one detector's measure over a setting and the strength. Empty cells are white."""
    strength = view.sweep.axis
    strengths = sorted(values_of(rows, strength))
    columns = sorted({(row[x], row.scenario) for row in rows})
    cells = np.full((len(strengths), len(columns)), np.nan)
    for row in rows:
        cells[strengths.index(row[strength]), columns.index((row[x], row.scenario))] = row.value(y)
    top = _top_of(y, cells)
    image = axis.imshow(cells, plots.COLOUR_MAP, vmin=0, vmax=top, origin="lower", aspect="auto")

    across = [f"{value:.7g}" for value, _ in columns]
    up = [view.number(strength, value) for value in strengths]
    room = max(int(0.8 * plots.letters_across(axis)) // (max(map(len, across)) + 1), 1)
    for side, labels, most in (axis.xaxis, across, room), (axis.yaxis, up, 10):
        step = -(-len(labels) // most)
        side.set_ticks(range(0, len(labels), step), labels[::step])
    if max(cells.shape) <= MAX_NUMBERED:
        _write_values(axis, cells, top)
    axis.set(xlabel=view.name(x), ylabel=view.name(strength))
    axis.grid(False)
    return image


def with_theory(rows: Rows) -> list[Row]:
    """Return the rows of the detectors for which the thesis has a formula."""
    return [row for row in rows if row.has("pfa_theory")]


def _write_values(axis: Axes, cells: np.ndarray, top: float) -> None:
    """Write each value of a heat map in its cell, in white on the dark ones."""
    for (up, across), value in np.ndenumerate(cells):
        colour = "white" if value < 0.6 * top else "black"
        text = "–" if np.isnan(value) else f"{value:.2f}"
        axis.text(across, up, text, ha="center", va="center", color=colour, size=6, in_layout=False)


def _top_of(measure: str, values: np.ndarray) -> float:
    """Return the top of a measure's scale: 1 for a rate, and the highest value for the error."""
    if measure != "error":
        return 1.0
    return float(np.nanmax(values, initial=0)) or 1.0


def _pfas_from(lowest: float) -> np.ndarray:
    """Return the false-alarm rates at which a ROC is drawn, from this one up."""
    return np.geomspace(min(lowest, 0.5), 0.999, 40)


def _plain_pfas(row: Row) -> np.ndarray:
    """Return false-alarm rates down to the lowest that the plain trials of every seed reach."""
    return _pfas_from(metrics.MIN_ALARMS / min(null.tally.trials for _, null in pairs_of(row)))


def _theory_of_seeds(row: Row, pfas: np.ndarray) -> Theory:
    """Return the thesis's theory for a row's first seeds, with each part as [seeds, P_fa]."""
    seeds = [theory(*pair, pfas) for pair in pairs_of(row)[:MAX_THEORY_SEEDS]]
    return Theory(*np.swapaxes(seeds, 0, 1))
