"""Sweeps through submitit, here and with stand-ins for Slurm's commands."""

import os
import shlex
import subprocess
import sys

import pytest

import mcbench
from mcbench.cli import launcher, slurm

SMALL = "detectors=energy onr=0.5 trials=1000"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Stand-ins for all of Slurm's commands, so that no real one is ever called."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(**scripts):
        for name in ("srun", "sbatch", "sacct", "squeue", "scancel"):
            (tmp_path / name).write_text(f"#!/bin/sh\n{scripts.get(name, 'exit 1')}")
            (tmp_path / name).chmod(0o755)

    return install


def test_jobs_share_the_points_of_a_large_sweep(command, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "MAX_JOBS", 2)
    out = tmp_path / "é, ${a}=it's 5%j"
    line = f"run -m {SMALL} graph.nodes=20,1,30 hydra/launcher=submitit_local"
    assert "graph.nodes is 1" in command(line, f"out={out}")
    direct = [mcbench.run(detectors="energy", onr=0.5, trials=1000, nodes=n) for n in (20, 30)]
    assert mcbench.load(out).auc.tolist() == pytest.approx([t.auc[0] for t in direct], abs=1e-4)
    assert {path.name for path in tmp_path.iterdir()} == {out.name, "outputs"}  # for the logs
    assert len(list(tmp_path.rglob("*_log.out"))) == 2


@pytest.mark.parametrize(("device", "gpus"), [("auto", {"gpus-per-node=1"}), ("cpu", set())])
def test_what_slurm_is_asked_for(tmp_path, programs, device, gpus):
    programs(sbatch='cp "$1" script; echo no such partition >&2; exit 1')
    line = f"-m mcbench run +experiment=observed device={device} hydra/launcher=slurm"
    line += " hydra.launcher.partition=p"
    done = subprocess.run(
        [sys.executable, *shlex.split(line)], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 1
    assert "no such partition" in done.stderr and "Traceback" not in done.stderr
    assert ("give device=cpu" in done.stderr) == bool(gpus)
    lines = (tmp_path / "script").read_text().splitlines()
    asked = {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}
    assert {"requeue", "signal=USR2@120", "array=0-2%3", "partition=p"} <= asked
    assert {option for option in asked if option.startswith("gpu")} == gpus


def test_without_accounting_jobs_are_followed_in_the_queue(programs, monkeypatch, capfd):
    monkeypatch.setattr(slurm.SlurmJob, "watcher", slurm.SlurmJob.watcher)
    monkeypatch.setattr(slurm, "SECONDS_BETWEEN_QUESTIONS", -1)
    programs(sacct="echo accounting is disabled >&2; exit 1")  # and the controller is down
    slurm.watch_without_accounting()
    watcher = slurm.SlurmJob.watcher
    for job in ("7_0", "7_1"):
        watcher.register_job(job)
    assert not watcher.is_done("7_0")
    programs(squeue="echo 7_1")
    assert watcher.is_done("7_0") and not watcher.is_done("7_1")
    assert capfd.readouterr() == ("", "")
