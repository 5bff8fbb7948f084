"""Run one point: every detector, under the null and at each strength."""

import logging
from collections.abc import Iterator

import pandas as pd

from mcbench.engine.jobs import Progress
from mcbench.engine.runner import Runner
from mcbench.own.finding import reading_files_afresh
from mcbench.settings import command
from mcbench.studies.detection import table
from mcbench.studies.detection.detector_run import DetectorRun
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

MAX_STORED_NODES = 20_000  # of a graph without names: a larger one is not drawn in the report


def run_point(settings: Settings, progress: Progress | None = None) -> pd.DataFrame:
    scenario = Scenario(settings)
    point = RunningPoint(DETECTION, scenario.config, settings, progress)
    runs = [DetectorRun(scenario, point, chosen) for chosen in settings.chosen_detectors]

    _compile_first_passes(runs, point.runner, progress)
    while work := _next_work(runs, progress):
        if point.store and (scenario.graph.names or scenario.graph.nodes <= MAX_STORED_NODES):
            point.store.write_graph(scenario.graph)
            if len(scenario.instances) > 1:
                point.store.write_attacked(point.name, scenario.instances.sets)
        point.extend(work)
    point.save()

    result = table.table([series for one in runs for series in one.series], settings.pfas)
    _tell_chosen_models(runs, settings)
    for one in runs:
        one.warn_of_flags()
        one.warn_of_ties()
        one.warn_of_too_few_instances()
        one.warn_of_poor_tails()
    return result


def _tell_chosen_models(runs: list[DetectorRun], settings: Settings) -> None:
    """Say which models were assumed for a user's attack. Python shows only warnings by default."""
    attacks = [attack for run in runs for attack, _ in run.pairs]
    models = dict.fromkeys(f"`{attack.key.model}`" for attack in attacks if attack.key.model)
    if models and settings.own_attack:
        log.warning(
            "Detectors assume the model %s for %s (the column attack_model); assume.attack sets "
            "another.",
            " or, by the strength, ".join(models),
            settings.own_attack.name,
        )


def _compile_first_passes(
    runs: list[DetectorRun], runner: Runner, progress: Progress | None
) -> None:
    first = {one: step for one in _preparing(runs, progress) if (step := one.first_pass())}
    for one, seconds in zip(first, runner.compile_side_by_side([*first.values()]), strict=True):
        one.compiled_ahead = seconds


def _next_work(runs: list[DetectorRun], progress: Progress | None) -> list[Work]:
    """Quick detectors first, as their pilots tell."""
    work = {one: one.jobs() for one in _preparing(runs, progress)}
    return [job for one in sorted(runs, key=lambda one: -one.rate) for job in work[one]]


def _preparing(runs: list[DetectorRun], progress: Progress | None) -> Iterator[DetectorRun]:
    for one in runs:
        if progress is not None:
            progress(f"preparing {one.name}", 0, 1)
        yield one


run = reading_files_afresh(command(Settings, run_point))
