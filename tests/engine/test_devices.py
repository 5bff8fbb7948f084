"""The path that a GPU takes, run on the CPU, and the choice of a device."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from mcbench.engine import chained, devices, runner
from mcbench.engine.devices import Hardware
from mcbench.engine.passes import HostStep, Outcome, Pass
from mcbench.errors import InputError
from mcbench.ops.arrays import high_word
from tests.helpers.paths import ROOT

TRIALS = range(7, 30_011)


def settle_all_but_multiples(divisor, trials, *solved):
    ids = trials.ids.astype(np.int32)
    return Outcome({"id": ids}, {"pass": ids * 0 + divisor}, {}, (ids % divisor > 0) | bool(solved))


def tally_in_passes(last_divisor):
    def step(divisor, footprint, host=None):
        function = jax.tree_util.Partial(settle_all_but_multiples, np.int32(divisor))
        return Pass(function, {"id": TRIALS.stop}, footprint, host)

    host = HostStep(jax.tree_util.Partial(lambda trials: trials.ids), lambda ids: ids, block=4096)
    passes = [step(2, 1), step(last_divisor, 4096), step(1, 1, host)]
    return runner.Runner(Hardware.choose("cpu")).run(passes, np.zeros(2, np.uint32), TRIALS)


def check_chained_passes(monkeypatch, last_divisor):
    monkeypatch.setattr(Hardware, "chained_tiles", 16)
    monkeypatch.setattr(runner, "_CHAINED_BLOCKS", 0)
    fetched, offsets = [], chained.Leftovers.offsets
    monkeypatch.setattr(
        chained.Leftovers, "offsets", lambda self: fetched.append(1) or offsets(self)
    )
    tally, ids = tally_in_passes(last_divisor), np.array(TRIALS)
    np.testing.assert_equal(tuple(tally.histograms["id"]), (ids, np.ones(len(ids))))
    assert (
        tally.sums["pass"]
        == np.where(ids % 2, 2, np.where(ids % last_divisor, last_divisor, 1)).sum()
    )
    lanes = Hardware.choose("cpu").block(footprint=1)[1]
    assert len(fetched) == -(-len(ids) // (16 * lanes * jax.local_device_count("cpu")))


@pytest.mark.parametrize("last_divisor", [6, 1000])  # many leftovers, and few
def test_chained_passes_count_each_trial_once(last_divisor, monkeypatch):
    check_chained_passes(monkeypatch, last_divisor)


@pytest.mark.slow
def test_chained_passes_on_several_devices():
    code = (
        "import pytest, tests.engine.test_devices as t; "
        "t.check_chained_passes(pytest.MonkeyPatch(), 6)"
    )
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | flags, cwd=ROOT, check=True)


@pytest.mark.slow
def test_the_heaviest_nodes_can_be_drawn_on_several_devices():
    code = "import mcbench; mcbench.run(attack='varying', detectors='topk', trials=1000, onr=0.1)"
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | flags, check=True)


def test_the_high_word_is_that_of_the_whole_product():
    a, b = np.random.default_rng(0).integers(2**32, size=(2, 1000), dtype=np.uint32)
    np.testing.assert_array_equal(high_word(a, b), (a.astype(np.uint64) * b) >> 32)


def test_the_cpu_runs_where_a_gpu_platform_fails_to_start():
    code = """
import jax.extend
from mcbench.engine.devices import Hardware

def fail():
    raise RuntimeError("no driver")

jax.extend.backend.register_backend_factory("broken", fail, priority=500, fail_quietly=False)
assert Hardware.choose("cpu").platform == "cpu"
"""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_the_reason_for_a_missing_gpu_is_shown(monkeypatch, caplog):
    def local_devices(backend):
        if backend == "gpu":
            raise RuntimeError("the driver is too old")
        return jax.devices("cpu")

    monkeypatch.setattr(jax, "local_devices", local_devices)
    monkeypatch.setattr(devices, "_has_gpu_plugin", lambda: True)
    assert Hardware.choose("auto").platform == "cpu" and "the driver is too old" in caplog.text
    with pytest.raises(InputError, match="the driver is too old"):
        Hardware.choose("gpu")


def test_a_gpu_without_memory_statistics_gets_a_batch():
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: None)
    assert Hardware((gpu,)).batch(10**6) == 3
