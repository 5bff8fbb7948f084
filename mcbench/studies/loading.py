"""Read stored results back as tables."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from itertools import pairwise
from os import PathLike
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.results.series import Series
from mcbench.results.store import Store
from mcbench.settings import false_alarm_rates
from mcbench.studies.detection import table

STUDIES = ("detection", "byzantine")


def load(out: str | PathLike[str], pfa: float | Sequence[float] | None = None) -> pd.DataFrame:
    """The results in a folder: for `run`, one row for each point, detector, ONR and P_fa.

    `pfa` evaluates them at other false-alarm rates than were asked for; no trial is run.
    """
    pfas = None if pfa is None else false_alarm_rates(pfa)
    tables = [
        study_module(study, "table").table(series, pfas)
        for study, series in by_study(stored_series(out, rows=False)).items()
    ]
    return pd.concat(tables, ignore_index=True)


def by_study(series: list[Series]) -> dict[str, list[Series]]:
    found = {study: [one for one in series if one.study == study] for study in STUDIES}
    return {study: own for study, own in found.items() if own}


def study_module(study: str, name: str) -> ModuleType:
    """Each study on the engine has a `table` and a `report` module."""
    return import_module(f"mcbench.studies.{study}.{name}")


def load_trials(out: str | PathLike[str], point: str = "*") -> pd.DataFrame:
    """The first 10,000 trials of each detector and ONR (0 is the null), one row each.

    `named` lists the named nodes, frame by frame where a detector names each frame's own.
    `point`, from the column of `load`, picks one point of a sweep.
    """
    store = Store(out)
    found = [one for one in stored_series(out, point) if one.study == table.STUDY]
    if not found:
        raise InputError(
            f"There are no results of `mcbench run` in {out}; only it keeps single trials."
        )
    read_graph = lru_cache(1)(store.read_graph)
    statistics = [one.tally.rows["statistic"] for one in found]
    named: list[Any] = []
    for one, statistic in zip(found, statistics, strict=True):
        if (members := one.tally.rows.get("members")) is None:
            named += [np.nan] * len(statistic)
        else:
            graph = read_graph(one.config["graph_hash"])
            named += _names(members, graph.labels if graph else range(one.config["nodes"]))
    labels = pd.DataFrame([{"point": one.point, **table.labels(one)} for one in found])
    trials = labels.take(labels.index.repeat(list(map(len, statistics))))
    trials.index = pd.RangeIndex(len(trials))
    trials["trial"] = np.concatenate([np.arange(len(statistic)) for statistic in statistics])
    trials["statistic"] = np.concatenate(statistics)
    trials["named"] = pd.Series(named, dtype=object)
    return trials


def _names(members: np.ndarray, names: Sequence[Any]) -> list[Any]:
    """For each trial in [trials, frames or 1, width], its set, or a list of its frames' sets."""
    listed = [names[node] for node in members[members >= 0].tolist()]
    ends = np.cumsum((members >= 0).sum(axis=2)).tolist()
    sets, frames = [listed[start:end] for start, end in pairwise([0, *ends])], members.shape[1]
    return sets if frames == 1 else [sets[at : at + frames] for at in range(0, len(sets), frames)]


def stored_series(out: str | PathLike[str], point: str = "*", rows: bool = True) -> list[Series]:
    """In the order of their settings, whatever the order in which they were run."""
    series = Store(out).read(point, rows)
    if not series:
        if point != "*":
            raise InputError(f"{out} has no point {point!r}; take one from the column of `load`.")
        raise InputError(f"There are no results in {out}; give the `out` folder of a run.")
    return sorted(series, key=_order)


def _order(series: Series) -> list[tuple[float, str]]:
    config = [value for name, value in series.config.items() if not name.endswith("_hash")]
    values = [series.study, series.info.get("graph"), *config, series.point, *series.key.values()]
    return [(v, "") if isinstance(v, int | float) else (-np.inf, str(v)) for v in values]
