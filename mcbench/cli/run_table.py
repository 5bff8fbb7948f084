"""Prints the table of one point of `mcbench run`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcbench.cli import terminal
from mcbench.cli.result_table import PrintedColumn, attack_text, interval_text, print_results_table
from mcbench.own.function import OwnFunction
from mcbench.results.measures import Interval
from mcbench.results.null import SUBSET
from mcbench.results.result import Result
from mcbench.solvers.sets import FLAGS
from mcbench.studies.detection import roles
from mcbench.studies.detection.measures import SCHEMA, DetectionMeasures
from mcbench.studies.detection.reporting.needed import needed_by_each_seed
from mcbench.studies.detection.reporting.sweep import DetectionSweep
from mcbench.studies.detection.series import Series
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.study import DETECTION

_FAR_BELOW = 0.5  # of the P_fa that was asked for; only ties leave the reached one so low


def print_results(series: Sequence[Series], settings: Settings) -> None:
    """Print a point's results. Of a search for the needed strength, only the answer is printed."""
    results = asked = DETECTION.results(series, settings.pfas)
    title = _title(results[0], settings)
    if settings.needed is not None:
        strengths = settings.strengths
        asked = [each for each in results if np.isclose(each.case[settings.axis], strengths).any()]
    if asked:
        print_results_table(title, SCHEMA, asked, _columns(asked, settings))
    if settings.needed is not None:
        _print_needed(title, DetectionSweep(results, settings.axis), settings.needed)
    for detector, standing in {each.name: each.measures.standing for each in results}.items():
        if standing:
            terminal.echo(f"{detector}: {standing}")


def _print_needed(title: str, sweep: DetectionSweep, target: float) -> None:
    """Print the strength at which each detector reaches the target, as an SNR and as an ONR."""
    results = [row.seeds[0] for row in needed_by_each_seed(sweep, target)]
    columns = [PrintedColumn.of_case("P_fa", results, "pfa")]
    for unit in "snr", "onr":
        texts = [_strength_text(getattr(result.measures, unit)) for result in results]
        columns.append(PrintedColumn(f"{unit.upper()} for P_d {target:g} (95%)", texts))
    print_results_table(title, SCHEMA, results, columns)


def _rate_text(rate: Interval) -> str:
    """Write P_d with its interval, or what is known of one that failed trials have left open."""
    if math.isnan(rate.value) and not math.isnan(rate.low):
        return f"between {rate.low:.3f} and {rate.high:.3f}"
    return interval_text(rate, ".3f")


def _strength_text(strength: Interval) -> str:
    """Write a needed strength with its interval or, if it was not found, what bounds it."""
    if not math.isnan(strength.value):
        return interval_text(strength, "#.3g")
    if math.isfinite(strength.high):
        return f"between {strength.low:.3g} and {strength.high:.3g}"
    return f"above {strength.low:.3g}" if strength.low > 0 else "–"


def _title(result: Result[DetectionMeasures], settings: Settings) -> str:
    """Say in one line which attack on which graph a point's results are of."""
    labels: Mapping[str, Any] = {**result.settings, **result.tabled}
    fewest, most = result.measures.fewest_attacked, result.measures.most_attacked
    if fewest != most:
        labels = {**labels, "attacked": f"{fewest} to {most}"}
    parts = [attack_text(labels), f"{labels['frames']} frames", f"seed {labels['seed']}"]
    parts += [
        f"{name} {terminal.number(value)}" for name, value in settings.params_of_point.items()
    ]
    count = labels["instances"]
    return ", ".join([*parts, "one attack" if count == 1 else f"averaged over {count:,} attacks"])


def _columns(
    results: Sequence[Result[DetectionMeasures]], settings: Settings
) -> list[PrintedColumn]:
    """Return the columns of a point's table. Those that would tell nothing are left out."""
    measures, axis = [result.measures for result in results], settings.axis

    def column(heading: str, name: str, spec: str = "") -> PrintedColumn:
        """Return the column of the measure `name`, with its numbers formatted by `spec`."""
        return PrintedColumn.of_measure(heading, results, name, spec)

    columns = [
        PrintedColumn.of_case(axis.upper(), results, axis),
        PrintedColumn.of_case("P_fa", results, "pfa"),
    ]
    if any(each.measures.pfa_reached < _FAR_BELOW * each.case["pfa"] for each in results):
        columns.append(column("reached", "pfa_reached", ".2g"))
    if any(each.threshold_method == SUBSET for each in measures):
        columns.append(column("threshold by", "threshold_method"))
    if len({each.attack_model for each in measures}) > 1:
        columns.append(column("model", "attack_model"))
    columns += [
        PrintedColumn("P_d (95%)", [_rate_text(each.pd) for each in measures]),
        column("AUC", "auc", ".3f"),
        *(column(name, name, ".2f") for name in ("error", "precision", "recall", "recovered")),
        column("trials", "trials", ","),
        column("trials/s", "rate", ",.0f"),
    ]
    if any(_is_solver(chosen.detector) for chosen in settings.chosen_detectors):
        columns += [column("speed-up", "speedup", ",.0f"), column("optimal", "optimal", ".1%")]
    columns += [
        column("P_fa if assumed", "pfa_assumed", ".3g"),
        column("ONR spent", "onr_spent", ".3g"),
        column("attack scale", "attack_scale", ".3g"),
    ]
    flags = [column(flag, flag, ",") for flag in FLAGS]
    return columns + [flag for flag in flags if any(flag.values)]


def _is_solver(detector: str | OwnFunction) -> bool:
    """Return whether a detector solves the same search as `exact`, and so is compared with it."""
    if isinstance(detector, OwnFunction):
        return detector.is_solver
    return detector in roles.SOLVERS
