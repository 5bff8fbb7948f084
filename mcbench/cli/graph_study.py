"""Runs the command of a study of attacks on a graph, as `run` and `delay` both are."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from mcbench.cli.graph_keys import GraphChoices, GraphFile, with_graph, with_graph_choice
from mcbench.cli.keys import STUDY_DEFAULTS, Config, Keys
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.measurements.registry import MEASUREMENTS
from mcbench.simulation.noises.registry import NOISES

log = logging.getLogger(__name__)

_GROUPS = {"graph": GraphChoices()} | {
    registry.kind: registry.classes for registry in (ATTACKS, CONSTRAINTS, MEASUREMENTS, NOISES)
}


def study_keys(command: str, settings: type) -> Keys:
    """Return the keys of the command whose study has this class of settings."""
    return Keys(command, [settings, GraphFile], STUDY_DEFAULTS, _GROUPS, can_sweep=True)


def run_points(keys: Keys, arguments: list[str], run_point: Callable[[Any], None]) -> None:
    """Call `run_point` with the settings of each point, and say where the results are."""
    from mcbench.cli.sweep import sweep

    task, check = partial(_run_point, keys, run_point), partial(point_settings, keys)
    for config in sweep(keys, with_graph_choice(arguments), task, check):
        if config["out"] is not None:
            log.info("Results are in %s.", config["out"])  # a message is shown once


def _run_point(keys: Keys, run_point: Callable[[Any], None], config: Config) -> None:
    """Run the point that a config describes."""
    run_point(point_settings(keys, config))


def point_settings(keys: Keys, config: Config) -> Any:
    """Return the checked settings of one point."""
    return keys.classes[0](**with_graph(keys.keywords(config)))
