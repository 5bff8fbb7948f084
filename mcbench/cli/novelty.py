"""`mcbench novelty`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcbench.cli.options import Parser
from mcbench.errors import InputError, require_between, require_whole

if TYPE_CHECKING:
    import pandas as pd

HELP = """\
Usage: mcbench novelty FILE... --label COLUMN --normal VALUE... [OPTIONS]
       mcbench novelty FILE... --detector detector.npz

Learns the normal rows of each device with one-class SVMs for 750 values of γ, picks one by six
weighted criteria, fuses the devices by majority vote, and tests the result beside baselines.
Writes tables, a page and the detector. With --detector, judges each row of unlabelled files.
Files are CSV, ARFF, Parquet or Excel, with a row for each time.

Examples
  mcbench novelty data1.csv --label marker --normal Natural
  mcbench novelty data*.arff --label marker --normal no-events --attack data-injection
  mcbench novelty june.csv --train clean.csv --label flag --normal 0 --group 'pumps=F_*,S_*' 'L_*'
  mcbench novelty today.csv --detector outputs/novelty/june/detector.npz

Rows
  --label COLUMN        the column of labels
  --normal VALUE ...    the labels of normal rows
  --attack VALUE ...    the labels of attacks, or ranges such as 7-12; by default all others.
                        MSU/ORNL scenarios: no-events, natural-events, data-injection
  --train FILE          clean rows to train on; by default half of the normal rows
  --split blocks        test every order of the time blocks; forward: only train, validation,
                        test, in a third of the time; random: shuffled rows, with --seed 0
  --max-train 12000     more training rows are thinned evenly; up to 30,000
  --day-first, --month-first
                        how to read 04/07/16, where the files do not settle it

Columns
  --group [NAME=]PATTERN[,PATTERN] ...
                        each device's columns; by default the relays R1 to R4, or one group
  --exclude PATTERN ... columns that are no readings
  --relative-angles [PATTERN]
                        refer phase angles, in degrees, to the first in their group

The detector
  --gammas 0.002:1.5:750
                        first:last:count, or a list such as 0.01,0.1,1
  --nu 0.05             about the share of training rows left outside the boundary
  --weights NAME=W ...  accuracy=1 sensitivity=1 specificity=2 precision=2 support_vectors=2
                        false_discovery=3 (1 − precision)
  --tie normal          or attack: what an even vote counts as

  --out DIR             by default a new folder in outputs/novelty
  --device auto         or cpu, gpu
"""
MAX_STRETCHES = 15  # printed


def main(arguments: list[str]) -> None:
    parser = Parser("novelty")
    parser.add_argument("files", metavar="FILE", nargs="+")
    for name in ("label", "train", "split", "tie", "out", "device", "detector", "gammas"):
        parser.add_argument(f"--{name}")
    for name in ("normal", "attack", "exclude", "group", "weights"):
        parser.add_argument(f"--{name}", nargs="+", action="extend")
    for name, kind in (("nu", float), ("seed", int), ("max-train", int)):
        parser.add_argument(f"--{name}", type=kind)
    parser.add_argument("--relative-angles", nargs="?", const=True)
    options = vars(parser.parse_args(arguments))
    options.setdefault("out", parser.new_folder(options["files"][0]))
    (_apply if "detector" in options else _study)(options)


def _study(options: dict[str, Any]) -> None:
    if not {"label", "normal"} <= set(options):
        raise InputError(
            "Give --label COLUMN and --normal VALUE to train, or --detector FILE to apply a saved "
            "detector. See `mcbench novelty --help`."
        )
    if "group" in options:
        options["groups"] = _groups(options.pop("group"))
    for name, parse in (("weights", _weights), ("gammas", _gammas)):
        if name in options:
            options[name] = parse(options[name])

    from mcbench.cli import terminal
    from mcbench.monitoring.one_class.run import Settings, study

    with terminal.progress_bar() as progress:
        result = study(Settings(**options), progress)
    orders = len(result.orders)
    over = f", mean of {orders} orders of the time blocks" * (orders > 1)
    _print(f"One-class SVMs on the test rows{over}", result.devices)
    _print("The vote beside baselines", result.methods)
    if orders > 1:
        _print("The vote in each order; the first is the saved detector", result.by_order)
    print(f"\nPage: {result.page}\nDetector: {Path(options['out'], 'detector.npz')}")


def _apply(options: dict[str, Any]) -> None:
    if extra := set(options) - {"files", "detector", "out", "device", "day_first"}:
        raise InputError(
            f"--{min(extra).replace('_', '-')} is for training, and a saved detector is applied as "
            "it is. Leave out that option or --detector."
        )
    from mcbench.cli.terminal import print_table
    from mcbench.monitoring.one_class.detector import NoveltyDetector
    from mcbench.monitoring.one_class.predictions import apply, stretches

    detector = NoveltyDetector.load(options["detector"], options.get("device", "auto"))
    out = Path(options["out"]).expanduser()
    rows = apply(detector, options["files"], out, options.get("day_first"))
    if len(found := stretches(rows)):
        longest = found.nlargest(MAX_STRETCHES, "rows").sort_index().astype(str)
        title = f"The {len(longest)} longest of {len(found):,} stretches of alarms"
        print_table(title if len(found) > len(longest) else "Alarms", list(found), longest.values)
    print(f"\n{rows.attack.sum():,} of {len(rows):,} rows look like attacks.")
    if blank := rows.score.isna().sum():
        print(f"{blank:,} rows have no readings, and were not judged.")
    print(f"Each row's verdict: {out / 'predictions.csv'}")


def _groups(texts: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, patterns = text.partition("=")
        groups.setdefault(name, []).extend((patterns or name).split(","))
    return groups


def _weights(texts: list[str]) -> dict[str, float]:
    pairs = [pair.partition("=") for text in texts for pair in text.split(",") if pair]
    try:
        return {name.strip(): float(weight) for name, _, weight in pairs}
    except ValueError:
        raise InputError(f"--weights is {' '.join(texts)!r}; write sensitivity=2.5.") from None


def _gammas(text: str) -> Any:
    import numpy as np

    from mcbench.monitoring.one_class.sweep import MAX_GAMMAS

    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        first, last, number = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"--gammas is {text!r}; write 0.002:1.5:750 or 0.01,0.1,1.") from None
    first, last = (require_between("γ", end, 0, 1e30) for end in (first, last))
    return np.linspace(first, last, require_whole("The count of --gammas", number, 1, MAX_GAMMAS))


def _print(title: str, frame: pd.DataFrame) -> None:
    from mcbench.cli.terminal import number, print_table
    from mcbench.monitoring.one_class.criteria import TITLES

    titles = TITLES | {"false_alarm": "false alarms", "support_vectors": "SVs"}
    specs = [{"support_vectors": ",.0f", "gamma": ".3g"}.get(name, ".3f") for name in frame]
    rows = ([row[0], *map(number, row[1:], specs[1:])] for row in frame.to_numpy())
    print_table(title, [titles.get(name, name) for name in frame], rows)
