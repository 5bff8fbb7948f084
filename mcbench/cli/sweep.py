"""Calls a task for each point of a sweep, here or through one of Hydra's launchers."""

import argparse
import copy
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from mcbench.cli import configs, terminal
from mcbench.cli.configs import SweepPoint
from mcbench.cli.keys import Config, Keys
from mcbench.cli.launcher import launch
from mcbench.cli.options import ArgumentParser
from mcbench.cli.overrides import axes, literal, quoted
from mcbench.errors import InputError

Task = Callable[[Config], object]


def sweep(
    keys: Keys, arguments: list[str], task: Task, check: Task = lambda config: None
) -> list[Config]:
    """Run `task` on each point that the arguments give, and return the points' configs.

    `check` refuses a bad config quickly, so that a sweep with no good point ends with one message
    and submits no job.
    """
    flags, overrides = _split_flags(keys, arguments)
    prefixes = ("hydra.", "hydra/") if keys.can_sweep else ()
    of_hydra = [text for text in overrides if text.lstrip("+~").startswith(prefixes)]
    given = axes(keys, [text for text in overrides if text not in of_hydra], flags.multirun)
    if flags.config_dir:
        of_hydra.append(_search_path(flags.config_dir))
    with configs.plain_errors():
        experiments = given.pop("experiment", [None])
        composed = [configs.compose(keys, name, of_hydra) for name in experiments]
        points = [point for base in composed for point in configs.points(keys, base, given)]
        if flags.cfg:
            _print_config(keys, flags.cfg, composed[0], points)
            return []
    _require_a_good_point(points, check)
    if composed[0].hydra.runtime.choices["hydra/launcher"] == "basic":
        _run_points(task, points)
    else:
        launch(composed[0], points, partial(_run_points, task))
    return [point.config for point in points]


def _split_flags(keys: Keys, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Split the arguments into Hydra's flags, such as `-m`, and the `key=value` arguments."""
    parser = ArgumentParser(keys.command, add_help=False, allow_abbrev=False)
    parser.set_defaults(multirun=False, cfg=None, config_dir=None)
    if keys.can_sweep:
        parser.add_argument("--multirun", "-m", action="store_true")
        parser.add_argument("--cfg", "-c", choices=["job", "hydra"])
        parser.add_argument("--config-dir", "-cd")
    flags, overrides = parser.parse_known_args(arguments)
    if stray := [text for text in overrides if "=" not in text or text.startswith("-")]:
        raise InputError(
            f"Cannot read {stray[0]!r}; write key=value, with no dashes and no spaces around =. "
            f"See `mcbench {keys.command} --help`."
        )
    return flags, overrides


def _search_path(folder: str) -> str:
    """Return the argument that makes Hydra look for experiments in the user's folder too."""
    if not (path := Path(folder).expanduser().absolute()).is_dir():
        raise InputError(f"There is no folder {folder}; check --config-dir.")
    return f"hydra.searchpath=[{quoted(f'file://{path}')}]"


def _print_config(keys: Keys, part: str, composed: DictConfig, points: list[SweepPoint]) -> None:
    """Print the first point's config as YAML, or Hydra's own config if `part` is "hydra"."""
    tree = {"hydra": composed.hydra}
    if part == "job":
        config = {
            key: literal(value) if isinstance(value, str) else value
            for key, value in points[0].config.items()
        }
        tree = configs.nested(keys, config)
        if len(points) > 1:
            terminal.echo(f"# The first of {len(points):,} points")
    terminal.echo(OmegaConf.to_yaml(tree).rstrip())


def _require_a_good_point(points: list[SweepPoint], check: Task) -> None:
    """Raise the first point's error unless some point passes `check` and can write its results."""
    from mcbench.results.store import Store

    errors = []
    for _, config in points:
        try:
            check(config)
            if config["out"] is not None:
                Store(config["out"]).require_writable()
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _run_points(task: Task, points: Sequence[SweepPoint]) -> None:
    """Run the task on each point in turn. A point that fails is reported, and the others go on."""
    failed = 0
    for index, (label, config) in enumerate(points, start=1):
        if len(points) > 1:
            terminal.say(f"\nPoint {index} of {len(points)}: {label}")
        try:
            task(copy.deepcopy(config))
        except KeyboardInterrupt:
            if "trials" in config and config["out"] is not None:
                raise KeyboardInterrupt("The trials done so far are saved.") from None
            raise
        except Exception as error:
            if len(points) == 1:
                raise
            failed += 1
            cause = str(error) if isinstance(error, InputError) else traceback.format_exc()
            terminal.say(f"Point {index} failed: {cause}", "red")
    if failed:
        rest = "; the others are done" if failed < len(points) else ""
        raise InputError(f"{failed} of {len(points)} points failed{rest}.")
