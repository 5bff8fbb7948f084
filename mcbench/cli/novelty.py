"""Runs `mcbench novelty`, which trains a detector or applies a saved one, and prints results."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcbench.cli import options
from mcbench.errors import InputError
from mcbench.files.writing import expanded
from mcbench.monitoring.one_class import output
from mcbench.monitoring.one_class.settings import DetectorOptions, NoveltySettings
from mcbench.settings import declared, setting

if TYPE_CHECKING:
    import pandas as pd

    from mcbench.monitoring.one_class.ensemble import Ensemble
    from mcbench.monitoring.one_class.result import Novelty, Training

ALARM_STATUS = 3
MAX_STRETCHES = 15  # printed
_FOR_SAVED_DETECTORS = {"files", "out", "device", "day_first", "time", "missing"}
_FORMATS = {"support_vectors": ",.0f", "gamma": ".3g", "first_row": ",", "last_row": ","}


@dataclass
class NoveltyCommandOptions:
    """These are the options that only the command line has."""

    detector: str | None = setting(
        None, "score the files with this saved detector", heading="Running", is_path=True
    )
    json: bool = setting(False, "print one JSON object in place of the tables", heading="Output")
    exit_code: bool = setting(
        False, f"exit with {ALARM_STATUS} if an unlabelled row raises an alarm"
    )


HELP = options.help_text(
    """\
Usage: mcbench novelty [FILE...] --train CLEAN [--pfa 0.01] [OPTIONS]
       mcbench novelty FILE... --label COLUMN --normal VALUE... [OPTIONS]
       mcbench novelty FILE... --detector detector.npz

Learns the normal rows of each device with one-class SVMs, fuses the devices by majority vote, and
tests the detector. Without labels, it sets a threshold for a false-alarm rate, and names columns
that drift. With labels, it picks one of 750 values of γ by six weighted criteria, and compares the
result with baselines. Files are CSV, ARFF, Parquet or Excel, with a row for each time.

Examples
  mcbench novelty --train clean.csv --pfa 0.01
  mcbench novelty today.csv --detector outputs/novelty/clean/detector.npz --json --exit-code
  mcbench novelty data1.csv --label marker --normal Natural
  mcbench novelty data*.arff --label marker --normal no-events --attack data-injection
  mcbench novelty june.csv --train clean.csv --label flag --normal 0 --group "pumps=F_*,S_*" "L_*"
""",
    NoveltySettings,
    NoveltyCommandOptions,
)


def main(arguments: list[str]) -> None:
    """Train a detector or apply a saved one, as the arguments say, and print tables or JSON."""
    from mcbench.cli import terminal

    given = options.parse("novelty", arguments, NoveltySettings, NoveltyCommandOptions)
    command = options.take(given, NoveltyCommandOptions)
    named_after = given.get("files", [given.get("train", "")])[0]
    out = expanded(given.setdefault("out", options.new_folder("novelty", named_after)))
    result: Novelty | Training | None = None
    if command.detector is not None:
        ensemble, rows = _apply(command.detector, given, out)
    else:
        result = _study(NoveltySettings(**given))
        ensemble, rows = result.detector.ensemble_, getattr(result, "predictions", None)

    if command.json:
        detector = command.detector or str(out / output.DETECTOR)
        terminal.echo(json.dumps({"detector": detector} | _summary(ensemble, result, rows, out)))
    else:
        if result is not None:
            _print_study(result, out)
        if rows is not None:
            _print_alarms(rows, ensemble.options.pfa, out)
    if command.exit_code and rows is not None and rows.attack.any():
        sys.exit(ALARM_STATUS)


def _study(settings: NoveltySettings) -> Novelty | Training:
    """Train and test a detector, with a progress bar."""
    from mcbench.cli import terminal
    from mcbench.monitoring.one_class.run import study

    with terminal.progress_bar() as progress:
        return study(settings, progress)


def _apply(detector: str, given: dict[str, Any], out: Path) -> tuple[Ensemble, pd.DataFrame]:
    """Score the given files with the detector saved at this path, and write the predictions.

    Return the detector and its predictions. Options for training are refused.
    """
    for option in declared(NoveltySettings):
        if option.name in given and option.name not in _FOR_SAVED_DETECTORS:
            raise InputError(
                f"{options.spelled(option)} is for training, and a saved detector is applied as it "
                "is. Leave out that option or --detector."
            )
    if "files" not in given:
        raise InputError("Give the files to score: mcbench novelty FILE --detector detector.npz.")
    from mcbench.files.tables.readings import read_table
    from mcbench.monitoring.one_class import predictions
    from mcbench.monitoring.one_class.ensemble import Ensemble

    ensemble = Ensemble.load(detector, given.get("device", DetectorOptions.device))
    missing = [*ensemble.options.marks, *given.get("missing", ())]
    reading: dict[str, Any] = {name: given.get(name) for name in ("time", "day_first")}
    tables = (
        read_table(file, missing=missing, signals=ensemble.watched, **reading)
        for file in given["files"]
    )
    rows = predictions.predict(ensemble, given["files"], tables)
    with output.reserved_predictions(out) as scratch:
        predictions.write(rows, scratch)
    return ensemble, rows


def _summary(
    ensemble: Ensemble, result: Novelty | Training | None, rows: pd.DataFrame | None, out: Path
) -> dict[str, Any]:
    """Return the object that `--json` prints, for a study's `result` and the predicted `rows`."""
    from mcbench.monitoring.one_class.predictions import stretches

    def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
        """Return a table as a list of rows that JSON can hold."""
        return json.loads(frame.to_json(orient="records"))  # NaN becomes null

    summary: dict[str, Any] = {
        "pfa": ensemble.options.pfa,
        "verdict": ensemble.verdict and asdict(ensemble.verdict),
    }
    if result is not None:
        summary["page"] = str(result.page)
        summary |= {name: records(getattr(result, name)) for name in result.tables}
    if rows is not None:
        summary |= {
            "alarm": bool(rows.attack.any()),
            "rows": len(rows),
            "alarm_rows": int(rows.attack.sum()),
            "blank_rows": int(rows.score.isna().sum()),
            "stretches": records(stretches(rows)),
            "predictions": str(out / output.PREDICTIONS_CSV),
        }
    return summary


def _print_study(result: Novelty | Training, out: Path) -> None:
    """Print a study's summary tables, its verdict and the paths of its files."""
    from mcbench.cli import terminal
    from mcbench.monitoring.one_class.criteria import TITLES

    titles = TITLES | {"false_alarm": "false alarms", "support_vectors": "SVs"}
    for name, title in result.tables.items():
        frame = getattr(result, name)
        formats = [_FORMATS.get(column, ".3f") for column in frame]
        cells = (
            [str(first), *map(terminal.number, others, formats[1:])]
            for first, *others in frame.itertuples(index=False)
        )
        if name != "by_order" or len(frame) > 1:
            terminal.print_table(title, [titles.get(column, column) for column in frame], cells)
    style = None if result.verdict.passed else "bold red"
    terminal.out.print(f"\n{result.verdict}", style=style, soft_wrap=True)
    terminal.echo("", f"Page: {result.page}", f"Detector: {out / output.DETECTOR}")


def _print_alarms(rows: pd.DataFrame, pfa: float | None, out: Path) -> None:
    """Print the longest stretches of alarms in the predicted `rows`, and the count of alarms."""
    from mcbench.cli import terminal
    from mcbench.monitoring.one_class.predictions import stretches

    if len(alarms := stretches(rows)):
        longest = alarms.nlargest(MAX_STRETCHES, "rows").sort_index().astype(str)
        title = "Alarms"
        if len(alarms) > len(longest):
            title = f"The {len(longest)} longest of {len(alarms):,} stretches of alarms"
        terminal.print_table(title, list(alarms), longest.values)
    blank = rows.score.isna().sum()
    lines = [f"{rows.attack.sum():,} of {len(rows):,} rows look like attacks."]
    if pfa is not None and (expected := round(pfa * (len(rows) - blank))):
        lines[0] += f" At a false-alarm rate of {100 * pfa:g}%, about {expected:,} would by chance."
    if blank:
        lines.append(f"{blank:,} rows have no readings, and so no score.")
    lines.append(f"Each row's score: {out / output.PREDICTIONS_CSV}")
    terminal.echo("", *lines)
