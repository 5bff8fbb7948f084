"""Release 0.2.0 wrote the folders version-2, with its table, and moving-version-2."""

import shutil

import pandas as pd
import pytest

import mcbench
from mcbench.results.store import Store
from tests.helpers.paths import STORED

FOLDER = STORED / "version-2"
SETTINGS = {"nodes": 12, "max_nodes": 2, "snr": 2, "pfa": 0.1, "instances": 1}


def test_every_column_opens_with_the_values_that_the_release_gave():
    then, now = pd.read_csv(FOLDER / "load.csv"), mcbench.load(FOLDER)
    assert {"param_threshold", "baseline", "param_error", "slope", "param_rank"} <= set(then)
    assert set(now) == set(then)
    for column in then.dropna(axis=1, how="all"):
        known = then[column].notna()
        assert now[column][known].tolist() == pytest.approx(then[column][known].tolist()), column


def test_its_points_go_on_under_their_names(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path / "out")
    shutil.copy(FOLDER / "mine.txt", tmp_path / "mine.py")
    monkeypatch.chdir(tmp_path)
    table = mcbench.run(detectors="exact", trials=300, out="out", **SETTINGS)
    both = mcbench.load("out")
    assert len(both) == len(pd.read_csv(FOLDER / "load.csv"))
    assert both.trials[both.detector == "exact"].tolist() == table.trials.tolist() == [300]
    gain = mcbench.compare("out", "loudest", "exact")
    assert (gain.param_baseline[0], gain.baseline[0], gain.param_threshold[0]) == (2, "exact", 0.5)


def test_a_users_detector_goes_on_under_the_tag_of_the_release(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path / "out")
    shutil.copy(FOLDER / "mine.txt", tmp_path / "mine.py")
    monkeypatch.chdir(tmp_path)
    stored = mcbench.load("out").query("detector == 'loudest'").fingerprint.item()
    table = mcbench.run(detectors="mine.py:loudest", trials=300, out="out", **SETTINGS)
    if table.fingerprint[0] != stored:
        pytest.skip("another minor version of Python gives another fingerprint")
    assert mcbench.load("out").query("detector == 'loudest'").trials.tolist() == [300]


def test_an_estimators_counts_that_cannot_be_checked_are_not_continued(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path / "out")
    shutil.copy(FOLDER / "mine.txt", tmp_path / "mine.py")
    monkeypatch.chdir(tmp_path)
    problem = {"sensors": 12, "parameters": 3, "alpha": 0.2, "sigma2": 5, "pfa": 0.1, "trials": 200}
    mcbench.byzantine(estimators="mine.py:shrunk", out="out", **problem)
    rows = mcbench.load("out").query("estimator == 'shrunk'")
    assert sorted(rows.superseded) == [False, True]
    assert rows.mse.min() == pytest.approx(rows.mse.max(), rel=1e-5)


@pytest.mark.parametrize(
    "settings, wrong",
    [
        ({"detectors": ["exact", "lasso", "energy", "min_energy"]}, ["min_energy"]),
        ({"detectors": "topk", "assume": {"attack": "varying"}}, ["topk"]),
    ],
)
def test_one_set_that_was_miscounted_against_a_moving_attack_runs_again(settings, wrong, tmp_path):
    out = shutil.copytree(STORED / "moving-version-2", tmp_path / "out")
    before = {record.name: record.tally.seconds for record in Store(out).read()}
    settings = SETTINGS | settings | {"attack": "moving", "snr": 4, "trials": 100}
    measures = ["detector", "pd", "error", "precision", "recall"]
    fresh = mcbench.run(**settings)[measures]

    for _ in range(2):
        pd.testing.assert_frame_equal(mcbench.run(**settings, out=out)[measures], fresh)
        after = {record.name: record.tally.seconds for record in Store(out).read()}
        assert before.items() <= after.items() and len(after) == len(before) + len(wrong)
    table = mcbench.load(out)
    old = table[table.superseded]
    assert old.detector.tolist() == wrong and old.pd.notna().all() and old.recall.isna().all()
