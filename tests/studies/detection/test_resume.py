"""However a run is stopped, split or spread, it ends with the same counts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count, pairwise

import jax
import numpy as np
import pytest

import mcbench
from mcbench.engine import jobs, kernels, runner
from mcbench.engine.devices import Hardware
from mcbench.engine.passes import HostStep, Outcome, Pass
from mcbench.engine.random import Trials, noise_key
from mcbench.engine.tally import Tally
from mcbench.errors import InputError
from mcbench.results.series import Record
from mcbench.results.store import Store
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers.paths import STORED

TRIALS = 30_000
SETTINGS = {"nodes": 20, "max_nodes": 3, "onr": 0.2, "detectors": "exact", "device": "cpu"}
COMMAND = "run graph.nodes=20 constraint.max_nodes=3 onr=0.2 detectors=exact device=cpu"
# The command, slowed down and with a checkpoint after every short round.
SLOWLY = """
import time
from mcbench.cli.main import main
from mcbench.engine import jobs
jobs.SAVE_SECONDS, jobs.ROUND_SECONDS, advance = 0, 0, jobs.Job.advance
jobs.Job.advance = lambda *arguments: (time.sleep(0.1), advance(*arguments))
main()
"""


def counts(out):
    return {s.name: (s.tally.trials, s.tally.histograms, s.tally.rows) for s in Store(out).read()}


def run(out, **settings):
    return mcbench.run(**SETTINGS | {"trials": TRIALS, "out": out} | settings)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    run(out := tmp_path_factory.mktemp("calm"))
    return counts(out)


def start(out, *program, **environment):
    arguments = [sys.executable, *program, *COMMAND.split(), f"trials={TRIALS}", f"out={out}"]
    return subprocess.Popen(
        arguments, env=os.environ | environment, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on(tmp_path, calm, stop):
    process = start(tmp_path, "-c", SLOWLY)
    while len(counts(tmp_path)) < 2 and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(stop)
    message = process.communicate()[1]
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert "are saved" in message and f"mcbench {COMMAND}" in message
    assert 0 < mcbench.load(tmp_path).trials[0] < TRIALS
    run(tmp_path)
    np.testing.assert_equal(counts(tmp_path), calm)


@pytest.mark.slow
def test_two_processes_share_a_folder_and_one_has_four_devices(tmp_path, calm):
    flags = "--xla_force_host_platform_device_count=4"
    process = start(tmp_path, "-c", SLOWLY, XLA_FLAGS=flags)
    while not counts(tmp_path) and process.poll() is None:
        time.sleep(0.05)
    run(tmp_path, trials=TRIALS // 2, onr=0.3)
    assert "4 devices" in process.communicate()[1]
    found = counts(tmp_path)
    np.testing.assert_equal({name: found[name] for name in calm}, calm)
    assert dict(mcbench.load(tmp_path)[["onr", "trials"]].values) == {0.2: TRIALS, 0.3: TRIALS // 2}


def test_a_run_extended_with_other_batches_adds_only_new_trials(tmp_path, calm, monkeypatch):
    for trials, batch in ((777, 1), (12_345, 3), (TRIALS, None)):
        run(tmp_path, trials=trials, batch=batch)
    np.testing.assert_equal(counts(tmp_path), calm)
    monkeypatch.setattr(runner.Runner, "run", None)
    assert run(tmp_path, trials=100).trials.tolist() == [TRIALS]


def test_another_config_is_kept_apart(tmp_path, calm):
    run(tmp_path, seed=1, trials=1000)
    run(tmp_path)
    assert mcbench.load(tmp_path).set_index("seed").trials.to_dict() == {0: TRIALS, 1: 1000}


@pytest.mark.slow
def test_a_folder_that_the_first_release_left_half_run_is_continued(tmp_path, monkeypatch):
    def run_both(out):
        run(out, trials=120, pfa=0.2, instances=1)
        problem = {"sensors": 12, "parameters": 3, "alpha": 0.2, "sigma2": 4}
        mcbench.byzantine(**problem, estimators="full_rank", trials=120, pfa=0.2, out=out)

    run_both(tmp_path / "fresh")
    shutil.copytree(STORED / "half-run-version-1", tmp_path / "old")
    starts, original = [], runner.Runner.run

    def noting(self, passes, key, trials, *more):
        starts.append(trials.start)
        return original(self, passes, key, trials, *more)

    monkeypatch.setattr(runner.Runner, "run", noting)
    run_both(tmp_path / "old")
    assert min(starts) == 50
    old, fresh = (mcbench.load(tmp_path / name) for name in ("old", "fresh"))
    assert old.point.tolist() == fresh.point.tolist() and old.trials.tolist() == [120, 120]
    columns = ["threshold", "pd", "auc", "error", "mse", "residual_auc"]
    np.testing.assert_allclose(old[columns], fresh[columns], rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"instances": 1}, "de98d0ed19420b82"),
        (
            {"attack": "stealthy", "min_nodes": 2, "constraint": "clustered", "max_cut": 6},
            "bb504e2aec7e4883",
        ),
        (
            {"instances": 1, "noise": "colored", "assume": {"attack": "moving", "max_nodes": 3}},
            "1015c79d212c8de8",
        ),
        ({"instances": 1, "noise": "student", "dof": 3, "phi_error": 0.1}, "52564d9b45ede318"),
    ],
)
def test_a_point_keeps_the_name_that_the_first_release_gave_it(settings, name):
    assert (
        Record("detection", Scenario(Settings(graph="grid", **settings)).config, {}).point == name
    )


@pytest.mark.slow
def test_quick_detectors_run_before_slow_ones(monkeypatch):
    def slow(z):
        time.sleep(0.2)
        return z[:, 0, 0]

    labels, advance = [], jobs.Job.advance
    monkeypatch.setattr(
        jobs.Job, "advance", lambda job, *more: (labels.append(job.label), advance(job, *more))
    )
    table = run(None, detectors=[slow, "energy"], trials=20, pfa=0.5)
    assert labels[0].startswith("energy") and table.detector.tolist() == ["slow", "energy"]


def limit_memory(monkeypatch, trials):
    compiled = kernels.compiled

    def if_it_fits(hardware, program, arguments):
        if next(a for a in arguments if isinstance(a, kernels.Block)).offsets.shape[1] > trials:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return compiled(hardware, program, arguments)

    monkeypatch.setattr(kernels, "compiled", if_it_fits)


@pytest.mark.slow
def test_out_of_memory_the_batch_shrinks(tmp_path, calm, monkeypatch, caplog):
    limit_memory(monkeypatch, 100)
    run(tmp_path)
    assert caplog.text.count("out of memory") >= 2  # the batch, and then the tile
    np.testing.assert_equal(counts(tmp_path), calm)
    limit_memory(monkeypatch, 0)
    with pytest.raises(InputError, match="no memory for even one trial"):
        run(None)


def test_an_out_that_cannot_be_written_is_refused_before_any_trial(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(runner.Runner, "run", None)
    for study in (mcbench.run, mcbench.byzantine):
        with pytest.raises(InputError, match="Cannot write to"):
            study(out=tmp_path / "file" / "out")


def test_precision_stops_each_onr_when_it_is_met(tmp_path):
    table = run(tmp_path, onr=[0.2, 5], precision=0.03, trials=10**7)
    assert (table.pd_high - table.pd_low < 0.03).all()
    assert 10**7 > table.trials[0] > table.trials[1] == 1000
    half = run(None, trials=table.trials[0] // 2)
    assert half.pd_high[0] - half.pd_low[0] >= 0.03
    assert run(None, precision=0.001, trials=1500).trials.tolist() == [1500]


@pytest.mark.parametrize("stop_at", [2, 4])
def test_a_stopped_run_by_precision_ends_where_a_calm_one_does(tmp_path, monkeypatch, stop_at):
    settings = {"onr": [0.1, 0.2], "precision": 0.12, "trials": 10**6}
    run(tmp_path / "calm", **settings)
    advance, rounds = jobs.Job.advance, count()

    def stop(job, *arguments):
        if next(rounds) == stop_at:
            raise KeyboardInterrupt
        advance(job, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs.Job, "advance", stop)
        run(tmp_path / "stopped", **settings)
    run(tmp_path / "stopped", **settings)
    np.testing.assert_equal(counts(tmp_path / "stopped"), counts(tmp_path / "calm"))


def odd_trials_stay_open(trials, *solved):
    ids = trials.ids.astype(np.int32)
    return Outcome({"id": ids}, {}, {"id": ids}, (ids % 2 == 0) | bool(solved))


def noise_and_id(trials):
    bins = {"id": (trials.ids % 64).astype(np.int32), "noise": trials.bits(0, np.array(0))[0] >> 26}
    return Outcome(bins, {}, {}, trials.ids >= 0)


def test_a_run_goes_on_past_the_last_trial_of_a_key():
    passes = [Pass(jax.tree_util.Partial(noise_and_id), {"id": 64, "noise": 64}, footprint=1)]
    job = jobs.Job("", passes, 5, "null", 2**32 + 30, Tally(2**32 - 20))
    jobs.complete([job], runner.Runner(Hardware.choose("cpu")), lambda: None)
    parts = (0, np.arange(2**32 - 20, 2**32)), (1, np.arange(30))
    expected = [
        noise_and_id(Trials(noise_key(5, "null", e), np.uint32(ids))).bins for e, ids in parts
    ]
    assert job.tally.trials == 2**32 + 30
    for name, histogram in job.tally.histograms.items():
        bins = np.concatenate([part[name] for part in expected])
        np.testing.assert_equal(tuple(histogram), np.unique(bins, return_counts=True))


def trial_ids(trials):
    return trials.ids


@pytest.mark.parametrize("seconds_a_trial", [0.01, 0.5])
def test_checkpoints_stay_fresh_when_trials_are_far_slower_than_thought(
    monkeypatch, seconds_a_trial
):
    now, saves = [0.0], [0.0]

    def solve(ids):
        now[0] += seconds_a_trial * len(ids)
        return ids

    for clock in ("perf_counter", "monotonic"):
        monkeypatch.setattr(time, clock, lambda: now[0])
    trials = round(600 / seconds_a_trial)
    fast = Pass(jax.tree_util.Partial(odd_trials_stay_open), {"id": trials}, footprint=1)
    slow = replace(fast, host=HostStep(jax.tree_util.Partial(trial_ids), solve, block=16))
    job = jobs.Job("", [fast, slow], 0, "", trials, rate=1e6)
    jobs.complete([job], runner.Runner(Hardware.choose("cpu")), lambda: saves.append(now[0]))
    assert max(later - earlier for earlier, later in pairwise(saves)) <= 30
    assert now[0] < 1.1 * 300  # little is done twice
    np.testing.assert_equal(job.tally.histograms["id"], (np.arange(trials), np.ones(trials)))
    np.testing.assert_equal(job.tally.rows["id"], np.arange(min(trials, 10_000)))
