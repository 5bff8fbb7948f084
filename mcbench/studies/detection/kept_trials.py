"""Reads the first trials of each series, row by row."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, public
from mcbench.results.frames import frame_of, label_cells
from mcbench.results.result import Result, free_names, with_distinct_labels
from mcbench.results.store import Store
from mcbench.studies.detection.evaluation import as_drawn, settings_of, strengths
from mcbench.studies.detection.measures import SCHEMA, DetectionMeasures
from mcbench.studies.detection.series import Series
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.study import stored_series


@public
def load_trials(out: str | PathLike[str], point: str = "*") -> pd.DataFrame:
    """Return the first 10,000 trials of each detector and strength, with a row for each trial.

    Args:
        out: The `out` folder of `mcbench.run`.
        point: A value from the column `point` of `mcbench.load`, to read one point of a sweep.

    Returns:
        A table with the labels of `mcbench.load`, where the null has ONR 0, and with `trial`,
        `statistic` and `named`. That lists the named nodes, frame by frame where a detector names
        each frame's own.

    Example:
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="energy", snr=2, trials=1000, out=out)
        ...     trials = mcbench.load_trials(out)
        >>> trials.groupby("snr").statistic.count().to_dict()
        {0.0: 1000, 2.0: 1000}
    """
    stored = stored_series(DETECTION, out, point, rows=True)
    if not (plain := [series for series in stored if not series.key.is_tail]):
        raise InputError(
            f"There are no results of `mcbench run` in {out}; only it keeps single trials."
        )
    read_graph = lru_cache(1)(Store(out).read_graph)
    statistics = [series.tally.rows["statistic"] for series in plain]
    named: list[Any] = []
    for series, statistic in zip(plain, statistics, strict=True):
        if (members := series.tally.rows.get("members")) is None:
            named += [np.nan] * len(statistic)
        else:
            graph = read_graph(series.config["graph_hash"])
            named += _names(members, graph.labels if graph else range(series.config["nodes"]))
    columns = {
        "trial": np.concatenate([np.arange(len(statistic)) for statistic in statistics]),
        "statistic": np.concatenate(statistics),
        "named": pd.Series(named, dtype=object),
    }
    labels = _labels(plain)
    labels = labels.rename(columns=free_names(list(labels), columns))
    trials = labels.take(labels.index.repeat(list(map(len, statistics))))
    return trials.reset_index(drop=True).assign(**columns)


def _labels(series: Sequence[Series]) -> pd.DataFrame:
    """Return a row of labels for each series, nulls included."""
    settings = settings_of(series)

    def labelled(each: Series) -> Result:
        """Return a result without measures that carries the labels of one series."""
        # These two tell a detector's nulls apart.
        of_null = {k: v for k, v in each.key.stored().items() if k in ("sigma_of", "assumed")}
        params, case = each.key.options | each.key.params, strengths(each)
        of_point, tabled = settings[each.point], as_drawn(each) | of_null
        return Result(of_point, each.key.detector, params, case, DetectionMeasures, tabled=tabled)

    results = with_distinct_labels(list(map(labelled, series)), SCHEMA)
    parts = zip(*(label_cells(result, SCHEMA) for result in results), strict=True)
    return frame_of([{"point": each.point} for each in series], *parts)


def _names(members: np.ndarray, names: Sequence[Any]) -> list[Any]:
    """Return each trial's set of names, or a list of its frames' sets.

    `members` holds positions as [trials, frames or 1, width], padded with −1.
    """
    listed = [names[node] for node in members[members >= 0].tolist()]
    ends = np.cumsum((members >= 0).sum(axis=2)).tolist()
    sets, frames = [listed[start:end] for start, end in pairwise([0, *ends])], members.shape[1]
    if frames == 1:
        return sets
    return [sets[start : start + frames] for start in range(0, len(sets), frames)]
