"""`mcbench byzantine`"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from mcbench.cli import terminal
from mcbench.cli.keys import STUDY_DEFAULTS, Config, Keys
from mcbench.studies.byzantine.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

KEYS = Keys("byzantine", [Settings], STUDY_DEFAULTS, can_sweep=True)
HELP = KEYS.help_text("""\
Usage: mcbench byzantine [-m] [KEY=VALUE ...]

Sensors measure z = Hθ + noise, and each is Byzantine with probability alpha: its noise then has
the standard deviation sigma2 in place of sigma1. Prints each estimator's true error in Hθ (MSE),
all on the same noise, and how well two tests notice the attack. Results are stored in `out`; the
same command run again goes on from there, and `mcbench report` draws them.

Examples
  mcbench byzantine 'alpha=[0,0.1,0.2]' 'sigma2=[2,5]'
  mcbench byzantine design=H.csv theta=theta.csv sigma1=0.1 sigma2=0.5
  mcbench byzantine alpha=0.2 sigma2=5 repeats=5 'estimators=[full_rank,huber,em,known_sensors]'
  mcbench byzantine -m design=gaussian,positive seed=0,1,2
  mcbench byzantine +experiment=paper      the paper's four figures, beside the corrected model's

With -m, a,b,c sweeps over the values. A list, [a,b], belongs to one point; quote it.
""")


def main(arguments: list[str]) -> None:
    from mcbench.cli.sweep import sweep

    configs = sweep(KEYS, arguments, run_point, check=_settings)
    for out in {config["out"] for config in configs if "paper.model" in config} - {None}:
        from mcbench.studies.byzantine.paper import write_figures

        log.info("The paper's figures are in %s.", write_figures(out))


def _settings(config: Config) -> Settings:
    return Settings(**KEYS.keywords(config))


def run_point(config: Config) -> None:
    from mcbench.studies.byzantine import run

    settings = _settings(config)
    with terminal.progress_bar() as progress:
        result = run.run_point(settings, progress)
    _print_estimators(result.drop_duplicates(["estimator", "alpha", "sigma2"]))
    _print_tests(result.drop_duplicates(["alpha", "sigma2", "pfa"]))
    if settings.out is not None:
        log.info("Results are in %s.", settings.out)


def _print_estimators(result: pd.DataFrame) -> None:
    from mcbench.studies.byzantine.table import describe

    columns = {
        "estimator": ("estimator", ""),
        **{name: (name, "") for name in result.attrs["params"]},
        "alpha": ("alpha", "g"),
        "sigma2": ("sigma2", "g"),
        "MSE": ("mse", ".5g"),
        "±": ("mse_se", ".2g"),
        "rank": ("rank", ".1f"),
        "MSE estimate": ("mse_estimate", ".5g"),
        "negative": ("negative", ".3f"),
        "precision": ("precision", ".2f"),
        "recall": ("recall", ".2f"),
        "trials": ("trials", ","),
    }
    if "failed" in result and result.failed.any():
        columns["failed"] = ("failed", ",.0f")
    _print(describe(result.iloc[0]), result, columns)


def _print_tests(result: pd.DataFrame) -> None:
    columns = {"alpha": ("alpha", "g"), "sigma2": ("sigma2", "g"), "P_fa": ("pfa", "g")}
    for test in ("residual", "negative"):
        columns |= {f"{test} P_d": (f"{test}_pd", ".3f"), f"{test} AUC": (f"{test}_auc", ".3f")}
    _print("Noticing the attack, by the residual and by a negative MSE estimate", result, columns)


def _print(title: str, result: pd.DataFrame, columns: dict[str, tuple[str, str]]) -> None:
    """`columns` maps each heading to a column and its format. Empty columns are left out."""
    shown = {
        heading: [terminal.number(value, spec) for value in result[name]]
        for heading, (name, spec) in columns.items()
        if result[name].notna().any()
    }
    terminal.print_table(title, list(shown), zip(*shown.values(), strict=True))
