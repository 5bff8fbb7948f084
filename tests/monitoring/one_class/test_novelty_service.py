"""Training without labels, the verdict, the scheduled command, stored files and scikit-learn."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM
from sklearn.utils.estimator_checks import check_estimator

from mcbench import InputError, NoveltyDetector, novelty
from mcbench.cli.novelty import main
from mcbench.monitoring.one_class import baselines, verdict
from mcbench.monitoring.one_class.calibration import threshold_for
from tests.helpers.paths import STORED

DETECTOR_1 = STORED / "detector-1"


def noise(rows=300, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 4)), columns=list("abcd"))


def test_a_further_score_falls_below_the_threshold_at_the_rate_asked_for():
    scores = np.random.default_rng(0).uniform(-1, 0, size=(4000, 40))
    alarms = [1 + row[-1] < threshold_for(0.05, row[:-1]) for row in scores]
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.01)


def test_held_out_scores_are_those_of_scikit_learn_on_the_other_blocks():
    clean = noise()
    result = novelty(train=clean, pfa=0.05, gammas=[0.25])
    sums = []
    for others, block in KFold(5).split(clean):
        model = OneClassSVM(gamma=0.25, nu=0.05, tol=1e-6)
        pipeline = make_pipeline(StandardScaler(), model).fit(clean.iloc[others])
        sums += list(pipeline.score_samples(clean.iloc[block]) / model.offset_)
    assert np.allclose(result.held_out.score, sums / np.sort(sums)[14] - 1, atol=0.02)
    assert result.blocks.false_alarm.mean() <= 0.05 and result.verdict.passed


def test_the_threshold_keeps_a_rate_that_the_boundary_misses():
    clean, new = noise(), noise(3000, seed=1)
    plain, tuned = (NoveltyDetector(nu=0.01, pfa=pfa).fit(clean) for pfa in (None, 0.01))
    assert (plain.predict(new) < 0).mean() > 0.05 and (tuned.predict(new) < 0).mean() < 0.02
    assert (tuned.predict(new.assign(a=new.a + 6)) < 0).mean() > 0.95
    assert plain.verdict is None and tuned.verdict.passed


@pytest.mark.parametrize("pfa", [0.01, 0.2])
def test_states_that_repeat_stay_within_the_rate(pfa):
    states = np.random.default_rng(0).choice(4, 300, p=[0.5, 0.3, 0.17, 0.03])
    clean = np.eye(4)[states]
    fitted = NoveltyDetector(pfa=pfa).fit(clean)
    assert (fitted.predict(clean) < 0).mean() <= pfa and fitted.predict([[1, 1, 1, 1]]) == -1


def test_a_valve_that_opens_in_one_block_does_not_blind_the_detector():
    clean = noise().assign(d=np.isin(range(300), range(100, 110)) * 1.0)
    assert NoveltyDetector(pfa=0.01).fit(clean).predict([[0, 0, 0, 1], [9, 0, 0, 0]]).tolist() == [
        1,
        -1,
    ]


@pytest.mark.parametrize(
    ("rows", "shift", "reason"),
    [(np.s_[270:], 3, "a further change of this kind"), (np.s_[100:110], 50, "but gross faults")],
)
def test_unfit_clean_rows_fail_and_the_saved_detector_says_so(
    rows, shift, reason, tmp_path, caplog
):
    clean = noise()
    clean.iloc[rows, 0] += shift
    fitted = NoveltyDetector(pfa=0.01).fit(clean)
    assert not fitted.verdict.passed and reason in fitted.verdict.reason
    fitted.save(tmp_path / "detector.npz")
    caplog.clear()
    loaded = NoveltyDetector.load(tmp_path / "detector.npz")
    assert "fails its own test" in caplog.text and loaded.verdict == fitted.verdict
    assert np.array_equal(loaded.decision_function(clean), fitted.decision_function(clean))


@pytest.mark.parametrize(
    ("sensitivity", "false_alarm", "pfa", "fault"),
    [
        (0.9, 0.1, None, None),
        (0.3, 0.01, None, "misses most attacks"),
        (1.0, 0.9, None, "too many false alarms"),
        (0.9, 0.1, 0.01, "too many false alarms"),
        (0.55, 0.6, 0.5, "no better than chance"),
    ],
)
def test_the_verdict_on_labelled_rows(sensitivity, false_alarm, pfa, fault):
    found = verdict.with_labels(sensitivity, false_alarm, 1000, pfa, "Here")
    assert found.passed == (fault is None) and (fault or "Here, the detector flags") in str(found)


def test_labels_that_mean_nothing_fail_and_pfa_sets_every_threshold(monkeypatch):
    monkeypatch.delitem(baselines.BASELINES, "isolation forest")
    rows = noise(1200).assign(flag=np.arange(1200) >= 1000)
    study = {"label": "flag", "normal": False, "train": noise(seed=1), "gammas": [0.25]}
    result = novelty(rows, pfa=0.2, **study)
    assert "fails its own test" in str(result.verdict)
    assert np.allclose(result.methods.false_alarm[:3], 0.2, atol=0.03)
    rows.loc[1000:, "a"] += 6
    assert novelty(rows, pfa=0.01, **study).verdict.passed


def test_only_the_normal_rows_of_a_labelled_clean_file_train():
    mixed = pd.concat([noise(20, 1) + 9, noise()], ignore_index=True)
    mixed["state"] = np.repeat(["fault", "ok"], [20, 300])
    found, expected = novelty(train=mixed, label="state", normal="ok"), novelty(train=noise())
    assert found.held_out.equals(expected.held_out.assign(row=lambda frame: frame.row + 20))


@pytest.mark.parametrize(
    ("clean", "message"),
    [
        (noise(60), "60 training rows, and a threshold for pfa=0.01 needs 100"),
        (noise().where(noise().index.to_series() < 50, 0, axis=0), "vary in only one of 5 blocks"),
    ],
)
def test_too_little_to_hold_out_is_refused(clean, message):
    with pytest.raises(InputError, match=message):
        novelty(train=clean)


def test_a_scheduled_job(tmp_path, monkeypatch, capsys):
    def saved(name, frame):
        frame.insert(0, "tick", 10 * np.arange(len(frame)))
        frame.to_csv(name, index=False, na_rep="I/O Timeout")

    def run(arguments, *more):
        main([*arguments.split(), "--time", "tick", *more])
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    clean = noise()
    clean.loc[7, "b"] = np.nan
    saved("clean.csv", clean)
    saved("quiet.csv", pd.DataFrame([[0, np.nan, 0, 0], [np.nan] * 4], columns=list("abcd")))
    saved("fault.csv", pd.DataFrame(np.outer([0, 9, 9, 0], [1, 0, 0, 0]), columns=list("abcd")))
    printed = run("fault.csv --train clean.csv --out fit", "--missing", "I/O Timeout")
    assert "of the newest 60 clean rows" in printed and "pass" not in printed
    assert "2 of 4 rows look like attacks" in printed
    assert "No column drifts" in Path("fit/index.html").read_text("utf-8")

    quiet = json.loads(run("quiet.csv --detector fit/detector.npz --json --exit-code"))
    assert (quiet["alarm"], quiet["blank_rows"], quiet["verdict"]["passed"]) == (False, 1, True)
    with pytest.raises(SystemExit, match="3"):
        run("fault.csv --detector fit/detector.npz --json --exit-code")
    (stretch,) = json.loads(capsys.readouterr().out)["stretches"]
    assert (float(stretch["first"]), float(stretch["last"]), stretch["rows"]) == (10, 20, 2)


@pytest.mark.parametrize("name", ["index.html", "detector.npz", "predictions.csv", "blocks.csv"])
def test_a_users_file_in_the_output_folder_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"already holds {name}"):
        novelty(noise(5), train=noise(), out=tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}


def test_a_run_replaces_its_own_files_until_they_are_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise(7).to_csv("new.csv", index=False)
    for pfa in (0.01, 0.05):
        assert novelty(noise(5), train=noise(), pfa=pfa, out="fit").page == Path("fit/index.html")
        assert NoveltyDetector.load("fit/detector.npz").pfa == pfa
    score = ["new.csv", "--detector", "fit/detector.npz", "--out", "fit"]
    main(score)
    main(score)
    assert len(pd.read_csv("fit/predictions.csv")) == 7 and Path("fit/index.html").exists()
    Path("fit/predictions.csv").write_text("my notes")
    with pytest.raises(InputError, match=r"already holds predictions\.csv"):
        main(score)
    assert Path("fit/predictions.csv").read_text() == "my notes"


def test_times_and_labels_are_watched_only_if_a_group_names_them(tmp_path):
    start = pd.date_range("2024-05-13", periods=300, freq="30min")
    stamps = {"TIMESTAMP_START": start, "TIMESTAMP_END": start + pd.Timedelta("30min")}
    front = pd.DataFrame({name: times.strftime("%Y%m%d%H%M") for name, times in stamps.items()})
    front.join(noise()).assign(ATT_FLAG=0).to_csv(tmp_path / "clean.csv", index=False)
    new = noise(seed=1).assign(ATT_FLAG=1)
    found, expected = (novelty(new, train=clean) for clean in (tmp_path / "clean.csv", noise()))
    assert np.allclose(found.predictions.score, expected.predictions.score)
    groups = {"all": ["a", "b", "c", "ATT_FLAG"]}
    named = novelty(new, train=tmp_path / "clean.csv", groups=groups)
    assert named.predictions.attack.all() and (named.detector.predict(new) < 0).all()


def test_a_detector_of_format_1_opens_whole(tmp_path):
    """The release that wrote the file gave the scores beside it."""
    expected = pd.read_csv(DETECTOR_1 / "scores.csv")
    NoveltyDetector.load(DETECTOR_1 / "detector.npz").save(tmp_path / "again.npz")
    for file in (DETECTOR_1 / "detector.npz", tmp_path / "again.npz"):
        detector = NoveltyDetector.load(file)
        scores = expected.filter(like="score ")
        assert np.allclose(detector.group_scores(expected), scores, atol=1e-5)
        assert detector.predict(expected).tolist() == expected.verdict.tolist()
        assert detector.gamma == {"pump": 0.02, "tänk": 0.5}
        with np.load(DETECTOR_1 / "detector.npz") as archive:
            stored = json.loads(archive["about"].item())["options"]
        assert len(stored) == 7 and stored.items() <= detector.get_params().items()


def test_a_detector_of_format_2_opens_whole(tmp_path):
    """The release that wrote the file gave the scores beside it."""
    stored, again = STORED / "detector-2/detector.npz", tmp_path / "again.npz"
    expected = pd.read_csv(stored.with_name("scores.csv"))
    with np.load(stored) as archive:
        about = json.loads(archive["about"].item())
    again.write_bytes(stored.read_bytes())
    NoveltyDetector.load(again).save(again)
    for detector in map(NoveltyDetector.load, (stored, again)):
        scores = expected.filter(like="score ")
        assert np.allclose(detector.group_scores(expected), scores, atol=1e-5)
        assert detector.predict(expected).tolist() == expected.verdict.tolist()
        assert detector.get_params() == about["options"] | {"device": "auto"}
        assert detector.ensemble_.threshold == about["threshold"] != 1
        assert detector.verdict.passed and detector.verdict.reason == about["verdict"]["reason"]


def test_it_clones_and_ends_a_pipeline():
    clean, new = noise(), noise(seed=1).assign(a=np.repeat([0, 8], 150))
    settings = {"groups": {"all": "*"}, "gammas": np.array([0.25]), "weights": {"accuracy": 2}}
    detector = NoveltyDetector(**settings, pfa=0.02)
    expected = clone(detector).fit(clean).decision_function(new)
    pipeline = clone(make_pipeline(StandardScaler(), detector))
    assert is_outlier_detector(pipeline)
    with pytest.raises(NotFittedError):
        detector.predict(new)
    for y in (None, np.ones(300)):
        assert np.allclose(pipeline.fit(clean, y).decision_function(new), expected, atol=5e-3)
    assert np.array_equal(pickle.loads(pickle.dumps(pipeline)).predict(new), pipeline.predict(new))
    assert np.array_equal(pipeline.fit_predict(clean), pipeline.predict(clean))
    assert np.allclose(pipeline.score_samples(new) - pipeline[-1].offset_, expected, atol=5e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks():
    refused_otherwise = {
        "check_n_features_in_after_fitting": "refused, but in other words",
        "check_dtype_object": "refused with an InputError, which is no TypeError",
    }
    results = check_estimator(NoveltyDetector(), expected_failed_checks=refused_otherwise)
    assert sum(result["status"] == "passed" for result in results) >= 35


@pytest.mark.parametrize("y", [np.ones(300), np.ones((300, 4)), noise(), ["a", ["b"]], "b.csv"])
def test_any_y_is_ignored(y):
    expected = NoveltyDetector().fit(X=noise()).decision_function(X=noise(seed=1))
    for fitted in (NoveltyDetector().fit(noise(), y), NoveltyDetector().fit(X=noise(), y=y)):
        assert np.array_equal(fitted.decision_function(noise(seed=1)), expected)


def test_validation_rows_by_position_by_keyword_and_through_a_pipeline():
    attacked = np.arange(300) >= 150
    rows = noise(seed=1).assign(a=lambda frame: frame.a + 5 * attacked)
    detector = NoveltyDetector(gammas=[0.01, 0.25])
    expected = clone(detector).fit(noise(), rows, attacked).gamma
    assert expected != clone(detector).fit(noise()).gamma
    given = {"noveltydetector__validation": rows, "noveltydetector__attacked": attacked}
    assert make_pipeline(detector).fit(noise(), np.ones(300), **given)[-1].gamma == expected
    with pytest.raises(InputError, match="both validation and attacked"):
        detector.fit(noise(), validation=rows)


def test_feature_names_exist_only_for_named_columns_and_are_saved(tmp_path):
    detector = NoveltyDetector(groups={"all": pd.Index(["a", "b"])})
    assert not hasattr(detector, "feature_names_in_")
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), detector)
    pipeline.fit(noise())[-1].save(tmp_path / "detector.npz")
    for fitted in (detector, NoveltyDetector.load(tmp_path / "detector.npz")):
        names = fitted.feature_names_in_
        assert names.dtype == object and names.tolist() == list("abcd")
        assert fitted.ensemble_.options.groups == {"all": ["a", "b"]}
    detector.set_params(groups=None).fit(noise().to_numpy())
    assert not hasattr(detector, "feature_names_in_") and detector.n_features_in_ == 4


def test_masked_readings_are_missing_and_sparse_or_complex_ones_are_refused():
    fitted = NoveltyDetector().fit(noise())
    masked = np.ma.masked_greater([[0, 99, 0, 0]], 50)
    assert fitted.decision_function(masked) == fitted.decision_function([[0, np.nan, 0, 0]])
    for rows, cause in [(sparse.eye(4), "[Ss]parse"), (np.eye(4) * 1j, "Complex")]:
        with pytest.raises(InputError, match=cause):
            fitted.predict(rows)


def test_a_grid_search_tunes_it():
    search = GridSearchCV(NoveltyDetector(), {"nu": [0.5, 0.02]}, scoring="accuracy", cv=5)
    assert search.fit(noise(), np.ones(300)).best_params_ == {"nu": 0.02}


@pytest.mark.slow
def test_false_alarms_on_tennessee_eastman(shared_data):
    detector = novelty(train=shared_data / "faults/tep_history.parquet").detector
    rows = pd.read_parquet(shared_data / "faults/tep_readings.parquet")
    alarms = detector.predict(rows) < 0
    assert alarms[rows.label == 0].mean() <= 0.03 and alarms[rows.label == 1].mean() > 0.5
