import os
import subprocess
import sys
import time

import pytest

import mcbench
from mcbench.cli.main import COMMANDS

SMALL = "detectors=energy onr=0.5 trials=1000"
LOCAL = "hydra/launcher=submitit_local"
NAMES = ["a b", "a,b", "réseau", "a=b", "it's", '"a" b', "${a}", "a\\${b}\\", "[1]*", "007", "5%j"]


def test_help_imports_nothing_heavy():
    modules = ", ".join(f"mcbench.cli.{name}" for name in ["main", *COMMANDS])
    code = f"import sys, {modules}; print({{'jax', 'pandas', 'scipy', 'hydra'}} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("way", ["", "-m seed=0,1", f"-m seed=0,1 {LOCAL}"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run trails=5", "Did you mean 'trials'"),
        ("run +nodes=5", "Did you mean 'graph.nodes'"),
        ("run graph=gird", "Did you mean 'grid'"),
        ("run graph.name=3", "Unknown key"),
        ("run noise.dof=3", "dof=3 needs noise=student."),
        ("run constraint.max_cut=3", "max_cut=3 needs constraint=clustered."),
        ("run graph.path=a.csv graph.nodes=9", "graph.nodes is for a generated graph"),
        ("run graph=grid graph.path=a.csv", "graph.path needs graph=file"),
        ("run graph=file", "add graph.path=FILE"),
        ("run --config-dir nowhere", "There is no folder nowhere"),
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
        (f"simulate {LOCAL}", "Unknown key 'hydra/launcher'"),
        ("rnu", "Did you mean 'run'"),
        ("detect", "mcbench detect --help"),
        ("novelty a.csv --nu", "mcbench novelty --help"),
    ],
)
def test_bad_commands_are_named(command, line, message):
    assert message in command(line)


def test_a_wrong_key_is_not_sent_in_a_circle(command):
    assert command("run --cfg job trails=5").startswith("mcbench: Unknown key 'trails'. Did you")


@pytest.mark.parametrize("name", ["draws", "trials_for", "assume"])
def test_a_number_in_place_of_a_dict_is_named(name):
    with pytest.raises(mcbench.InputError, match=f"{name} is 5; give a dict"):
        mcbench.run(**{name: 5})


def test_the_table_is_aligned_and_holds_the_results(command, capsys):
    assert command(f"run {SMALL} pfa=[0.01,0.001]") is None
    _, title, head, rule, *lines = capsys.readouterr().out.splitlines()
    assert title == (
        "constant spread attack on 5 of 50 nodes (sensor), 4 frames, seed 0, "
        "averaged over 256 attacks"
    )
    assert {len(line) for line in (rule, *lines)} == {len(head)}
    stored = mcbench.load("outputs").sort_values("pfa", ascending=False)
    for line, row in zip(lines, stored.itertuples(), strict=True):
        rates = [f"{row.pd:.3f}", f"({row.pd_low:.3f}–{row.pd_high:.3f})", f"{row.auc:.3f}"]
        assert line.split()[:-1] == ["energy", "0.5", f"{row.pfa:g}", *rates, *"––––", "1,000"]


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


@pytest.mark.slow
def test_own_functions_and_their_parameters_are_printed(command, own_file, capsys):
    detectors = f"detectors=[energy,{own_file}:loudest,{own_file}:coin]"
    line = f"run -m {SMALL} params.power=2,0.5 params.slope=3 trials_for.coin=1000 instances=1"
    assert command(line, detectors, f"attack={own_file}:ramp") is None
    tables = [text.splitlines() for text in capsys.readouterr().out.strip().split("\n\n")]
    for power, (title, head, _, energy, loudest, coin) in zip(["2", "0.5"], tables, strict=True):
        assert title.startswith("ramp spread attack on 1 of") and "slope 3, one attack" in title
        assert head.split()[:5] == ["detector", "power", "ONR", "P_fa", "reached"]
        assert [energy.split()[1], loudest.split()[1], coin.split()[4]] == ["–", power, "0"]


def test_an_error_in_an_own_function_shows_its_line(command, own_file):
    assert "return z.nothing" in command(f"run {SMALL}", f"detectors={own_file}:faulty")


def test_targets_columns_and_dynamics_are_read_as_typed(command, tmp_path):
    edges = "".join(f"{n},{n}.10,{(n + 1) % 6}.10\n" for n in range(6))
    (tmp_path / "ring.csv").write_text(f"id,u,v\n{edges}")
    entries = "".join(f"{n} {n} 0.5\n" for n in range(1, 7))
    (tmp_path / "Φ, 1.mtx").write_text(
        f"%%MatrixMarket matrix coordinate real general\n6 6 6\n{entries}"
    )
    line = f"run {SMALL} graph.path=ring.csv graph.columns=[2,3] attack.targets=[1.10,4.10]"
    assert command(line, "dynamics=Φ, 1.mtx") is None
    direct = mcbench.run(
        graph="ring.csv",
        columns=["u", "v"],
        targets=["1.10", "4.10"],
        dynamics="Φ, 1.mtx",
        detectors="energy",
        onr=0.5,
        trials=1000,
    )
    assert mcbench.load("outputs").point.tolist() == direct.point.tolist()


def test_simulate_takes_the_ends_of_an_edge_list(command, tmp_path):
    (tmp_path / "pipes.csv").write_text("pipe,a,b\np1,x,y\np2,y,z\n")
    line = "simulate graph.path=pipes.csv graph.columns=[pipe,b] history=5 frames=4 attacked=0"
    assert command(line) is None
    header = (tmp_path / "demo/history.csv").read_text().splitlines()[0]
    assert set(header.replace('"', "").split(",")) == {"time", "p1", "p2", "y", "z"}


def test_own_estimators_are_swept_and_printed(command, own_file, capsys):
    line = "byzantine -m sensors=20 parameters=3 alpha=0.1 sigma2=2 trials=1000 params.shrink=1,0"
    assert command(line, f"estimators=[full_rank,{own_file}:shrunk]") is None
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    built_in = next(row for row in rows if row[:1] == ["full_rank"])
    whole, nothing = (row for row in rows if row[:1] == ["shrunk"])
    assert [built_in[1], whole[1], nothing[1]] == ["–", "1", "0"]
    assert float(whole[4]) == pytest.approx(float(built_in[4]), rel=1e-3)


def test_a_search_prints_only_the_strength_needed(command, capsys):
    assert command("run detectors=energy trials=2000 instances=1 pfa=0.1 needed=0.8") is None
    *_, head, _, line = capsys.readouterr().out.splitlines()
    found = mcbench.needed("outputs", pd=0.8).iloc[0]
    assert "SNR for P_d 0.8 (95%)" in head
    interval = f"({found.snr_low:#.3g}–{found.snr_high:#.3g})"
    assert line.split()[:4] == ["energy", "0.1", f"{found.snr:#.3g}", interval]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("colored", "degree_limited", "failing_links", "heavy_tails", "observed", "reactive"),
        *("smooth", "stealthy", "wrong_model", "wrong_phi"),
    ],
)
def test_a_scenario_s_experiment_runs(command, name):
    small = "trials=100 pfa=0.2 instances=4 attack=varying constraint.max_nodes=3"
    assert command(f"run -m +experiment={name} {small}") is None
    assert mcbench.load("outputs").pd.between(0, 1).all()
