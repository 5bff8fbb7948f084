"""Runs the points of a sweep as the jobs of one of Hydra's launchers.

The points are written to a file, and Hydra sweeps only over the jobs' numbers. So no value passes
through Hydra's grammar a second time, and a job that starts late runs what was asked for.
"""

import json
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from shutil import which
from uuid import uuid4

import hydra
from omegaconf import DictConfig

from mcbench.cli import jax_setup, terminal
from mcbench.cli.configs import CONFIGS, SweepPoint, plain_errors
from mcbench.cli.overrides import quoted
from mcbench.errors import InputError

log = logging.getLogger(__name__)

MAX_JOBS = 1000  # by default, Slurm refuses an array of more than 1,001
_SPARE_LOGS = "outputs/.hydra"

Run = Callable[[Sequence[SweepPoint]], None]


def launch(composed: DictConfig, points: list[SweepPoint], run: Run) -> None:
    """Submit the points to the launcher that `composed` names, and wait for its jobs to end.

    Each job calls `run` with its share of the points.
    """
    if (out := points[0].config["out"]) is None:
        raise InputError("A launcher's jobs leave their results in `out`; give out=FOLDER.")
    if composed.hydra.launcher["_target_"].endswith("SlurmLauncher"):
        _prepare_slurm()
    # Hydra and Slurm would expand these signs in a log's path.
    folder = _SPARE_LOGS if re.search(r"\$\{|[%\\]", out) else f"{out}/.hydra"
    jobs = min(len(points), MAX_JOBS)
    on_cpu = all(point.config["device"] == "cpu" for point in points)
    arguments = [
        f"hydra.sweep.dir={quoted(folder)}",
        *composed.hydra.overrides.hydra,
        "hydra.sweeper.params=null",
        f"+gpus={'null' if on_cpu else 1}",
        f"+job=range({jobs})",
        "--multirun",
    ]
    if experiment := composed.hydra.runtime.choices.get("experiment"):
        arguments.insert(0, f"+experiment={experiment}")
    job = partial(_run_job, run, _write_points(points, Path(folder)), jobs)
    logs = f"The jobs' logs are under {folder}."
    terminal.say(f"Points for the launcher: {len(points):,}. Jobs: {jobs:,}. {logs}")
    try:
        _hand_to_hydra(composed.hydra.job.config_name, arguments, job)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Jobs that a cluster has taken go on until cancelled.") from None
    except InputError as error:
        raise InputError(f"At least one point failed: {error} {logs}") from error
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        raise InputError(f"{_why_unfinished(error, on_cpu)}\n{logs}") from error
    log.info("Results are in %s.", out)


def _why_unfinished(error: RuntimeError, on_cpu: bool) -> str:
    """Explain one of submitit's errors to the user, with what to do about it."""
    from submitit.core.utils import FailedJobError, UncompletedJobError

    if isinstance(error, UncompletedJobError) and not isinstance(error, FailedJobError):
        return "A job was cancelled or killed. To go on, run the same command again."
    hint = "" if on_cpu else "\nOn a cluster without GPUs, give device=cpu."
    return f"A job was refused or failed: {error}{hint}"


def _prepare_slurm() -> None:
    """Refuse a machine without Slurm, and see to it that submitit can follow its jobs."""
    if not which("srun"):
        raise InputError(
            "This machine has no Slurm (`srun` is not found). Run the command on the cluster's "
            "login node, or leave the launcher out."
        )
    from mcbench.cli.slurm import watch_without_accounting

    watch_without_accounting()


def _write_points(points: list[SweepPoint], folder: Path) -> Path:
    """Write the points to a new file in `folder`, a line of JSON for each, and return its path."""
    path = folder.absolute() / f"points-{uuid4().hex}.jsonl"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{json.dumps(point)}\n" for point in points), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return path


def _run_job(run: Run, file: Path, jobs: int, config: DictConfig) -> None:
    """Run every `jobs`-th point of the file, starting from the point with this job's number.

    This happens in a new process, perhaps on another machine.
    """
    terminal.show_messages()
    jax_setup.configure()
    lines = file.read_text("utf-8").splitlines()[config.job :: jobs]
    points = [SweepPoint(*json.loads(line)) for line in lines]
    terminal.say(f"Job {config.job}: {'; '.join(point.label for point in points)}")
    try:
        run(points)
    except InputError as error:
        terminal.say(f"This job failed: {error}", "red")
        raise


def _hand_to_hydra(name: str, arguments: list[str], job: Callable[[DictConfig], None]) -> None:
    """Let Hydra run `job` on the config `name`, as if `arguments` were the command line."""

    def main(config: DictConfig) -> None:  # Hydra wants a plain function
        """Run the job on the config that Hydra has composed."""
        job(config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or else it prints the error and exits
    program, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        with plain_errors():
            hydra.main(f"pkg://{CONFIGS}", name, version_base="1.3")(main)()
    finally:
        sys.argv = program
