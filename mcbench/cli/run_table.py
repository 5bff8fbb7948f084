"""The table that `mcbench run` prints for a point."""

import math
from typing import Any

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
    rows = [dict(zip(result, row, strict=True)) for row in result.to_numpy()]
    for row in rows:
        known = not math.isnan(row["pd"])
        row["interval"] = "{pd:.3f} ({pd_low:.3f}–{pd_high:.3f})".format_map(row) if known else "–"
        row |= {name: _parameter(row[name]) for name in result.attrs["params"]}
    columns = _columns(rows, settings, result.attrs["params"])
    terminal.print_table(
        _title(rows[0], settings),
        [heading for heading, _, _ in columns],
        ([terminal.number(row[name], spec) for _, name, spec in columns] for row in rows),
    )
    standings = {row["detector"]: row.get("standing") for row in rows}
    for detector, standing in standings.items():
        if isinstance(standing, str):
            terminal.echo(f"{detector}: {standing}")


def _title(row: Row, settings: Settings) -> str:
    parts = [_TITLE.format_map(row)]
    if settings.own_attack:
        parts += [
            f"{name} {_parameter(value)}" for name, value in settings.own_attack.params.items()
        ]
    count = row["instances"]
    return ", ".join([*parts, "one attack" if count == 1 else f"averaged over {count:,} attacks"])


def _parameter(value: Any) -> str:
    """A column with gaps holds whole numbers as floats."""
    return terminal.number(value, ".12g") if isinstance(value, float) else str(value)


def _columns(rows: list[Row], settings: Settings, params: list[str]) -> list[Column]:
    columns = [
        ("detector", "detector", "s"),
        *((name, name, "s") for name in params),
        (settings.axis.upper(), settings.axis, "g"),
        ("P_fa", "pfa", "g"),
    ]
    if any(row["pfa_reached"] < _FAR_BELOW * row["pfa"] for row in rows):
        columns.append(("reached", "pfa_reached", ".2g"))
    if any(row.get("threshold_method") == "subset" for row in rows):
        columns.append(("threshold by", "threshold_method", "s"))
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
    columns += [(flag, flag, ",") for flag in FLAGS if any(row[flag] for row in rows)]
    return [column for column in columns if column[1] in rows[0]]


def _is_solver(detector: str | OwnFunction) -> bool:
    """Whether its sets and its speed are of interest beside those of `exact` and `reference`."""
    if isinstance(detector, OwnFunction):
        return detector.is_solver
    return detector in ("relaxed", "reference")
