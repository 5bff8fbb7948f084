"""Scores each row of unlabelled files with a fitted detector, and writes and sums up the scores."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from mcbench.files.tables.access import naming
from mcbench.files.tables.readings import Readings
from mcbench.monitoring.one_class import criteria, output
from mcbench.monitoring.one_class.ensemble import Ensemble
from mcbench.monitoring.one_class.settings import Source
from mcbench.monitoring.one_class.sources import name_of
from mcbench.reports.exports import write_csv


def predict(
    ensemble: Ensemble, sources: Sequence[Source], tables: Iterable[Readings]
) -> pd.DataFrame:
    """Return the alarm, votes and scores of each row of `tables`, which come from `sources`."""
    frames = []
    for name, table in zip(map(name_of, sources), tables, strict=True):
        with naming(name):
            values = ensemble.read(table)
        scores = pd.DataFrame(ensemble.group_scores(values), columns=list(ensemble.models))
        fused = criteria.fuse(scores.to_numpy(), ensemble.options.tie)
        frame = pd.DataFrame({"file": name, "row": scores.index + 1})
        if table.times is not None:
            frame["time"] = table.times.astype(str)
        frame = frame.assign(attack=fused < 0, votes=(scores < 0).sum(axis=1), score=fused)
        frames.append(frame.join(scores.add_prefix("score_")))
    return pd.concat(frames, ignore_index=True)


def write(predictions: pd.DataFrame, scratch: Path) -> None:
    """Write the predictions as Parquet and CSV, to a scratch folder that `output` gave."""
    predictions.to_parquet(scratch / output.PREDICTIONS_PARQUET)
    write_csv(predictions, scratch / output.PREDICTIONS_CSV)


def stretches(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the runs of consecutive alarms. Their ends are times if the files have any."""
    starts = (predictions.attack != predictions.attack.shift()) | (predictions.row == 1)
    row_numbers = predictions.row.astype(object)
    when = predictions.get("time", row_numbers).fillna(row_numbers)
    rows = predictions.assign(when=when, run=starts.cumsum())
    runs = rows[rows.attack].groupby("run")
    return runs.agg(
        file=("file", "first"), first=("when", "first"), last=("when", "last"), rows=("row", "size")
    )
