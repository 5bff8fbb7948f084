import logging
import os
import shlex
import subprocess
import sys
import time

import pytest

import mcbench
from mcbench.cli.main import COMMANDS, main
from mcbench.cli.sweep import sweep

SMALL = "detectors=energy onr=0.5 trials=1000"
LOCAL = "hydra/launcher=submitit_local"
NAMES = ["a b", "a,b", "réseau", "a=b", "it's", '"a" b', "${a}", "a\\${b}\\", "[1]*", "007", "5%j"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives the message that it exits with."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mcbench.cli.jax_setup.configure", lambda: None)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    logger = logging.getLogger("mcbench")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)

    def call(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["mcbench", *shlex.split(line), *arguments])
        try:
            return main()
        except SystemExit as stop:
            return stop.code

    return call


def test_help_imports_nothing_heavy():
    modules = ", ".join(f"mcbench.cli.{name}" for name in ["main", *COMMANDS])
    code = f"import sys, {modules}; print({{'jax', 'numpy', 'hydra'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("way", ["", "-m seed=0,1", f"-m seed=0,1 {LOCAL}"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run trails=5", "Did you mean 'trials'"),
        ("run +nodes=5", "Did you mean 'graph.nodes'"),
        ("run graph=gird", "Did you mean 'grid'"),
        ("run graph.name=3", "Unknown key"),
        ("run noise.dof=3", "noise.dof needs noise=student."),
        ("run constraint.max_cut=3", "constraint.max_cut needs constraint=clustered."),
        ("run graph.path=a.csv graph.nodes=9", "graph.nodes needs graph=community or grid"),
        ("run graph.nodes=1", "graph.nodes is 1"),
        ("run device=GPU", "Unknown device 'GPU'"),
        ("run trials_for.lasso=0", "trials_for.lasso is 0"),
        ("run detectors=[exakt]", "Did you mean 'exact'"),
        ("run trials=many", "trials is 'many'"),
        ("run onr=[0.1,", "Cannot read 'onr=[0.1,'"),
        ("run --trials 5", "write key=value"),
        ("run frames=${nothing}", "'nothing' not found"),
        ("run out=", "give the name of a folder"),
        ("run out=/dev/null/out", "Cannot write to /dev/null/out"),
        ("run +experiment=paper", "has no experiment 'paper'"),
        ("byzantine +experiment=thesis", "has no experiment 'thesis'. It has: paper"),
        ("byzantine +graph=grid", "Unknown key 'graph'"),
        ("byzantine alpha=[high]", "alpha is 'high'"),
    ],
)
def test_bad_input_gets_one_message(command, line, message, way, capsys, tmp_path):
    assert message in command(f"{line} {way}")
    assert capsys.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run seed=0,1", "run -m"),
        ("run -m seed=range(1000000000)", "100,000 points"),
        ("run -m seed=range(0,5,0)", "Cannot sweep"),
        ("run hydra/launcher=nothing", "slurm"),
        (f"run {LOCAL} out=null", "give out=FOLDER"),
        ("rnu", "Did you mean 'run'"),
        ("detect", "mcbench detect --help"),
        ("novelty a.csv --nu x", "mcbench novelty --help"),
    ],
)
def test_bad_commands_are_named(command, line, message):
    assert message in command(line)


def test_a_wrong_key_is_not_sent_in_a_circle(command):
    assert command("run --cfg job trails=5") == "mcbench: Could not override 'trails'."


@pytest.mark.parametrize("name", ["draws", "trials_for", "assume"])
def test_a_number_in_place_of_a_dict_is_named(name):
    with pytest.raises(mcbench.InputError, match=f"{name} is 5; give a dict"):
        mcbench.run(**{name: 5})


def test_the_table_is_aligned_and_holds_the_results(command, capsys):
    assert command(f"run {SMALL} pfa=[0.01,0.001]") is None
    _, title, head, rule, *lines = capsys.readouterr().out.splitlines()
    assert title == "constant spread attack on 5 of 50 nodes (sensor), 4 frames, seed 0"
    assert {len(line) for line in (rule, *lines)} == {len(head)}
    row = mcbench.load("outputs").set_index("pfa").loc[0.01]
    interval, auc = f"({row.pd_low:.3f}–{row.pd_high:.3f})", f"{row.auc:.3f}"
    assert lines[0].split()[:6] == ["energy", "0.5", "0.01", f"{row.pd:.3f}", interval, auc]
    assert lines[1].split()[2:-1] == ["0.001", "–", auc, "–", "–", "–", "1,000"]


def test_ctrl_c_during_garbage_collection_is_not_lost(command, monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def long_report(arguments):
        Interrupted()
        for _ in range(3000):
            time.sleep(0.01)

    monkeypatch.setattr("mcbench.cli.report.main", long_report)
    assert command("report") == 130


def test_help_prints_in_a_narrow_encoding():
    line = [sys.executable, "-m", "mcbench", "byzantine", "--help"]
    assert b"sigma2" in subprocess.check_output(
        line, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )


def test_onr_overrides_the_snr_of_an_experiment(command):
    assert command(f"run +experiment=scaling {SMALL} graph.nodes=20 seed=0") is None
    assert mcbench.load("outputs").onr.tolist() == [0.5]


@pytest.mark.parametrize("way", ["", "-m", "hydra/launcher=basic"])
def test_paths_are_taken_as_the_shell_passed_them(command, tmp_path, way):
    for name in NAMES:
        (tmp_path / f"{name}.csv").write_text("a,b\nb,c\nc,d\nd,e\ne,f\nf,a\n")
        assert command(f"run {SMALL} {way}", f"graph.path={name}.csv", f"out={name}") is None
        assert mcbench.load(tmp_path / name).graph.tolist() == [f"{name}.csv"]
    assert len({path.name for path in tmp_path.iterdir()} - {"outputs"}) == 2 * len(NAMES)


def test_a_failing_point_is_reported_at_once_and_the_others_go_on(command, capsys):
    assert "1 of 3 points failed" in command(f"run -m {SMALL} graph.nodes=20,1,30")
    messages = capsys.readouterr().err
    assert messages.index("Point 2 failed: graph.nodes is 1") < messages.index("Point 3 of 3")
    assert mcbench.load("outputs").nodes.tolist() == [20, 30]


def test_a_sweep_ends_by_naming_its_folder(command, capsys):
    assert command(f"run -m {SMALL} seed=0,1 out=here") is None
    assert capsys.readouterr().err.endswith("Point 2 of 2: seed=1\nResults are in here.\n")


@pytest.mark.parametrize("way", [["-m", "+experiment=scaling"], ["experiment=scaling"]])
def test_an_experiment_runs_all_its_points(way):
    configs = []
    sweep("run", [*way, "seed=7"], configs.append)
    assert [config["graph"]["nodes"] for config in configs] == [50, 200, 1000, 5000, 20000]
    assert all(config["seed"] == 7 and len(config["snr"]) > 1 for config in configs)


def test_a_sweep_runs_through_submitit(command, tmp_path):
    out = tmp_path / "é, ${a}=it's 5%j"
    message = command(f"run -m {SMALL} graph.nodes=20,1,30 {LOCAL}", f"out={out}")
    assert "graph.nodes is 1" in message
    direct = [mcbench.run(detectors="energy", onr=0.5, trials=1000, nodes=n) for n in (20, 30)]
    assert mcbench.load(out).auc.tolist() == pytest.approx([t.auc[0] for t in direct], abs=1e-4)
    assert {path.name for path in tmp_path.iterdir()} == {out.name, "outputs"}  # for the logs


def test_slurm_is_asked_for_one_gpu_and_to_requeue(tmp_path, monkeypatch):
    for program in ("srun", "sbatch"):
        (tmp_path / program).write_text(
            '#!/bin/sh\ncp "$1" script; echo no such partition >&2; exit 1'
        )
        (tmp_path / program).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    line = "-m mcbench run -m seed=0,1,2 hydra/launcher=slurm hydra.launcher.partition=p"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert done.returncode == 1
    assert "no such partition" in done.stderr and "Traceback" not in done.stderr
    asked = {
        line.removeprefix("#SBATCH --") for line in (tmp_path / "script").read_text().split("\n")
    }
    assert {"gpus-per-node=1", "requeue", "signal=USR2@120", "array=0-2%3", "partition=p"} <= asked
