"""`mcbench run`"""

from __future__ import annotations

import logging
import math
from typing import TYPE_CHECKING

from mcbench.cli import terminal
from mcbench.cli.graph_keys import (
    GraphChoices,
    GraphFile,
    typed_keys,
    with_graph,
    with_graph_choice,
)
from mcbench.cli.keys import STUDY_DEFAULTS, Config, Keys
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.noises.registry import NOISES
from mcbench.studies.detection.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_GROUPS = {registry.kind: registry.classes for registry in (ATTACKS, CONSTRAINTS, NOISES)}
KEYS = Keys(
    "run",
    [Settings, GraphFile],
    STUDY_DEFAULTS,
    {"graph": GraphChoices(), **_GROUPS},
    can_sweep=True,
)
HELP = KEYS.help_text("""\
Usage: mcbench run [-m] [KEY=VALUE ...]

Draws a graph and an attack from the seed, simulates the null and the attack, and prints how
well each detector finds the attack (P_d, AUC) and names its nodes (error, precision, recall).
Results are stored in `out`; the same command run again goes on from there.

Examples
  mcbench run
  mcbench run graph=file graph.path=case118.m constraint=clustered trials=1000000
  mcbench run attack=moving 'detectors=[exact,topk,oracle]' 'pfa=[0.01,0.001]'
  mcbench run -m graph.nodes=50,500,5000 attack=constant,varying 'snr=[0.5,1,2]'

With -m, a,b,c sweeps over the values. A list, [a,b], belongs to one point; quote it.
""")
_TITLE = (
    "{attack} {constraint} attack on {attacked} of {nodes:,} nodes ({graph}), {frames} frames, "
    "seed {seed}"
)


def main(arguments: list[str]) -> None:
    from mcbench.cli.sweep import sweep

    keys = typed_keys(arguments)
    if "onr" in keys and "snr" not in keys:  # else an experiment's snr would replace it
        arguments = ["snr=null", *arguments]
    for config in sweep(KEYS, with_graph_choice(arguments), run_point, check=_settings):
        if config["out"] is not None:
            log.info("Results are in %s.", config["out"])  # a message is shown once


def run_point(config: Config) -> None:
    from mcbench.studies.detection import run

    settings = _settings(config)
    with terminal.progress_bar() as progress:
        result = run.run_point(settings, progress)
    _print(result, settings.axis)


def _settings(config: Config) -> Settings:
    return Settings(**with_graph(KEYS.keywords(config)))


def _print(result: pd.DataFrame, axis: str) -> None:
    from mcbench.solvers.sets import FLAGS

    rows = [dict(zip(result, row, strict=True)) for row in result.to_numpy()]
    for row in rows:
        known = not math.isnan(row["pd"])
        row["interval"] = "{pd:.3f} ({pd_low:.3f}–{pd_high:.3f})".format_map(row) if known else "–"
    columns = {
        "detector": ("detector", "s"),
        axis.upper(): (axis, "g"),
        "P_fa": ("pfa", "g"),
        "P_d (95%)": ("interval", "s"),
        "AUC": ("auc", ".3f"),
        **{name: (name, ".2f") for name in ("error", "precision", "recall")},
        "trials": ("trials", ","),
        "trials/s": ("rate", ",.0f"),
    }
    if any(row["detector"] in ("relaxed", "reference") for row in rows):
        columns |= {"speed-up": ("speedup", ",.0f"), "optimal": ("optimal", ".1%")}
    columns |= {"P_fa if assumed": ("pfa_assumed", ".3g"), "ONR spent": ("onr_spent", ".3g")}
    columns |= {flag: (flag, ",") for flag in FLAGS if any(row[flag] for row in rows)}
    shown = {heading: column for heading, column in columns.items() if column[0] in rows[0]}
    terminal.print_table(
        _TITLE.format_map(rows[0]),
        list(shown),
        ([terminal.number(row[name], spec) for name, spec in shown.values()] for row in rows),
    )
