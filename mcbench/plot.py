"""The report's plots, each on a matplotlib axis of your own.

Each takes the `out` folder of a run and an axis (by default pyplot's current one), and returns the
axis. `roc`, `curve`, `needed` and `heat_map` also take the table of `mcbench.run` or `load`.
Keywords pick among the results, with a value or a list each: any setting or parameter
(`nodes=500`), `detector`, and `onr` or `snr`; `pfa` is one false-alarm rate. `db=True` gives the
strengths in decibels. Seeds are pooled. Where the results leave more than one choice, an
`InputError` lists them.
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
    """Figures that are made and saved within it have the report's fonts and a paper's size.

    width: "column", "double" or a number. Both are in inches.
    """
    size = widths.inches(width), require_between("height, in inches,", height, 0.5, 30)
    own: Any = {"figure.figsize": size, "figure.constrained_layout.use": True}
    with plots.style(), mpl.rc_context(own | {"text.parse_math": True}):
        yield


def roc(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Each detector's ROC at one strength. `theory=True` adds the thesis's theory, dashed."""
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
    """`y` against "onr", "snr", a numeric setting, or a parameter of a detector or an attack.

    `y` is pd (the default), auc, error, precision, recall or recovered. For the results of
    `byzantine`, it is mse or another of their measures, and `x` is alpha, sigma2 or a setting.
    """
    if (rows := byzantine.results_meant(out, [x, y, *choice], choice.get("pfa"))) is not None:
        return user_axes.draw(axis, byzantine.curve, rows, x, y or "mse", choice)
    view = _view(out, choice, x if x in STRENGTHS else None, tables=True)
    sweep, part = view.sweep, view.drawn
    if (x := x or sweep.axis) == sweep.axis:
        require_one(part, sweep.varying)
    else:
        part = _against(view, part, x)
        require_one(part, [sweep.axis])
    return user_axes.draw(axis, curves.curve, view, _with(part, y or "pd"), x, y or "pd")


def needed(
    out: Results, axis: Axes | None = None, x: str = "nodes", pd: float = DEFAULT_PD, **choice: Any
) -> Axes:
    """The strength that each detector needs for this P_d, against a setting or a parameter."""
    view = _view(out, choice, tables=True, probes=True)
    _with(view.sweep.drawn, "pd")
    rows = pooled_needed(view.sweep, checked_target(pd, view.sweep))
    return user_axes.draw(
        axis, curves.needed, view, _against(view, rows[rows.pfa == view.sweep.pfa], x), x
    )


def heat_map(
    out: Results, axis: Axes | None = None, x: str = "nodes", value: str = "pd", **choice: Any
) -> Axes:
    """One detector's `value` over the strength and a numeric setting or parameter."""
    view = _view(out, choice, tables=True)
    part = _with(_against(view, view.drawn, x).dropna(subset=x), value)
    require_one(part, ["detector"])
    axis = user_axes.draw(axis, curves.heat_map, view, part, x, value)
    plots.set_subscripts(
        [axis.figure.colorbar(axis.images[-1], ax=axis, label=view.name(value)).ax]
    )
    return axis


def statistic(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """One detector's statistic under the null and at each strength, for the first seed."""
    view = _view(out, choice)
    require_one(part := view.drawn, [*view.sweep.varying, "detector"])
    return user_axes.draw(axis, trial_plots.statistic, view, part, np.unique(part[view.sweep.axis]))


def set_sizes(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """The sizes of the sets that one detector names."""
    view = _view(out, choice)
    require_one(part := _with(view.drawn, "error"), [*view.sweep.varying, "detector"])
    return user_axes.draw(axis, trial_plots.set_sizes, view, part, np.unique(part[view.sweep.axis]))


def named_nodes(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """The first seed's graph, coloured by how often one detector names each node when attacked."""
    view = _view(out, choice)
    sweep = view.sweep
    require_one(part := _with(view.drawn, "error"), [*sweep.varying, "detector", sweep.axis])
    part = trial_plots.of_first_seed(part)
    return user_axes.draw(axis, trial_plots.named_nodes, view, part, trial_plots.share_label(part))


def false_alarms(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """The false-alarm rate that the thesis's thresholds give, against their nominal one."""
    view = _view(out, choice)
    require_one(view.drawn, view.sweep.varying)
    if not len(part := curves.with_theory(view.drawn)):
        raise InputError("The thesis has no threshold for these detectors; run `exact`.")
    return user_axes.draw(axis, curves.false_alarms, view, part)


def throughput(out: Results, axis: Axes | None = None, **choice: Any) -> Axes:
    """Trials a second of each scenario and detector."""
    view = _view(out, choice, probes=True)
    return user_axes.draw(axis, speed.throughput, view, speed.speeds(view.sweep))


def _view(
    out: Results,
    choice: dict[str, Any],
    strength: str | None = None,
    tables: bool = False,
    probes: bool = False,
) -> View:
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


def _against(view: View, part: pd.DataFrame, key: str) -> pd.DataFrame:
    sweep = view.sweep
    require_choice("setting", key, [*sweep.settings, *sweep.options])
    if not (groups := sweep.differing_in(key, part)):
        raise InputError(f"No results differ in the number {key} alone; sweep over it first.")
    if len(groups) > 1:
        firsts = pd.concat([group.head(1) for group in groups])
        require_one(firsts, [other for other in sweep.varying if other != key])
    return groups[0]


def _with(part: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Without the detectors that have no value of the measure."""
    require_choice("measure", measure, MEASURES)
    if not len(part := part[part.groupby("detector")[measure].transform("count") > 0]):
        cause = "run more trials or raise pfa" if measure == "pd" else "no detector names nodes"
        raise InputError(f"The results have no {measure}: {cause}.")
    return part
