"""Read stored results back as tables."""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from types import ModuleType

import numpy as np
import pandas as pd

from mcbench.errors import InputError, require_between
from mcbench.results.series import Series
from mcbench.results.store import Store
from mcbench.studies.command import distinct
from mcbench.studies.detection import table

STUDIES = ("detection", "byzantine")


def load(out: str | PathLike[str], pfa: float | Sequence[float] | None = None) -> pd.DataFrame:
    """The results in a folder: for `run`, one row for each point, detector, ONR and P_fa.

    `pfa` evaluates them at other false-alarm rates than were asked for; no trial is run.
    """
    pfas = None if pfa is None else [require_between("pfa", p, 0, 1) for p in distinct("pfa", pfa)]
    tables = [
        study_module(study, "table").table(series, pfas)
        for study, series in by_study(stored_series(out, rows=False)).items()
    ]
    return pd.concat(tables, ignore_index=True)


def by_study(series: list[Series]) -> dict[str, list[Series]]:
    return {
        s: [one for one in series if one.study == s]
        for s in STUDIES
        if s in {o.study for o in series}
    }


def study_module(study: str, name: str) -> ModuleType:
    """Each study on the engine has a `table` and a `report` module."""
    return import_module(f"mcbench.studies.{study}.{name}")


def load_trials(out: str | PathLike[str], point: str = "*") -> pd.DataFrame:
    """The first 10,000 trials of each detector and ONR (0 is the null), one row each.

    `named` lists the named nodes, frame by frame where a detector names each frame's own.
    `point`, from the column of `load`, picks one point of a sweep.
    """
    parts = []
    for series in stored_series(out, point):
        if series.study != table.STUDY:
            continue
        rows = series.tally.rows
        columns = {"trial": np.arange(len(rows["statistic"])), "statistic": rows["statistic"]}
        if "members" in rows:
            graph = Store(out).read_graph(series.config["graph_hash"])
            names = graph.labels if graph else range(series.config["nodes"])
            named = [[[names[n] for n in s if n >= 0] for s in t] for t in rows["members"].tolist()]
            columns["named"] = pd.Series([sets[0] if len(sets) == 1 else sets for sets in named])
        parts.append(pd.DataFrame({"point": series.point, **table.labels(series), **columns}))
    if not parts:
        raise InputError(
            f"There are no results of `mcbench run` in {out}; only it keeps single trials."
        )
    return pd.concat(parts, ignore_index=True)


def stored_series(out: str | PathLike[str], point: str = "*", rows: bool = True) -> list[Series]:
    """In the order of their settings, whatever the order in which they were run."""
    series = Store(out).read(point, rows)
    if not series:
        raise InputError(f"There are no results in {out}; give the `out` folder of a run.")
    return sorted(series, key=_order)


def _order(series: Series) -> list[tuple[float, str]]:
    config = [value for name, value in series.config.items() if not name.endswith("_hash")]
    values = [series.study, series.info.get("graph"), *config, series.point, *series.key.values()]
    return [(v, "") if isinstance(v, int | float) else (-np.inf, str(v)) for v in values]
