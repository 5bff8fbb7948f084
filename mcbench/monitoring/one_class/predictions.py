"""`mcbench novelty --detector`: a saved detector's verdict on each row of unlabelled files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mcbench.engine.devices import Hardware
from mcbench.files.tables.access import naming
from mcbench.files.tables.readings import read_table
from mcbench.files.writing import writing
from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.detector import NoveltyDetector
from mcbench.reports.exports import write_csv

log = logging.getLogger(__name__)


def apply(
    detector: NoveltyDetector, files: Sequence[str], out: Path, day_first: bool | None = None
) -> pd.DataFrame:
    """Judge each row of unlabelled files, and write `predictions` as Parquet and CSV."""
    log.info("Running on %s.", Hardware.choose(detector.device))
    frames = []
    for file in files:
        table = read_table(file, day_first=day_first)
        with naming(file):
            scores = detector.group_scores(table)
        fused = criteria.fuse(scores.to_numpy(), detector.tie)
        frame = pd.DataFrame({"file": file, "row": scores.index + 1})
        if table.times is not None:
            frame["time"] = table.times.astype(str)
        frame = frame.assign(attack=fused < 0, votes=(scores < 0).sum(axis=1), score=fused)
        frames.append(frame.join(scores.add_prefix("score_")))
    predictions = pd.concat(frames, ignore_index=True)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        predictions.to_parquet(out / "predictions.parquet")
        write_csv(predictions, out / "predictions.csv")
    return predictions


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
