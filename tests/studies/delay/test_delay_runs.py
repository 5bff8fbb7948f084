"""Resuming, users' charts that go wrong, the command and the docs."""

import logging
import os
import re
import subprocess
import sys
from collections import deque

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcbench
from mcbench import InputError
from mcbench.results.store import Store
from mcbench.studies.delay import lanes, thresholds
from mcbench.studies.delay.run import run_point
from mcbench.studies.delay.settings import DelaySettings
from tests.helpers.charts import numpy_max
from tests.helpers.paths import ROOT

SMALL = {"nodes": 12, "max_nodes": 2, "snr": 1, "arl": 100, "trials": 300}
TIMES = ["seconds", "compile_seconds", "rate", "device"]


def assert_same_counts(first, second):
    ours, theirs = ({r.name: r.tally for r in Store(out).read()} for out in (first, second))
    assert ours.keys() == theirs.keys()
    for name, tally in ours.items():
        np.testing.assert_equal((tally.sums, tally.rows), (theirs[name].sums, theirs[name].rows))


@pytest.mark.slow
def test_a_stopped_run_goes_on_to_the_same_counts(tmp_path, monkeypatch):
    settings = SMALL | {"detectors": ["max", numpy_max]}
    whole = mcbench.delay(out=tmp_path / "whole", **settings)
    step, steps = lanes.Lanes.step, []

    def stopping(self, *level):
        steps.append(level)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return step(self, *level)

    mcbench.delay(out=tmp_path / "pieces", **settings | {"trials": 40})
    with monkeypatch.context() as patch:
        patch.setattr(lanes.Lanes, "step", stopping)
        patch.setattr("mcbench.engine.jobs.ROUND_SECONDS", 1e-3)
        with pytest.raises(KeyboardInterrupt):
            mcbench.delay(out=tmp_path / "pieces", **settings | {"detectors": "max"})
    again = mcbench.delay(out=tmp_path / "pieces", **settings)
    assert_same_counts(tmp_path / "whole", tmp_path / "pieces")
    pd.testing.assert_frame_equal(again.drop(columns=TIMES), whole.drop(columns=TIMES))


def test_stored_runs_serve_any_lower_arl(tmp_path):
    first = mcbench.delay(detectors="max", out=tmp_path, **SMALL)
    lower = mcbench.delay(detectors="max", out=tmp_path, **SMALL | {"arl": 30})
    assert lower.arl.tolist() == [30] and lower.seconds[0] == first.seconds[0]
    mcbench.delay(detectors="max", out=tmp_path, **SMALL | {"arl": [100, 300]})
    stored = mcbench.load(tmp_path).sort_values("arl")
    assert stored.arl.tolist() == [30, 100, 300] and stored.delay.is_monotonic_increasing


def test_runs_go_farther_where_the_pilot_chose_too_low_a_threshold(monkeypatch):
    monkeypatch.setattr(thresholds, "HEADROOM", 0.7)
    (row,) = mcbench.delay(detectors="max", **SMALL).itertuples()
    assert row.arl_low < 100 < row.arl_high and row.delay < row.delay_high < np.inf


@pytest.mark.slow
def test_two_devices_give_the_counts_of_one(tmp_path):
    settings = SMALL | {"detectors": "max"}
    mcbench.delay(out=tmp_path / "one", **settings)
    settings["out"] = str(tmp_path / "two")
    code = f"import mcbench; print(mcbench.delay(**{settings}).device[0])"
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | flags,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert "as 2 devices" in done.stdout, done.stderr
    assert_same_counts(tmp_path / "one", tmp_path / "two")


@pytest.mark.slow
def test_a_gpus_shapes_and_branches_give_the_same_counts(tmp_path, monkeypatch):
    settings = SMALL | {"detectors": "exact"}
    mcbench.delay(out=tmp_path / "cpu", **settings)
    start = lanes.Lanes.__init__

    def as_on_a_gpu(self, *arguments):
        start(self, *arguments)
        self.platform = "gpu"

    monkeypatch.setattr(lanes.Lanes, "__init__", as_on_a_gpu)
    monkeypatch.setitem(lanes._LANES, "cpu", lanes._LANES["gpu"])
    mcbench.delay(out=tmp_path / "gpu", **settings)
    assert_same_counts(tmp_path / "cpu", tmp_path / "gpu")


def in_a_window(z, state):
    """Its state is of no kind that can be cut down to fewer runs."""
    window = deque(maxlen=3) if state is None else state
    window.append(z[:, 0])
    return sum(window) if len(window) == 3 else np.full(len(z), -np.inf), window


def with_a_clock(z, state):
    """The same chart in JAX, with a number that all runs share."""
    frames, last = (0, jnp.zeros((2, len(z)))) if state is None else state
    statistic = jnp.where(frames >= 2, last.sum(axis=0) + z[:, 0], -jnp.inf)
    return statistic, (frames + 1, jnp.stack([last[1], z[:, 0]]))


def test_a_state_may_be_anything():
    rows = mcbench.delay(detectors=[in_a_window, with_a_clock], targets=[0], **SMALL)
    assert rows.delay[0] == pytest.approx(rows.delay[1], rel=1e-3) and rows.delay[0] > 3


LEVELS = stats.norm.isf(0.8 ** np.arange(1, 40))


def levels_passed(z, state):
    """A count, whose ARL rises by a quarter from one value to the next."""
    return np.searchsorted(LEVELS, z[:, 0]), None


def test_the_threshold_of_a_count_has_the_arl_that_is_reported():
    settings = SMALL | {"arl": [30, 50, 60], "trials": 4000}
    rows = mcbench.delay(detectors=levels_passed, targets=[0], **settings)
    assert rows.threshold.tolist() == [15, 17, 18]
    chance = 0.8 ** (rows.threshold + 1)
    assert np.allclose(rows.arl_reached, 1 / chance, rtol=0.04)
    assert np.allclose(rows.delay, 1 / stats.norm.sf(stats.norm.isf(chance) - 1), rtol=0.04)


def test_a_statistic_with_few_values_says_which_arl_it_reaches():
    def beyond(z, state):
        return (z[:, 0] > 2.576).astype(int), None

    (row,) = mcbench.delay(detectors=beyond, targets=[0], **SMALL | {"trials": 1000}).itertuples()
    assert row.threshold == 0 and row.arl_low < 200 < row.arl_high and row.arl_reached > 150


def test_a_change_that_the_probe_misses_starts_afresh(tmp_path):
    def mine(z, state):
        scale = float((tmp_path / "scale.txt").read_text()) if len(z) > 7 else 1
        return scale * z[:, 0], None

    def run(scale):
        (tmp_path / "scale.txt").write_text(str(scale))
        return mcbench.delay(detectors=mine, out=tmp_path / "out", **SMALL | {"arl": 10}).iloc[0]

    first = run(1)
    assert run(1).seconds == first.seconds
    assert run(2).threshold == pytest.approx(2 * first.threshold)
    assert sorted(mcbench.load(tmp_path / "out").superseded) == [False, True]


def pooled_after_a_while(z, state):
    frames = 1 + (state or 0)
    return z[:, 0] / z.std() if frames >= 50 else np.full(len(z), -np.inf), frames


def only_downwards(z, state):
    return -z[:, 0], None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detectors": lambda z, state: (np.zeros(len(z)), None)}, "never alarms"),
        ({"detectors": lambda z, state: (z[:, 0].clip(max=1), None)}, "highest ARL .* about [67]"),
        ({"detectors": lambda z, state: (np.where(z[:, 0] > 3, np.nan, z[:, 1]), None)}, "is NaN"),
        ({"detectors": lambda z, state: (z[:, 0] / z.std(), None)}, "depends on the other runs"),
        ({"detectors": pooled_after_a_while}, "depends on the other runs"),
        ({"detectors": lambda z, state: z[:, 0]}, r"\(statistic, state\)"),
        ({"detectors": lambda z: z[:, 0]}, "takes no state"),
        ({"detectors": lambda z, graph, radius=1: z[:, 0]}, "takes no state"),
        ({"detectors": lambda z, state: (z, None)}, "one number for each run"),
        (
            {"detectors": only_downwards, "targets": [0], "snr": 100, "trials": 30},
            "may be infinite",
        ),
        ({"detectors": "oracle", "noise": "student"}, "Gaussian"),
        ({"detectors": "lasso"}, "Choose from: max, sum"),
        ({"attack": "moving"}, "Choose from: constant, steady"),
        ({"time_correlation": 0.5}, "Unknown keyword"),
        ({"arl": 1e9}, "arl is"),
        ({"trials": 5}, "from 30"),
        ({"params": {"radius": 1}}, "no function of your own"),
    ],
)
def test_what_cannot_be_measured_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        mcbench.delay(**SMALL | settings)


def test_a_long_run_soon_says_how_long_it_takes(monkeypatch):
    def stop(message):
        raise KeyboardInterrupt(message)

    monkeypatch.setattr(thresholds, "_TIMED_SECONDS", 0.05)
    monkeypatch.setattr(logging.getLogger(thresholds.__name__), "warning", stop)
    with pytest.raises(KeyboardInterrupt, match="take about"):
        mcbench.delay(detectors="max", **SMALL | {"arl": 1e7, "trials": 10**5})


def test_the_pilot_shows_its_progress():
    shown = []
    run_point(DelaySettings(detectors="max", **SMALL), lambda *step: shown.append(step))
    assert any(label == "max, pilot" and done > 0 for label, done, _ in shown)


def test_the_command_prints_what_the_function_returns(command, capsys):
    keys = "graph.nodes=12 constraint.max_nodes=2 snr=1 arl=100 trials=300"
    assert not command(f"delay {keys} detectors=[max]")
    row = mcbench.delay(detectors="max", **SMALL).iloc[0]
    assert f"{row.delay:.2f} ({row.delay_low:.2f}" in capsys.readouterr().out


@pytest.mark.slow
def test_the_page_leads_from_an_empty_file_to_a_figure(command, tmp_path):
    scope, page = {}, (ROOT / "docs/delay.md").read_text("utf-8").partition("\n## Speed")[0]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if code.startswith("# mine.py"):
            (tmp_path / "mine.py").write_text(code)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                assert not command(line.removeprefix("mcbench"))
        else:
            exec(code, scope)
    for name in "delay-by-arl", "delay-by-snr", "delay-by-nodes":
        assert (tmp_path / f"quick/report/{name}.pdf").exists()
    assert len(pd.read_csv(tmp_path / "quick/report/delay-table.csv")) == 2 * 2 * 4
    assert {line.get_label() for line in scope["axis"].lines} == {"max", "exact", "oracle", "ewma"}
