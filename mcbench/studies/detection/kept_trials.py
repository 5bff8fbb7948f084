"""The first trials of each series, row by row."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, public
from mcbench.results.store import Store
from mcbench.studies.detection import table
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.study import stored_series


@public
def load_trials(out: str | PathLike[str], point: str = "*") -> pd.DataFrame:
    """The first 10,000 trials of each detector and ONR (0 is the null), one row each.

    `named` lists the named nodes, frame by frame where a detector names each frame's own.
    `point`, from the column of `load`, picks one point of a sweep.
    """
    store = Store(out)
    found = [one for one in stored_series(DETECTION, out, point, rows=True) if not one.key.is_tail]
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
