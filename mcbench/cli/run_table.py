"""The table that `mcbench run` prints for a point."""

import math
from typing import Any

import numpy as np
import pandas as pd

from mcbench.cli import terminal
from mcbench.own.function import OwnFunction
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection.settings import Settings

Row = dict[str, Any]
Column = tuple[str, str, str]  # its heading, its name in the results and its format

_TITLE = (
    "{attack} {constraint} attack on {attacked} of {nodes:,} nodes ({graph}), {frames} frames, "
    "seed {seed}"
)
_FAR_BELOW = 0.5  # of the P_fa that was asked for; only ties leave the reached one so low


def print_results(result: pd.DataFrame, settings: Settings) -> None:
    """Of a search for the needed strength, only the answer is printed."""
    params, rows = result.attrs["params"], _rows(result)
    title, asked = _title(rows[0], settings), rows
    if settings.needed is not None:
        asked = [row for row in rows if np.isclose(row[settings.axis], settings.strengths).any()]
    if asked:
        asked = [row | {"interval": _interval(row, "pd", ".3f") or _range(row)} for row in asked]
        _print(title, asked, params, _columns(asked, settings))
    if settings.needed is not None:
        _print_needed(title, result, params, settings.needed)
    standings = {row["detector"]: row.get("standing") for row in rows}
    for detector, standing in standings.items():
        if isinstance(standing, str):
            terminal.echo(f"{detector}: {standing}")


def _print_needed(title: str, result: pd.DataFrame, params: list[str], target: float) -> None:
    from mcbench.studies.detection.reporting.needed import needed

    rows, columns = _rows(needed(result, target)), [("P_fa", "pfa", "g")]
    for axis in ("snr", "onr"):
        rows = [row | {axis: _interval(row, axis, "#.3g") or _bounds(row, axis)} for row in rows]
        columns.append((f"{axis.upper()} for P_d {target:g} (95%)", axis, "s"))
    _print(title, rows, params, columns)


def _print(title: str, rows: list[Row], params: list[str], columns: list[Column]) -> None:
    columns = [("detector", "detector", "s"), *((name, name, "") for name in params), *columns]
    shown = [column for column in columns if column[1] in rows[0]]
    terminal.print_table(
        title,
        [heading for heading, _, _ in shown],
        ([terminal.number(row[name], spec) for _, name, spec in shown] for row in rows),
    )


def _rows(frame: pd.DataFrame) -> list[Row]:
    return [dict(zip(frame, row, strict=True)) for row in frame.to_numpy()]


def _interval(row: Row, name: str, spec: str) -> str:
    """Empty where there is no value."""
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    return "" if math.isnan(value) else f"{value:{spec}} ({low:{spec}}–{high:{spec}})"


def _range(row: Row) -> str:
    """Return what is known of a P_d that failed trials have left open."""
    if math.isnan(row["pd_low"]):
        return "–"
    return f"between {row['pd_low']:.3f} and {row['pd_high']:.3f}"


def _bounds(row: Row, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    if math.isfinite(high):
        return f"between {low:.3g} and {high:.3g}"
    return f"above {low:.3g}" if low > 0 else "–"


def _title(row: Row, settings: Settings) -> str:
    if "most_attacked" in row and row["fewest_attacked"] < row["most_attacked"]:
        row = row | {"attacked": f"{row['fewest_attacked']} to {row['most_attacked']}"}
    parts = [_TITLE.format_map(row)]
    if settings.own_attack:
        parts += [
            f"{name} {terminal.number(value)}" for name, value in settings.own_attack.params.items()
        ]
    count = row["instances"]
    return ", ".join([*parts, "one attack" if count == 1 else f"averaged over {count:,} attacks"])


def _columns(rows: list[Row], settings: Settings) -> list[Column]:
    columns = [(settings.axis.upper(), settings.axis, "g"), ("P_fa", "pfa", "g")]
    if any(row["pfa_reached"] < _FAR_BELOW * row["pfa"] for row in rows):
        columns.append(("reached", "pfa_reached", ".2g"))
    if any(row.get("threshold_method") == "subset" for row in rows):
        columns.append(("threshold by", "threshold_method", "s"))
    if len({row.get("attack_model") for row in rows}) > 1:
        columns.append(("model", "attack_model", "s"))
    columns += [
        ("P_d (95%)", "interval", "s"),
        ("AUC", "auc", ".3f"),
        *((name, name, ".2f") for name in ("error", "precision", "recall", "recovered")),
        ("trials", "trials", ","),
        ("trials/s", "rate", ",.0f"),
    ]
    if any(_is_solver(one.detector) for one in settings.chosen_detectors):
        columns += [("speed-up", "speedup", ",.0f"), ("optimal", "optimal", ".1%")]
    columns += [("P_fa if assumed", "pfa_assumed", ".3g"), ("ONR spent", "onr_spent", ".3g")]
    return columns + [(flag, flag, ",") for flag in FLAGS if any(row[flag] for row in rows)]


def _is_solver(detector: str | OwnFunction) -> bool:
    """Whether its sets and its speed are of interest beside those of `exact` and `reference`."""
    if isinstance(detector, OwnFunction):
        return detector.is_solver
    return detector in ("relaxed", "reference")
