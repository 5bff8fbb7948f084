"""Sweeps through submitit, here and with stand-ins for Slurm's commands."""

import os
import shlex
import subprocess
import sys

import pytest

import mcbench
from mcbench.cli import launcher, slurm


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Stand-ins for all of Slurm's commands, so that no real one is ever called."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(**scripts):
        for name in ("srun", "sbatch", "sacct", "squeue", "scancel"):
            (tmp_path / name).write_text(f"#!/bin/sh\n{scripts.get(name, 'exit 1')}")
            (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.slow
def test_jobs_share_the_points_and_find_own_functions(command, own_file, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher, "MAX_JOBS", 2)
    out = tmp_path / "é, ${a}=it's 5%j"
    line = "run -m graph.nodes=20,1,30 onr=0.5 trials=1000 instances=1 params.power=4"
    own = {"detectors": f"{own_file}:loudest", "attack": f"{own_file}:ramp"}
    arguments = [f"{key}={value}" for key, value in (own | {"out": out}).items()]
    assert "graph.nodes is 1" in command(f"{line} hydra/launcher=submitit_local", *arguments)
    same = own | {"onr": 0.5, "trials": 1000, "instances": 1, "params": {"power": 4}}
    direct = [mcbench.run(nodes=nodes, **same).auc[0] for nodes in (20, 30)]
    assert mcbench.load(out).auc.tolist() == pytest.approx(direct, abs=1e-4)
    assert {path.name for path in tmp_path.iterdir()} == {out.name, "é (1)", "outputs"}  # logs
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
