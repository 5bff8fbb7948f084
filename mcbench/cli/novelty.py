"""`mcbench novelty`"""

from __future__ import annotations

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcbench.cli import options
from mcbench.errors import InputError
from mcbench.monitoring.one_class.settings import Options, Settings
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
class CommandOptions:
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
says whether the detector passes its own test. Without labels, it sets a threshold for a false-alarm
rate. With labels, it picks one of 750 values of γ by six weighted criteria, and compares the result
with baselines. Files are CSV, ARFF, Parquet or Excel, with a row for each time.

Examples
  mcbench novelty --train clean.csv --pfa 0.01
  mcbench novelty today.csv --detector outputs/novelty/clean/detector.npz --json --exit-code
  mcbench novelty data1.csv --label marker --normal Natural
  mcbench novelty data*.arff --label marker --normal no-events --attack data-injection
  mcbench novelty june.csv --train clean.csv --label flag --normal 0 --group 'pumps=F_*,S_*' 'L_*'
""",
    Settings,
    CommandOptions,
)


def main(arguments: list[str]) -> None:
    from mcbench.cli import terminal

    given = options.parse("novelty", arguments, Settings, CommandOptions)
    command = options.take(given, CommandOptions)
    named_after = given.get("files", [given.get("train", "")])[0]
    out = Path(given.setdefault("out", options.new_folder("novelty", named_after))).expanduser()
    result: Novelty | Training | None = None
    if command.detector is not None:
        ensemble, rows = _apply(command.detector, given, out)
    else:
        result = _study(Settings(**given))
        ensemble, rows = result.detector.ensemble_, getattr(result, "predictions", None)

    if command.json:
        detector = command.detector or str(out / "detector.npz")
        terminal.echo(json.dumps({"detector": detector} | _summary(ensemble, result, rows, out)))
    else:
        if result is not None:
            _print_study(result, out)
        if rows is not None:
            _print_alarms(rows, ensemble.options.pfa, out)
    if command.exit_code and rows is not None and rows.attack.any():
        sys.exit(ALARM_STATUS)


def _study(settings: Settings) -> Novelty | Training:
    from mcbench.cli import terminal
    from mcbench.monitoring.one_class.run import study

    with terminal.progress_bar() as progress:
        return study(settings, progress)


def _apply(detector: str, given: dict[str, Any], out: Path) -> tuple[Ensemble, pd.DataFrame]:
    for one in declared(Settings):
        if one.name in given and one.name not in _FOR_SAVED_DETECTORS:
            raise InputError(
                f"{options.spelled(one)} is for training, and a saved detector is applied as it "
                "is. Leave out that option or --detector."
            )
    if "files" not in given:
        raise InputError("Give the files to score: mcbench novelty FILE --detector detector.npz.")
    from mcbench.files.tables.readings import read_table
    from mcbench.monitoring.one_class import predictions
    from mcbench.monitoring.one_class.ensemble import Ensemble

    ensemble = Ensemble.load(detector, given.get("device", Options.device))
    missing = [*ensemble.options.marks, *given.get("missing", ())]
    reading: dict[str, Any] = {name: given.get(name) for name in ("time", "day_first")}
    tables = (
        read_table(file, missing=missing, signals=ensemble.watched, **reading)
        for file in given["files"]
    )
    rows = predictions.predict(ensemble, given["files"], tables)
    predictions.write(rows, out)
    return ensemble, rows


def _summary(
    ensemble: Ensemble, result: Novelty | Training | None, rows: pd.DataFrame | None, out: Path
) -> dict[str, Any]:
    from mcbench.monitoring.one_class.predictions import stretches

    def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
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
            "predictions": str(out / "predictions.csv"),
        }
    return summary


def _print_study(result: Novelty | Training, out: Path) -> None:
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
    terminal.echo("", f"Page: {result.page}", f"Detector: {out / 'detector.npz'}")


def _print_alarms(rows: pd.DataFrame, pfa: float | None, out: Path) -> None:
    from mcbench.cli import terminal
    from mcbench.monitoring.one_class.predictions import stretches

    if len(found := stretches(rows)):
        longest = found.nlargest(MAX_STRETCHES, "rows").sort_index().astype(str)
        title = f"The {len(longest)} longest of {len(found):,} stretches of alarms"
        title = title if len(found) > len(longest) else "Alarms"
        terminal.print_table(title, list(found), longest.values)
    blank = rows.score.isna().sum()
    lines = [f"{rows.attack.sum():,} of {len(rows):,} rows look like attacks."]
    if pfa is not None and (expected := round(pfa * (len(rows) - blank))):
        lines[0] += f" At a false-alarm rate of {100 * pfa:g}%, about {expected:,} would by chance."
    if blank:
        lines.append(f"{blank:,} rows have no readings, and so no score.")
    lines.append(f"Each row's score: {out / 'predictions.csv'}")
    terminal.echo("", *lines)
