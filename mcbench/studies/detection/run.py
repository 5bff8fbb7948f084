"""Runs one point of `mcbench run`: every detector, under the null and at each strength."""

import logging
from collections.abc import Iterator

import pandas as pd

from mcbench.engine.jobs import Progress
from mcbench.engine.runner import Runner
from mcbench.own.finding import reading_files_afresh
from mcbench.settings import command
from mcbench.studies.detection.detector_run import DetectorRun
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.series import Series
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.running import RunningPoint, Work

log = logging.getLogger(__name__)

MAX_STORED_NODES = 20_000  # of a graph without names: a larger one is not drawn in the report


def run_point(settings: Settings, progress: Progress | None = None) -> list[Series]:
    """Run the trials that a point still lacks, and return the series that the settings ask for."""
    scenario = Scenario(settings)
    point = RunningPoint(DETECTION, scenario.config, settings, progress, scenario.own_measurement)
    runs = [DetectorRun(scenario, point, chosen) for chosen in settings.chosen_detectors]

    _compile_first_passes(runs, point.runner, progress)
    while work := _next_work(runs, progress):
        if point.store and (scenario.graph.names or scenario.graph.nodes <= MAX_STORED_NODES):
            point.store.write_graph(scenario.graph)
            if len(scenario.instances) > 1:
                point.store.write_attacked(point.name, scenario.instances.sets)
        point.extend(work)
    point.save()

    _tell_chosen_models(runs, settings)
    for run in runs:
        run.warn()
    return [series for run in runs for series in run.series.plain + run.series.tails]


def _table_of_point(settings: Settings) -> pd.DataFrame:
    """Run one point, and return its results as a table."""
    return DETECTION.table(run_point(settings), settings.pfas)


def _tell_chosen_models(runs: list[DetectorRun], settings: Settings) -> None:
    """Say which models were assumed for a user's attack. Python shows only warnings by default."""
    attacks = [attack for run in runs for attack, _ in run.series.pairs]
    models = dict.fromkeys(f"`{attack.key.model}`" for attack in attacks if attack.key.model)
    if models:
        log.warning(
            "Detectors assume the model %s for %s (the column attack_model); assume.attack sets "
            "another.",
            " or, by the strength, ".join(models),
            settings.attacker.label,
        )


def _compile_first_passes(
    runs: list[DetectorRun], runner: Runner, progress: Progress | None
) -> None:
    """Compile the first pass that each detector will run, side by side on all cores."""
    first = {run: step for run in _preparing(runs, progress) if (step := run.first_pass())}
    for run, seconds in zip(first, runner.compile_side_by_side([*first.values()]), strict=True):
        run.compiled_ahead = seconds


def _next_work(runs: list[DetectorRun], progress: Progress | None) -> list[Work]:
    """Return the work that the detectors ask for next, with the quick detectors first."""
    work = {run: run.jobs() for run in _preparing(runs, progress)}
    return [job for run in sorted(runs, key=lambda run: -run.rate) for job in work[run]]


def _preparing(runs: list[DetectorRun], progress: Progress | None) -> Iterator[DetectorRun]:
    """Yield each detector's run, and show its name as being prepared meanwhile."""
    for run in runs:
        if progress is not None:
            progress(f"preparing {run.name}", 0, 1)
        yield run


_MOST_USED = ("graph", "nodes", "attack", "detectors", "snr", "trials")
run = reading_files_afresh(command(Settings, _table_of_point, name="run", first=_MOST_USED))
