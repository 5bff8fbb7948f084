"""Pooled results from a folder, or from a table such as `mcbench.run` and `mcbench.load` return."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeAlias

import pandas as pd

from mcbench.detectors.registry import DETECTORS
from mcbench.errors import InputError
from mcbench.results import selection
from mcbench.results.store import Store
from mcbench.results.variants import as_labels, telling_apart
from mcbench.settings import false_alarm_rates
from mcbench.studies.detection import table
from mcbench.studies.detection.naming import FROZEN
from mcbench.studies.detection.reporting.pooling import MEASURES, PooledResults
from mcbench.studies.detection.series import STUDY, Series
from mcbench.studies.detection.study import DETECTION, STRENGTHS, own_labels, point_labels
from mcbench.studies.study import stored_series

Results: TypeAlias = str | PathLike[str] | pd.DataFrame

_OPTIONS = {option for detector in DETECTORS.values() for option in detector.options}
_OPTIONS |= {"detector_revision"}
_SETTINGS = {"graph", "instances", *FROZEN} - {"seed"}
_DEFAULTS = {"graph": "", "seed": 0, "pair": None}


def pick(results: Results, choice: dict[str, Any], axis: str | None = None) -> PooledResults:
    """`choice` has one value or several for each key that it names, and perhaps `pfa`."""
    choice = dict(choice)
    axis = axis or next((key for key in STRENGTHS if key in choice), None)
    if isinstance(results, pd.DataFrame):
        return of_table(results, choice, axis)
    pfa = choice.pop("pfa", None)
    series = selection.select(DETECTION.labelled(stored_series(DETECTION, results)), choice)
    if not any(table.pairs(series)):
        raise InputError(
            f"{results} has no trials of both the null and an attack; use `mcbench run`."
        )
    return of_series(series, Store(results), None if pfa is None else false_alarm_rates(pfa), axis)


def of_series(
    series: Sequence[Series], store: Store, pfas: Sequence[float] | None, axis: str | None = None
) -> PooledResults:
    """Without `pfas`, at each P_fa that any of the series was run for."""
    pfas = pfas or sorted({pfa for one in series for pfa in one.info.pfa})
    rows, points = table.table(series, pfas), point_labels(series)
    pairs = [pair for pair in table.pairs(series) for _ in pfas]
    attacks = [attack for attack, _ in pairs]
    rows = _with_probe_flag(rows).assign(pair=pairs, instances_drawn=rows.instances)
    of_points = as_labels(list(points.values())).drop(columns="seed").set_axis(list(points))
    settings = of_points.loc[rows.point].reset_index(drop=True)
    options = as_labels(list(map(own_labels, attacks)))
    used = [name for name in STRENGTHS if any(one.info.axis == name for one in attacks)]
    return PooledResults(rows, settings, options, axis or _axis(rows, used), series, store)


def of_table(rows: pd.DataFrame, choice: dict[str, Any], axis: str | None) -> PooledResults:
    strengths = [name for name in STRENGTHS if name in rows]
    if not {"detector", "pfa"} <= set(rows.columns) or not strengths or (axis and axis not in rows):
        raise InputError(
            f"The table needs the columns detector, pfa, and {axis or 'onr or snr'}; give what "
            "mcbench.run or mcbench.load returns."
        )
    params, used = rows.attrs.get("params", []), rows.attrs.get("axes", strengths)
    if "study" in rows:
        rows = rows[rows.study == STUDY]
    if "superseded" in rows:
        rows = rows[~rows.superseded.eq(True)]
    if not len(rows):
        raise InputError("The table has no results of `mcbench run`.")
    rows = selection.select_rows(rows, choice, "detector").reset_index(drop=True)
    rows = rows.assign(**{name: value for name, value in _DEFAULTS.items() if name not in rows})
    axis = axis or _axis(rows, [name for name in used if name in strengths] or strengths)
    within = ["detector", "seed", "pfa", axis]
    known = [name for name in rows if name in _SETTINGS | _OPTIONS or name in params]
    others = [name for name in _other_labels(rows) if name not in known + within]
    labels = as_labels(rows[telling_apart(rows, known, others, within)])
    # An option varies within a point. Without that column, it is what some detector lacks.
    by = rows.point if "point" in rows else pd.Series(0, rows.index)
    marks = labels if "point" in rows else labels == selection.UNSET
    options = [name for name in labels if name not in _SETTINGS]
    options = [k for k in options if k in _OPTIONS or marks[k].groupby(by).nunique().max() > 1]
    settings = labels.drop(columns=options)
    return PooledResults(_with_probe_flag(rows), settings, labels[options], axis)


def _with_probe_flag(rows: pd.DataFrame) -> pd.DataFrame:
    """Make the column `probe` 1 where only the search of `needed` asked for a row, and else 0.

    Pooled, it is the share of the seeds for which that is so.
    """
    return rows.assign(probe=rows["probe"].eq(True).astype(float) if "probe" in rows else 0.0)


def _other_labels(rows: pd.DataFrame) -> list[str]:
    """The columns that may be settings: all but the results, which run from `trials` to `point`."""
    results = rows.loc[:, "trials":"point"] if {"trials", "point"} <= set(rows.columns) else []
    unwanted = {*results, *STRENGTHS, "point", "pair", "fingerprint", "probe"}
    return [
        name
        for name in rows
        if name not in unwanted and str(name).partition("_")[0] not in (*MEASURES, "threshold")
    ]


def _axis(rows: pd.DataFrame, used: Sequence[str]) -> str:
    """The axis that the runs used. Where they differ or do not say, the one with fewer values."""
    return min(used or STRENGTHS, key=lambda axis: rows[axis].nunique())
