"""Draws each of the report's plots on a matplotlib axis of your own.

Each function takes the `out` folder of a run and an axis, and returns the axis. Its further
keywords, `**choice`, pick among the results, with a value or a list each: any setting or parameter
(`nodes=500`), `detector`, and `onr` or `snr`. `pfa` is one false-alarm rate, and `db=True` gives
the strengths in decibels. Seeds are pooled. Where the results leave more than one choice, an
`InputError` lists them. The panels of one figure share a legend.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.errors import InputError, require_between, require_choice
from mcbench.reports import plots, user_axes, widths
from mcbench.results.selection import require_one
from mcbench.studies.byzantine import curves as byzantine
from mcbench.studies.detection.reporting import curves, sources, trial_plots
from mcbench.studies.detection.reporting import throughput as speed
from mcbench.studies.detection.reporting.needed import DEFAULT_PD, checked_target, pooled_needed
from mcbench.studies.detection.reporting.pooling import MEASURES
from mcbench.studies.detection.reporting.sources import Results
from mcbench.studies.detection.reporting.view import View
from mcbench.studies.detection.study import STRENGTHS
from mcbench.studies.report_settings import ReportSettings


@contextmanager
def paper(width: str | float = "column", height: float = 2.6) -> Iterator[None]:
    """Give the figures that are made and saved inside it the report's fonts and a paper's size.

    Args:
        width: "column" (3.5 inches), "double" (7.16 inches) or a number of inches.
        height: The height in inches.

    Returns:
        A context manager, after which matplotlib's settings are as they were.

    Example:
        >>> from matplotlib.figure import Figure
        >>> with paper("double", height=3):
        ...     Figure().get_size_inches().tolist()
        [7.16, 3.0]
    """
    size = widths.inches(width), require_between("height, in inches,", height, 0.5, 30)
    figure: Any = {"figure.figsize": size, "figure.constrained_layout.use": True}
    with plots.style(), mpl.rc_context(figure | {"text.parse_math": True}):
        yield


def roc(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Draw each detector's ROC at one strength, on a logarithmic P_fa axis.

    Args:
        out: The `out` folder of a run, or a table as `mcbench.run` and `mcbench.load` return. A
            table gives a point only at each of its false-alarm rates.
        axis: The axis to draw on; by default pyplot's current one.
        **choice: Values that leave one scenario and one strength. `theory=True` adds the thesis's
            theory, dashed.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import pandas
        >>> table = pandas.DataFrame({"pfa": [0.01, 0.1], "pd": [0.6, 0.9]})
        >>> axis = roc(table.assign(detector="exact", nodes=50, snr=1), Figure().subplots())
        >>> axis.lines[0].get_xydata().tolist()
        [[0.01, 0.6], [0.1, 0.9]]
    """
    view = _view(out, choice, tables=True)
    sweep = view.sweep
    require_one(view.drawn, [*sweep.varying, sweep.axis])
    if sweep.store:
        return user_axes.draw(axis, curves.roc, view, view.drawn)
    if sweep.pooled.pfa.nunique() == 1 or view.theory:
        raise InputError(
            "A table gives an ROC only at its own false-alarm rates, and no theory. Give the `out` "
            "folder, or a table with several, as from mcbench.load(out, pfa=[0.001, 0.01, 0.1])."
        )
    return user_axes.draw(axis, curves.tabled_roc, view, view.results)


def curve(
    out: Results,
    axis: Axes | None = None,
    x: str | None = None,
    y: str | None = None,
    **choice: Any,
) -> Axes:
    """Draw a measure against the strength or a setting, with a curve for each detector.

    Args:
        out: The `out` folder of a run, or a table as `mcbench.run` and `mcbench.load` return. It
            may also hold the results of `mcbench.byzantine`.
        axis: The axis to draw on; by default pyplot's current one.
        x: "onr", "snr", a numeric setting, or a parameter of a detector or an attack; by default
            the strength as the runs gave it. For `byzantine` it is "alpha", "sigma2" or a setting.
        y: "pd" (the default), "auc", "error", "precision", "recall" or "recovered". For `byzantine`
            it is "mse" (the default) or another of its measures.
        **choice: Values that leave one value of everything but `x`.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import pandas
        >>> table = pandas.DataFrame(
        ...     {"nodes": [50, 50, 500, 500], "snr": [1, 2, 1, 2], "pd": [0.6, 0.95, 0.4, 0.85]}
        ... ).assign(detector="exact", pfa=0.01)
        >>> axis = curve(table, Figure().subplots(), x="nodes", snr=2)
        >>> axis.lines[0].get_xydata().tolist()
        [[50.0, 0.95], [500.0, 0.85]]
    """
    if (rows := byzantine.results_meant(out, [x, y, *choice], choice.get("pfa"))) is not None:
        return user_axes.draw(axis, byzantine.curve, rows, x, y or "mse", choice)
    view = _view(out, choice, x if x in STRENGTHS else None, tables=True)
    sweep, part = view.sweep, view.drawn
    if (x := x or sweep.axis) == sweep.axis:
        require_one(part, sweep.varying)
    else:
        part = _sweep_over(view, part, x)
        require_one(part, [sweep.axis])
    return user_axes.draw(axis, curves.curve, view, _having(part, y or "pd"), x, y or "pd")


def needed(
    out: Results, axis: Axes | None = None, x: str = "nodes", pd: float = DEFAULT_PD, **choice: Any
) -> Axes:
    """Draw the strength that each detector needs to reach a P_d, against a setting.

    Args:
        out: The `out` folder of a run, or a table as `mcbench.run` and `mcbench.load` return.
        axis: The axis to draw on; by default pyplot's current one.
        x: A numeric setting, or a parameter of a detector or an attack.
        pd: The detection rate to reach.
        **choice: Values that leave one value of every setting but `x`.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import pandas
        >>> table = pandas.DataFrame(
        ...     {"nodes": [50, 50, 500, 500], "snr": [1, 2, 1, 2], "pd": [0.6, 0.95, 0.4, 0.85]}
        ... ).assign(detector="exact", pfa=0.01)
        >>> axis = needed(table, Figure().subplots(), pd=0.8)
        >>> axis.lines[0].get_ydata().round(1).tolist()
        [1.4, 1.8]
    """
    view = _view(out, choice, tables=True, probes=True)
    _having(view.sweep.drawn, "pd")
    rows = pooled_needed(view.sweep, checked_target(pd, view.sweep))
    return user_axes.draw(
        axis, curves.needed, view, _sweep_over(view, rows[rows.pfa == view.sweep.pfa], x), x
    )


def heat_map(
    out: Results, axis: Axes | None = None, x: str = "nodes", value: str = "pd", **choice: Any
) -> Axes:
    """Draw one detector's measure over a setting and the strength, with a colour bar.

    Args:
        out: The `out` folder of a run, or a table as `mcbench.run` and `mcbench.load` return.
        axis: The axis to draw on; by default pyplot's current one.
        x: A numeric setting, or a parameter of a detector or an attack.
        value: The measure, as `y` of `curve`.
        **choice: Values that leave one detector, and one value of every setting but `x`.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import pandas
        >>> table = pandas.DataFrame(
        ...     {"nodes": [50, 50, 500, 500], "snr": [1, 2, 1, 2], "pd": [0.6, 0.95, 0.4, 0.85]}
        ... ).assign(detector="exact", pfa=0.01)
        >>> axis = heat_map(table, Figure().subplots())
        >>> axis.images[0].get_array().tolist()
        [[0.6, 0.4], [0.95, 0.85]]
    """
    view = _view(out, choice, tables=True)
    part = _having(_sweep_over(view, view.drawn, x).dropna(subset=x), value)
    require_one(part, ["detector"])
    axis = user_axes.draw(axis, curves.heat_map, view, part, x, value)
    plots.set_subscripts(
        [axis.figure.colorbar(axis.images[-1], ax=axis, label=view.name(value)).ax]
    )
    return axis


def statistic(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Draw the density of a detector's statistic under the null and at each strength.

    Args:
        out: The `out` folder of a run.
        axis: The axis to draw on; by default pyplot's current one.
        **choice: Values that leave one scenario and one detector. The lowest seed is drawn.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="exact", snr=2, trials=1000, out=out)
        ...     axis = mcbench.plot.statistic(out, Figure().subplots())
        >>> axis.get_legend_handles_labels()[1]
        ['null', 'SNR 2', 'threshold for P_fa = 0.01']
    """
    view = _view(out, choice)
    part = view.drawn
    require_one(part, [*view.sweep.varying, "detector"])
    return user_axes.draw(axis, trial_plots.statistic, view, part, np.unique(part[view.sweep.axis]))


def set_sizes(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Draw how many nodes a detector names, under the null and at each strength.

    Args:
        out: The `out` folder of a run.
        axis: The axis to draw on; by default pyplot's current one.
        **choice: Values that leave one scenario and one detector.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="exact", snr=2, trials=1000, out=out)
        ...     axis = mcbench.plot.set_sizes(out, Figure().subplots())
        >>> [bars.get_label() for bars in axis.containers]
        ['null', 'SNR 2']
    """
    view = _view(out, choice)
    part = _having(view.drawn, "error")
    require_one(part, [*view.sweep.varying, "detector"])
    return user_axes.draw(axis, trial_plots.set_sizes, view, part, np.unique(part[view.sweep.axis]))


def named_nodes(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Draw the graph, coloured by how often a detector names each node when it is attacked.

    Args:
        out: The `out` folder of a run.
        axis: The axis to draw on; by default pyplot's current one.
        **choice: Values that leave one scenario, one detector and one strength. The lowest seed is
            drawn.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="exact", snr=2, trials=1000, out=out)
        ...     axis = mcbench.plot.named_nodes(out, Figure().subplots())
        >>> axis.figure.axes[-1].get_ylabel()  # of the colour bar
        'caught when attacked'
    """
    view = _view(out, choice)
    sweep = view.sweep
    part = _having(view.drawn, "error")
    require_one(part, [*sweep.varying, "detector", sweep.axis])
    part = trial_plots.of_first_seed(part)
    return user_axes.draw(axis, trial_plots.named_nodes, view, part, trial_plots.share_label(part))


def false_alarms(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Draw the false-alarm rate that the thesis's thresholds give, against their nominal one.

    Args:
        out: The `out` folder of a run.
        axis: The axis to draw on; by default pyplot's current one.
        **choice: Values that leave one scenario.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="exact", snr=2, trials=1000, out=out)
        ...     axis = mcbench.plot.false_alarms(out, Figure().subplots())
        >>> [line.get_label() for line in axis.lines]
        ['exact', 'as promised']
    """
    view = _view(out, choice)
    require_one(view.drawn, view.sweep.varying)
    if not len(part := curves.with_theory(view.drawn)):
        raise InputError("The thesis has no threshold for these detectors; run `exact`.")
    return user_axes.draw(axis, curves.false_alarms, view, part)


def throughput(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Draw the trials a second of each scenario, detector and device.

    Args:
        out: The `out` folder of a run.
        axis: The axis to draw on; by default pyplot's current one.
        **choice: Values that pick the results; by default all are drawn.

    Returns:
        The axis.

    Example:
        >>> from matplotlib.figure import Figure
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="exact", snr=2, trials=1000, out=out)
        ...     axis = mcbench.plot.throughput(out, Figure().subplots())
        >>> axis.get_xlabel()
        'trials a second'
    """
    view = _view(out, choice, probes=True)
    return user_axes.draw(axis, speed.throughput, view, speed.speeds(view.sweep))


def _view(
    out: Results,
    choice: dict[str, Any],
    strength: str | None = None,
    tables: bool = False,
    probes: bool = False,
) -> View:
    """Load the chosen results, and remove from `choice` the keys that say how they are shown.

    `strength` is "onr" or "snr" if the plot needs that one. `tables` says whether the plot can be
    drawn from a table, and `probes` whether it can from the search of `needed` alone.
    """
    if isinstance(out, pd.DataFrame) and not tables:
        raise InputError("A table lacks the trials that this plot needs; give the `out` folder.")
    settings = ReportSettings(db=choice.pop("db", False), theory=choice.pop("theory", None))
    view = View(sources.pick(out, choice, strength), settings)
    if not (probes or len(view.drawn)):
        raise InputError(
            "These strengths were only tried by the search of needed=, and are no results. Use "
            "plot.needed, or run the strengths that you want with snr= or onr=."
        )
    return view


def _sweep_over(view: View, part: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return the one set of rows that differ in the numeric setting `key` and in no other.

    Raise an `InputError` if there is no such set, or more than one.
    """
    sweep = view.sweep
    require_choice("setting", key, [*sweep.settings, *sweep.options])
    if not (groups := sweep.differing_in(key, part)):
        raise InputError(f"No results differ in the number {key} alone; sweep over it first.")
    if len(groups) > 1:
        firsts = pd.concat([group.head(1) for group in groups])
        require_one(firsts, [other for other in sweep.varying if other != key])
    return groups[0]


def _having(part: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Drop the detectors that have no value of the measure, and raise if none is left."""
    require_choice("measure", measure, MEASURES)
    if not len(part := part[part.groupby("detector")[measure].transform("count") > 0]):
        cause = "run more trials or raise pfa" if measure == "pd" else "no detector names nodes"
        raise InputError(f"The results have no {measure}: {cause}.")
    return part
