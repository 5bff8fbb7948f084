"""The results of `byzantine` as curves, one for each estimator and set of parameters."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.errors import InputError, require_choice
from mcbench.reports import plots
from mcbench.results import metrics, selection
from mcbench.results.loading import stored_records
from mcbench.results.metrics import Estimate
from mcbench.results.seeds import estimate_in, mean_of_seeds
from mcbench.results.variants import as_labels, telling_apart, variant_names
from mcbench.settings import declared, false_alarm_rates
from mcbench.studies.byzantine import table
from mcbench.studies.byzantine.series import STUDY
from mcbench.studies.byzantine.settings import ESTIMATORS, Settings
from mcbench.studies.byzantine.study import BYZANTINE
from mcbench.studies.study import own_series

SYMBOLS = {"alpha": "α", "sigma2": "σ₂"}
MEASURES = {
    "mse": "MSE",
    "rank": "rank r*",
    "mse_estimate": "MSE estimate",
    "negative": "share of negative MSE estimates",
    "precision": "precision",
    "recall": "recall",
}
TEST_MEASURES = {
    f"{test}_{rate}": f"{name} of the {title}"
    for test, title in table.TEST_NAMES.items()
    for rate, name in {"pd": "P_d", "auc": "AUC"}.items()
}
_CELL = ["alpha", "sigma2"]
_ONLY_HERE = {"estimator", *_CELL, *MEASURES, *TEST_MEASURES} - {"precision", "recall"}
_NOT_LABELS = ["study", "estimator", "seed", "pfa", "fingerprint", "superseded"]


def results_meant(
    out: str | PathLike[str] | pd.DataFrame, words: Sequence[Any], pfa: Any
) -> pd.DataFrame | None:
    """The study's table, if `out` holds no other study or the caller's words belong to this one."""
    if isinstance(out, pd.DataFrame):
        is_own = out.estimator.notna().to_numpy() if "estimator" in out else np.zeros(1, bool)
    else:
        records = stored_records(out, rows=False)
        is_own = np.array([record.study == STUDY for record in records])
    if not (is_own.all() or (is_own.any() and _ONLY_HERE & set(words))):
        return None
    if isinstance(out, pd.DataFrame):
        return out[is_own]
    pfas = None if pfa is None else false_alarm_rates(pfa)
    return table.table(own_series(BYZANTINE, records), pfas)


def curve(axis: Axes, rows: pd.DataFrame, x: str | None, y: str, choice: dict[str, Any]) -> None:
    """Seeds are pooled. An estimator that lacks the parameter `x` is a flat line."""
    require_choice("measure", y, MEASURES | TEST_MEASURES)
    if y not in rows or rows[y].isna().all():
        raise InputError(f"The results have no {y}; choose another y, or other estimators.")
    rows = selection.select_rows(current(rows), choice, "estimator")
    rows = rows[rows[y].notna()]
    if "pfa" in rows:
        by = "point" if "point" in rows else "estimator"
        rows = rows[rows.pfa == rows.groupby(by).pfa.transform("min")]
        selection.require_one(rows, ["pfa"] if y.endswith("_pd") else [])
    x = x or ("alpha" if "alpha" in rows and rows.alpha.nunique() > 1 else "sigma2")
    require_choice("setting", x, [key for key in rows if rows[key].dtype.kind in "if"])
    rows = rows.reset_index(drop=True)
    labels, parameters = _labels(rows)
    selection.require_one(labels, [key for key in labels if key not in (x, *parameters)])
    names = variant_names(rows.estimator, labels[[key for key in parameters if key != x]])
    if y in TEST_MEASURES:  # the same in the rows of all estimators
        rows = rows.drop_duplicates([x, *rows.columns.intersection(["seed"])])
        names = pd.Series(table.TEST_NAMES[y.partition("_")[0]], rows.index)
    draw_curves(axis, rows.assign(estimator=names), x, y, looks(names))


def current(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the results of code that the user has edited since."""
    return rows[~rows.superseded.eq(True)] if "superseded" in rows else rows


def named(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one P_fa. Each estimator's name gains those of its parameters that vary."""
    rows = rows.reset_index(drop=True)
    labels, parameters = _labels(rows)
    return rows.assign(estimator=variant_names(rows.estimator, labels[parameters]))


def looks(names: pd.Series) -> dict[str, int]:
    """A built-in estimator always looks the same; a user's own take the looks left over."""
    found = {name: ESTIMATORS.index(name) for name in names.unique() if name in ESTIMATORS}
    free = (index for index in range(names.nunique()) if index not in found.values())
    return found | dict(zip((n for n in names.unique() if n not in found), free, strict=False))


def draw_curves(axis: Axes, rows: pd.DataFrame, x: str, y: str, looks: dict[str, int]) -> None:
    every = rows[x].to_numpy(float)
    for name, own in rows.groupby("estimator", sort=False):
        places, groups = np.unique(own[x].to_numpy(float), return_inverse=True)
        values = np.array(mean_of_seeds(_estimate(own, y), groups))
        plots.draw_curve(axis, places, values, every, **plots.labelled_look(name, looks[name]))
    plots.scale_x(axis, every)
    axis.set(xlabel=SYMBOLS.get(x, x), ylabel=(MEASURES | TEST_MEASURES).get(y, y))
    if y == "mse" and rows.mse.max() > 10 * rows.mse.min() > 0:
        axis.set_yscale("log")
        plots.plain_log_ticks(axis.yaxis)


def _estimate(rows: pd.DataFrame, name: str) -> Estimate:
    if f"{name}_low" in rows:
        return estimate_in(rows, name)
    value = rows[name].to_numpy(float)
    margin = metrics.Z * np.asarray(rows.get(f"{name}_se", 0), float)
    return Estimate(value, value - margin, value + margin)


def _labels(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The columns that tell the rows apart, and which of them are estimators' parameters."""
    results = rows.loc[:, "trials":"point"] if {"trials", "point"} <= set(rows.columns) else []
    measures = (*MEASURES, *TEST_MEASURES)
    unwanted = {*_NOT_LABELS, *results, "point", "trials"}
    unwanted |= {name + end for name in measures for end in ("", "_se", "_low", "_high")}
    others = [key for key in rows if key not in unwanted]
    settings = {one.name for one in declared(Settings)}
    known = [key for key in others if key in settings]
    within = list(rows.columns.intersection(["estimator", "seed"]))
    labels = as_labels(rows[telling_apart(rows, known, others, within)])
    parameters = [key for key in labels if key not in known]
    return labels, parameters
