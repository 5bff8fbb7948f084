"""The report's plots, each on a matplotlib axis of your own.

Each takes the `out` folder of a run and an axis (by default pyplot's current one), and returns the
axis. Keywords pick among the results, with a value or a list each: any setting (`nodes=500`),
`detector`, and `onr` or `snr`; `pfa` is one false-alarm rate. Seeds are pooled. Where the results
leave more than one choice, an `InputError` lists them.
"""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from mcbench.errors import InputError, listed, require_between, require_choice
from mcbench.results import selection
from mcbench.results.store import Store
from mcbench.studies.detection import plots, table
from mcbench.studies.detection.pooling import MEASURES, PooledResults, asked_pfas
from mcbench.studies.detection.study import DETECTION, STRENGTHS
from mcbench.studies.study import stored_series

Folder = str | PathLike[str]


def roc(out: Folder, axis: Axes | None = None, **choice: Any) -> Axes:
    """Each detector's ROC at one strength, with the thesis's theory dashed."""
    sweep, part = _pick(out, choice)
    _require_one(part, [*sweep.varying, sweep.axis])
    return _draw(axis, plots.roc, sweep, part)


def curve(
    out: Folder, axis: Axes | None = None, x: str | None = None, y: str = "pd", **choice: Any
) -> Axes:
    """`y` (pd, auc, error, precision or recall) against "onr", "snr" or a numeric setting."""
    sweep, part = _pick(out, choice, x if x in STRENGTHS else None)
    if (x := x or sweep.axis) == sweep.axis:
        _require_one(part, sweep.varying)
    else:
        part = _against(sweep, part, x)
        _require_one(part, [sweep.axis])
    return _draw(axis, plots.curve, sweep, _with(part, y), x, y)


def heat_map(
    out: Folder, axis: Axes | None = None, x: str = "nodes", value: str = "pd", **choice: Any
) -> Axes:
    """One detector's `value` over a numeric setting and the strength."""
    sweep, part = _pick(out, choice)
    part = _with(_against(sweep, part, x), value)
    _require_one(part, ["detector"])
    axis = _draw(axis, plots.heat_map, sweep, part, x, value)
    axis.figure.colorbar(axis.images[-1], ax=axis, label=plots.NAMES.get(value, value))
    return axis


def statistic(out: Folder, axis: Axes | None = None, **choice: Any) -> Axes:
    """One detector's statistic under the null and at each strength, for the first seed."""
    sweep, part = _pick(out, choice)
    _require_one(part, [*sweep.varying, "detector"])
    return _draw(axis, plots.statistic, sweep, part)


def set_sizes(out: Folder, axis: Axes | None = None, **choice: Any) -> Axes:
    """The sizes of the sets that one detector names."""
    sweep, part = _pick(out, choice)
    _require_one(part := _with(part, "error"), [*sweep.varying, "detector"])
    return _draw(axis, plots.set_sizes, sweep, part)


def named_nodes(out: Folder, axis: Axes | None = None, **choice: Any) -> Axes:
    """The first seed's graph, coloured by how often one detector names each node."""
    sweep, part = _pick(out, choice)
    _require_one(part := _with(part, "error"), [*sweep.varying, "detector", sweep.axis])
    return _draw(axis, plots.named_nodes, Store(out), plots.of_first_seed(part))


def false_alarms(out: Folder, axis: Axes | None = None, **choice: Any) -> Axes:
    """The false-alarm rate that the thesis's thresholds give, against their nominal one."""
    sweep, part = _pick(out, choice)
    _require_one(part, sweep.varying)
    if not len(part := plots.with_theory(part)):
        raise InputError("The thesis has no threshold for these detectors; run `exact`.")
    return _draw(axis, plots.false_alarms, sweep, part)


def throughput(out: Folder, axis: Axes | None = None, **choice: Any) -> Axes:
    """Trials a second of each scenario and detector."""
    sweep, _ = _pick(out, choice)
    return _draw(axis, plots.throughput, sweep, plots.speeds(sweep))


def _pick(
    out: Folder, choice: dict[str, Any], axis: str | None = None
) -> tuple[PooledResults, pd.DataFrame]:
    pfa = choice.pop("pfa", None)
    series = selection.select(DETECTION.labelled(stored_series(DETECTION, out)), choice)
    if not any(table.pairs(series)):
        raise InputError(f"{out} has no trials of both the null and an attack; use `mcbench run`.")
    pfas = asked_pfas(series) if pfa is None else [require_between("pfa", pfa, 0, 1)]
    sweep = PooledResults(
        series, pfas, axis or next((key for key in STRENGTHS if key in choice), None)
    )
    return sweep, sweep.drawn


def _against(sweep: PooledResults, part: pd.DataFrame, key: str) -> pd.DataFrame:
    require_choice("setting", key, sweep.settings)
    if not (groups := sweep.differing_in(key, part)):
        raise InputError(f"No results differ in the number {key} alone; sweep over it first.")
    if len(groups) > 1:
        firsts = pd.concat([group.head(1) for group in groups])
        _require_one(firsts, [other for other in sweep.varying if other != key])
    return groups[0]


def _with(part: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Without the detectors that have no value of the measure."""
    require_choice("measure", measure, MEASURES)
    if not len(part := part[part.groupby("detector")[measure].transform("count") > 0]):
        cause = "run more trials or raise pfa" if measure == "pd" else "no detector names nodes"
        raise InputError(f"The results have no {measure}: {cause}.")
    return part


def _require_one(part: pd.DataFrame, keys: Iterable[str]) -> None:
    choices = [f"{key} ({_list(part[key])})" for key in keys if part[key].nunique() > 1]
    if choices:
        raise InputError(f"The results differ in {' and '.join(choices)}; choose with keywords.")


def _list(values: pd.Series) -> str:
    return listed(map(selection.shown, values.drop_duplicates()))


def _draw(axis: Axes | None, plot: Callable[..., Any], *arguments: Any) -> Axes:
    if axis is None:
        from matplotlib import pyplot

        axis = pyplot.gca()
    plot(axis, *arguments)
    handles, labels = plots.legend_entries([axis])
    if handles:
        for text in axis.legend(handles, labels, frameon=False).get_texts():
            text.set_parse_math(False)
    return axis
