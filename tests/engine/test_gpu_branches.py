"""The branches for a GPU, forced onto a CPU."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax import lax

import mcbench
from mcbench.engine import attempts, kernels
from mcbench.engine.devices import AXIS, Hardware
from mcbench.engine.passes import HostStep, Outcome, Pass
from mcbench.engine.random import NO_KEY
from mcbench.engine.runner import Runner
from tests.helpers.mock_gpu import MockGpu, use_small_mock_gpu
from tests.helpers.paths import ROOT


def count_by_device(trials, *solved):
    device = 0 * trials.ids.astype(np.int32) + lax.axis_index(AXIS)
    return Outcome({"device": device}, {}, {}, device >= 0)


COUNTING = Pass(jax.tree_util.Partial(count_by_device), {"device": 2}, 1)
IDS = jax.tree_util.Partial(lambda trials: trials.ids)


def on_two_devices(check):
    code = f"import pytest, tests.engine.test_gpu_branches as t; t.{check}(pytest.MonkeyPatch())"
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | flags, cwd=ROOT, check=True)


def check_even_shares(monkeypatch):
    use_small_mock_gpu(monkeypatch)
    tally = Runner(Hardware.choose(), batch=1).run([COUNTING], NO_KEY, range(901))
    assert tally.histograms["device"].counts.tolist() == [451, 450]


def test_each_device_gets_its_share_of_a_chain():
    on_two_devices("check_even_shares")


def check_counts_and_share_of_the_host(monkeypatch):
    cases = [{"max_nodes": 6}, {"max_inner_edges": 0}, {"nodes": 30}]
    common = {"attack": "varying", "detectors": "exact", "snr": 1, "trials": 13_000}
    on_cpu = [mcbench.run(**common, **case) for case in cases]

    use_small_mock_gpu(monkeypatch)
    run, on_host = attempts.Attempt.run, []

    def noting(attempt, deadline):
        on_host.append(len(attempt.trials) if attempt.hosts else 0)
        return run(attempt, deadline)

    monkeypatch.setattr(attempts.Attempt, "run", noting)
    columns = ["threshold", "pd", "error", "named", "recovered", "unproved"]
    for case, expected in zip(cases, on_cpu, strict=True):
        on_host.clear()
        np.testing.assert_array_equal(mcbench.run(**common, **case)[columns], expected[columns])
        assert sum(on_host) < 0.1 * 2 * common["trials"]


@pytest.mark.slow
def test_ordinary_settings_stay_on_the_device_and_count_as_on_a_cpu():
    on_two_devices("check_counts_and_share_of_the_host")


@pytest.mark.parametrize("footprint", [50, 10**5, 8 * 10**6])
@pytest.mark.parametrize("parallel", [True, False])
def test_host_steps_fit_a_small_card(footprint, parallel, monkeypatch):
    monkeypatch.setattr("mcbench.engine.devices.cores", lambda: 128)
    gpu = MockGpu(Hardware.choose("cpu").devices)
    step = Pass(COUNTING.function, {}, footprint, HostStep(IDS, np.asarray, 4096, parallel))
    numbers = Runner(gpu).stride(step) * footprint
    assert 4 * numbers <= 70e6 and gpu.host_batch(numbers) * 4 * numbers <= 0.5e9


def test_a_gpu_that_waits_for_the_host_says_so(monkeypatch, caplog):
    use_small_mock_gpu(monkeypatch)
    step = Pass(COUNTING.function, COUNTING.bins, 1, HostStep(IDS, np.asarray, 4096))
    running = Runner(Hardware.choose())
    for _ in range(2):
        running.run([step], NO_KEY, range(2000))
    assert caplog.text.count("Most trials are solved on the host") == 1


def test_one_lack_of_memory_does_not_last(monkeypatch):
    compiled, failures = kernels.compiled, iter([False, True])

    def failing_once(*arguments):
        if next(failures, False):
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return compiled(*arguments)

    monkeypatch.setattr(kernels, "compiled", failing_once)
    running, threads = Runner(Hardware.choose("cpu"), batch=8), []
    for _ in range(3):
        assert running.run([COUNTING], NO_KEY, range(100)).histograms["device"].counts.sum() == 100
        threads.append(running.threads(8))
    assert threads == [4, 8, 8]
