"""A fitted detector's score for each row of unlabelled files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from mcbench.files.tables.access import naming
from mcbench.files.tables.readings import Readings
from mcbench.files.writing import replacing, writing
from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.ensemble import Ensemble
from mcbench.monitoring.one_class.settings import Source
from mcbench.monitoring.one_class.sources import name_of
from mcbench.reports.exports import write_csv


def predict(
    ensemble: Ensemble, sources: Sequence[Source], tables: Iterable[Readings]
) -> pd.DataFrame:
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


def write(predictions: pd.DataFrame, out: Path) -> None:
    with writing(out), replacing(out / "predictions.parquet") as stream:
        predictions.to_parquet(stream)
    write_csv(predictions, out / "predictions.csv")


def stretches(predictions: pd.DataFrame) -> pd.DataFrame:
    """The runs of consecutive alarms, with their ends as times if the files have them."""
    starts = (predictions.attack != predictions.attack.shift()) | (predictions.row == 1)
    when = predictions.row.astype(object)
    alarms = predictions.assign(
        when=predictions.get("time", when).fillna(when), run=starts.cumsum()
    )
    return (
        alarms[alarms.attack]
        .groupby("run")
        .agg(
            file=("file", "first"),
            first=("when", "first"),
            last=("when", "last"),
            rows=("row", "size"),
        )
    )
