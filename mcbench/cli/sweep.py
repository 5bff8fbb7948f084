"""Call a task for each point of a sweep, here or through one of Hydra's launchers."""

import copy
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from shutil import which

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from mcbench.cli import terminal
from mcbench.cli.overrides import CONFIGS, Config, Point, plain, points, spelled
from mcbench.errors import InputError

log = logging.getLogger(__name__)

Task = Callable[[Config], object]

_MULTIRUN = {"-m", "--multirun"}
_SPARE_LOGS = "outputs/.hydra"
_HYDRA_FLAGS = {"--cfg", "-c", "--info", "-i", "--config-dir", "-cd"}


def sweep(
    command: str,
    arguments: list[str],
    task: Task,
    paths: Collection[str] = (),
    check: Task = lambda config: None,
) -> list[Config]:
    """Run `task` on each point of `conf/COMMAND.yaml`, and return the points' configs.

    `paths` are the keys whose values are file names. `check` refuses a bad config quickly, so that
    a sweep with no good point ends with one message and submits no job.
    """
    flags = [argument for argument in arguments if "=" not in argument or argument[0] == "-"]
    several = bool(_MULTIRUN & set(flags))
    overrides = [spelled(a, {"out", *paths}, several) for a in arguments if a not in flags]
    with _plain_errors():
        if _HYDRA_FLAGS & {flag.partition("=")[0] for flag in flags}:
            _hand_to_hydra(command, overrides + flags, task)
            return []
        if stray := [flag for flag in flags if flag not in _MULTIRUN]:
            raise InputError(
                f"Cannot read {stray[0]!r}; write key=value, with no dashes and no spaces around "
                f"=. See `mcbench {command} --help`."
            )
        own = [o for o in overrides if not o.lstrip("+~").startswith(("hydra.", "hydra/"))]
        found = list(points(command, own, several))
        _require_a_good_point(found, check)
        if own == overrides:
            _run_here(found, task)
        else:
            _launch(command, overrides, task, found)
        return [point.config for point in found]


def _require_a_good_point(found: list[Point], check: Task) -> None:
    from mcbench.results.store import Store

    errors = []
    for _, config in found:
        try:
            check(config)
            if config["out"] is not None:
                Store(config["out"]).require_writable()
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _run_here(found: list[Point], task: Task) -> None:
    """A point that fails is reported at once, and the others go on."""
    failed = 0
    for index, (label, config) in enumerate(found, start=1):
        if len(found) > 1:
            terminal.say(f"\nPoint {index} of {len(found)}: {label}")
        try:
            task(copy.deepcopy(config))
        except KeyboardInterrupt:
            if "trials" in config and config["out"] is not None:
                raise KeyboardInterrupt("The trials done so far are saved.") from None
            raise
        except Exception as error:
            if len(found) == 1:
                raise
            failed += 1
            cause = str(error) if isinstance(error, InputError) else traceback.format_exc()
            terminal.say(f"Point {index} failed: {cause}", "red")
    if failed:
        rest = "; the others are done" * (failed < len(found))
        raise InputError(f"{failed} of {len(found)} points failed{rest}.")


def _launch(command: str, overrides: list[str], task: Task, found: list[Point]) -> None:
    """Always as a sweep: without -m, Hydra ignores the launcher and an experiment's points."""
    launcher = dict(o.lstrip("+").partition("=")[::2] for o in overrides).get("hydra/launcher", "")
    if (out := found[0].config["out"]) is None:
        raise InputError("A launcher's jobs leave their results in `out`; give out=FOLDER.")
    if launcher.startswith(("slurm", "submitit")) and not find_spec("submitit"):
        raise InputError(f"hydra/launcher={launcher} needs mcbench's `slurm` extra; install it.")
    if launcher.endswith("slurm") and not which("srun"):
        raise InputError(
            f"hydra/launcher={launcher}, but this machine has no Slurm (`srun` is not found). Run "
            "it on the cluster's login node, or leave the launcher out."
        )
    if re.search(r"\$\{|[%\\]", out):  # Hydra and Slurm would expand these in a log's path
        overrides, folder = [f"hydra.sweep.dir={_SPARE_LOGS}", *overrides], _SPARE_LOGS
    else:
        folder = f"{out}/.hydra"
    logs = f"The jobs' logs are under {folder}."
    terminal.say(f"Points for the launcher: {len(found)}. {logs}")
    try:
        _hand_to_hydra(command, [*overrides, "-m"], task)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Jobs that a cluster has taken go on until cancelled.") from None
    except InputError as error:
        raise InputError(f"At least one point failed: {error} {logs}") from error
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        raise InputError(f"A job did not finish: {error}\n{logs}") from error
    log.info("Results are in %s.", out)


def _hand_to_hydra(command: str, arguments: list[str], task: Task) -> None:
    def job(config: DictConfig) -> None:
        terminal.show_messages()  # a launcher runs this in a new process
        try:
            task(plain(config))
        except InputError as error:
            terminal.say(f"This point failed: {error}", "red")
            raise

    os.environ["HYDRA_FULL_ERROR"] = "1"
    program, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        hydra.main(f"pkg://{CONFIGS}", command, version_base="1.3")(job)()
    finally:
        sys.argv = program


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        culprit = getattr(error, "override", None)
        cause = " ".join(re.split("\n(?:See https|Config search|To append)", str(error))[0].split())
        if culprit:
            cause = (
                f"Cannot read {culprit!r} ({cause}). Write key=value, and a list as 'key=[a,b]'."
            )
        raise InputError(cause) from error
