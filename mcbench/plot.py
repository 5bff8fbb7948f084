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
from matplotlib.axes import Axes
from pandas import DataFrame

from mcbench.errors import InputError, require_between
from mcbench.reports import plots, user_axes, widths
from mcbench.results.rows import values_of
from mcbench.results.selection import UNSET
from mcbench.studies.detection.reporting import curves, trial_plots
from mcbench.studies.detection.reporting import throughput as speed
from mcbench.studies.detection.reporting.needed import DEFAULT_PD, checked_target, pooled_needed
from mcbench.studies.detection.reporting.view import View, having
from mcbench.studies.registry import study_meant
from mcbench.studies.study import Results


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
    view = View.chosen(out, choice)
    sweep = view.sweep
    sweep.require_one(view.drawn, [*sweep.varying, sweep.axis])
    if sweep.store:
        return user_axes.draw(axis, curves.roc, view, view.drawn)
    if len(values_of(sweep.pooled, "pfa")) == 1 or view.theory:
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
            may also hold the results of `mcbench.byzantine` or `mcbench.delay`.
        axis: The axis to draw on; by default pyplot's current one.
        x: "onr", "snr", a numeric setting, or a parameter of a detector or an attack; by default
            the strength as the runs gave it. For `byzantine` it is "alpha", "sigma2" or a setting,
            and for `delay` "arl" (the default), "snr" or a setting.
        y: "pd" (the default), "auc", "error", "precision", "recall" or "recovered". For `byzantine`
            it is "mse" (the default) and for `delay` "delay", or another of their measures.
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
    figures = study_meant(out, [x, y, *choice]).drawing()
    return user_axes.draw(axis, figures.curve, out, x, y, choice)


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
    view = View.chosen(out, choice, probes=True)
    sweep = view.sweep
    having(sweep.drawn, "pd")
    at_any_pfa = pooled_needed(sweep, checked_target(pd, sweep))
    rows = [row for row in at_any_pfa if row["pfa"] == sweep.pfa]
    x = sweep.label_meant(x, cases=False)
    return user_axes.draw(axis, curves.needed, view, sweep.swept_over(x, rows), x)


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
    view = View.chosen(out, choice)
    x = view.sweep.label_meant(x, cases=False)
    rows = having([row for row in view.sweep.swept_over(x, view.drawn) if row[x] != UNSET], value)
    view.sweep.require_one(rows, ["detector"])
    axis = user_axes.draw(axis, curves.heat_map, view, rows, x, value)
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
    view = _view_of_trials(out, choice)
    rows = view.drawn
    view.sweep.require_one(rows, [*view.sweep.varying, "detector"])
    strengths = sorted(values_of(rows, view.sweep.axis))
    return user_axes.draw(axis, trial_plots.statistic, view, rows, strengths)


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
    view = _view_of_trials(out, choice)
    rows = having(view.drawn, "error")
    view.sweep.require_one(rows, [*view.sweep.varying, "detector"])
    strengths = sorted(values_of(rows, view.sweep.axis))
    return user_axes.draw(axis, trial_plots.set_sizes, view, rows, strengths)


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
    view = _view_of_trials(out, choice)
    sweep = view.sweep
    rows = having(view.drawn, "error")
    sweep.require_one(rows, [*sweep.varying, "detector", sweep.axis])
    rows = trial_plots.of_first_seed(rows)
    return user_axes.draw(axis, trial_plots.named_nodes, view, rows, trial_plots.share_label(rows))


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
    view = _view_of_trials(out, choice)
    view.sweep.require_one(view.drawn, view.sweep.varying)
    if not (rows := curves.with_theory(view.drawn)):
        raise InputError("The thesis has no threshold for these detectors; run `exact`.")
    return user_axes.draw(axis, curves.false_alarms, view, rows)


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
    view = _view_of_trials(out, choice, probes=True)
    return user_axes.draw(axis, speed.throughput, view, speed.speeds(view.sweep))


def _view_of_trials(out: Results, choice: dict[str, Any], probes: bool = False) -> View:
    """Pick the results for a plot that needs stored trials, and so refuse a data frame."""
    if isinstance(out, DataFrame):
        raise InputError("A table lacks the trials that this plot needs; give the `out` folder.")
    return View.chosen(out, choice, probes=probes)
