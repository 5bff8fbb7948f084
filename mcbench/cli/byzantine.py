"""Reads the arguments of `mcbench byzantine`, runs its points and prints their tables."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcbench.cli import terminal
from mcbench.cli.keys import STUDY_DEFAULTS, Config, Keys
from mcbench.studies.byzantine.settings import ByzantineSettings

if TYPE_CHECKING:
    from mcbench.results.result import Result

log = logging.getLogger(__name__)

KEYS = Keys("byzantine", [ByzantineSettings], STUDY_DEFAULTS, can_sweep=True)
HELP = KEYS.help_text("""\
Usage: mcbench byzantine [-m] [KEY=VALUE ...]

Sensors measure z = Hθ + noise, and each is Byzantine with probability alpha: its noise then has
the standard deviation sigma2 in place of sigma1. Prints each estimator's true error in Hθ (MSE),
all on the same noise, and how well two tests notice the attack. Results are stored in `out`; the
same command run again goes on from there, and `mcbench report` draws them.

Examples
  mcbench byzantine "alpha=[0,0.1,0.2]" "sigma2=[2,5]"
  mcbench byzantine design=H.csv theta=theta.csv sigma1=0.1 sigma2=0.5
  mcbench byzantine alpha=0.2 sigma2=5 repeats=5 "estimators=[full_rank,huber,em,known_sensors]"
  mcbench byzantine -m design=gaussian,positive seed=0,1,2
  mcbench byzantine +experiment=paper      the paper's four figures, beside the corrected model's

With -m, a,b,c sweeps over the values. A list, [a,b], belongs to one point; quote it.
""")


def main(arguments: list[str]) -> None:
    """Run each point that the arguments give, and draw the paper's figures if they ask."""
    from mcbench.cli.sweep import sweep

    configs = sweep(KEYS, arguments, run_point, check=_settings)
    for out in {config["out"] for config in configs if "paper.model" in config} - {None}:
        from mcbench.studies.byzantine.paper import write_figures

        log.info("The paper's figures are in %s.", write_figures(out))


def _settings(config: Config) -> ByzantineSettings:
    """Return the checked settings of one point."""
    return ByzantineSettings(**KEYS.keywords(config))


def run_point(config: Config) -> None:
    """Run one point of the sweep, and print its tables."""
    from mcbench.studies.byzantine import run

    settings = _settings(config)
    with terminal.progress_bar() as progress:
        series = run.run_point(settings, progress)
    results = run.BYZANTINE.results(series, settings.pfas)
    _print_estimators([result for result in results if result.case["pfa"] == settings.pfas[0]])
    _print_tests(list({tuple(result.case.values()): result for result in results}.values()))
    if settings.out is not None:
        log.info("Results are in %s.", settings.out)


def _print_estimators(results: Sequence[Result]) -> None:
    """Print each estimator's error at each pair of alpha and sigma2.

    Columns that are empty are left out.
    """
    from mcbench.cli.result_table import PrintedColumn, print_results_table
    from mcbench.studies.byzantine.evaluation import describe
    from mcbench.studies.byzantine.measures import SCHEMA

    def column(heading: str, name: str, spec: str) -> PrintedColumn:
        """Return the column of the measure `name`, to be left out if it has no number."""
        return PrintedColumn.of_measure(heading, results, name, spec).unless_empty()

    columns = [
        *(PrintedColumn.of_case(key, results, key) for key in ("alpha", "sigma2")),
        column("MSE", "mse", ".5g"),
        PrintedColumn("±", [result.measures.mse.se for result in results], ".2g").unless_empty(),
        column("rank", "rank", ".1f"),
        column("MSE estimate", "mse_estimate", ".5g"),
        column("negative", "negative", ".3f"),
        column("precision", "precision", ".2f"),
        column("recall", "recall", ".2f"),
        column("trials", "trials", ","),
    ]
    if any(result.measures.failed for result in results):
        columns.append(column("failed", "failed", ","))
    print_results_table(describe(results[0].settings), SCHEMA, results, columns)


def _print_tests(results: Sequence[Result]) -> None:
    """Print how well the two tests notice the attack, at each alpha, sigma2 and P_fa."""
    from mcbench.cli.result_table import PrintedColumn, print_columns

    cases = {"alpha": "alpha", "sigma2": "sigma2", "P_fa": "pfa"}
    columns = [PrintedColumn.of_case(heading, results, key) for heading, key in cases.items()]
    for test in "residual", "negative":
        for heading, rate in ("P_d", "pd"), ("AUC", "auc"):
            column = PrintedColumn.of_measure(f"{test} {heading}", results, f"{test}_{rate}", ".3f")
            columns.append(column.unless_empty())
    print_columns("Noticing the attack, by the residual and by a negative MSE estimate", columns)
