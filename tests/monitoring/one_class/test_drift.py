"""The verdict warns of columns that drift, which later raise false alarms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mcbench import NoveltyDetector
from mcbench.monitoring.one_class.drift import MAX_SHARE, share_between_blocks

BLOCKS = np.arange(300) // 60


def warming_plant(seed=0):
    """600 rows, in which the temperature rises slowly."""
    rows = np.random.default_rng(seed).normal(size=(600, 4))
    rows[:, 3] += np.arange(600) / 60
    return pd.DataFrame(rows, columns=["flow", "level", "speed", "temperature"])


def test_the_share_follows_from_the_f_statistic_of_an_analysis_of_variance():
    rows = warming_plant()[:300].to_numpy()
    f = stats.f_oneway(*np.split(rows, 5)).statistic
    assert share_between_blocks(rows, BLOCKS) == pytest.approx((f - 1) / (f + 295 / 4))
    assert share_between_blocks(np.full((300, 1), 0.1), BLOCKS) == 0


def test_random_walks_drift_and_noise_and_repeated_cycles_do_not():
    random = np.random.default_rng(0)
    steps = random.normal(size=(300, 1000))
    turns = np.outer(np.arange(300) / 300, random.uniform(4, 40, 1000)) + random.random(1000)
    assert (share_between_blocks(steps.cumsum(axis=0), BLOCKS) > MAX_SHARE).mean() > 0.9
    for steady in (steps, np.sin(2 * np.pi * turns)):
        assert share_between_blocks(steady, BLOCKS).max() < MAX_SHARE


def test_leaving_out_the_named_column_ends_the_false_alarms():
    rows = warming_plant()
    failed = NoveltyDetector(pfa=0.01).fit(rows[:300])
    assert "fails its own test" in str(failed.verdict)
    assert "drift within the clean rows: temperature." in failed.verdict.reason
    assert (failed.predict(rows[300:]) < 0).mean() > 0.2
    mended = NoveltyDetector(pfa=0.01).fit(rows[:300].drop(columns="temperature"))
    assert mended.verdict.passed and (mended.predict(rows[300:]) < 0).mean() <= 0.03


@pytest.mark.parametrize(("tie", "passed"), [("normal", True), ("attack", False)])
def test_drift_fails_a_detector_only_if_its_groups_can_win_the_vote(tie, passed):
    rows = warming_plant()
    groups = {"pump": ["flow", "level"], "motor": ["speed", "temperature"]}
    detector = NoveltyDetector(pfa=0.01, groups=groups, tie=tie).fit(rows[:300])
    assert detector.verdict.passed == passed and "temperature" in detector.verdict.reason
    assert ((detector.predict(rows[300:]) < 0).mean() < 0.1) == passed


@pytest.mark.slow
def test_no_detector_of_the_pump_rig_passes_and_then_floods(shared_data):
    for _, run in pd.read_parquet(shared_data / "faults/skab_valves.parquet").groupby("run"):
        rows = run[run.label == 0].drop(columns=["run", "label"])
        detector = NoveltyDetector(pfa=0.01).fit(rows[:400])
        assert not detector.verdict.passed or (detector.predict(rows[400:]) < 0).mean() < 0.04
