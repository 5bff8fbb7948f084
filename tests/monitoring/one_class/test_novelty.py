"""The detector, the study and the command."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.covariance import LedoitWolf
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from mcbench import InputError, NoveltyDetector, novelty
from mcbench.cli.novelty import main
from mcbench.monitoring.one_class import baselines, criteria
from mcbench.monitoring.one_class.labelled import read_labelled
from mcbench.monitoring.one_class.settings import WEIGHTS, NoveltySettings
from mcbench.monitoring.one_class.splits import splits
from tests.helpers.paths import ROOT

GAMMAS = [0.01, 0.05, 0.2, 1.0]
SIGNALS = [f"R{k}{name}" for k in (1, 2) for name in ("-PA1:VH", "-PA2:VH", "-PM1:V", "-PA:Z")]
TYPED = np.repeat(["Normal", "NORMAL.", "Normla", "Attack"], [150, 9, 1, 80])
STUDY = {"label": "marker", "normal": 41, "gammas": GAMMAS}


def plant(seed=0):
    """Two relays in the multiclass MSU/ORNL layout: 160 normal rows, then 80 attacked ones."""
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(240, 8)), columns=SIGNALS)
    frame.loc[160:, ["R1-PM1:V", "R2-PM1:V"]] += 6
    return frame.assign(snort_log1=0, marker=np.repeat([41, 7, 12, 20], [160, 30, 30, 20]))


@pytest.fixture(autouse=True)
def small_forest(monkeypatch):
    forest = baselines.IsolationForest
    monkeypatch.setattr(baselines, "IsolationForest", lambda **k: forest(n_estimators=5, **k))


@pytest.fixture(scope="module")
def detector():
    frame = plant()
    return NoveltyDetector(gammas=GAMMAS).fit(frame[:80], frame[120:200], np.arange(80) >= 40)


def test_rates_agree_with_scikit_learn():
    alarms, attacked = np.random.default_rng(0).random((2, 200)) < [[0.3], [0.6]]
    (passed, false), _ = metrics.confusion_matrix(attacked, alarms, normalize="true")
    assert criteria.rates(criteria.count_alarms(alarms, attacked), attacked) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(attacked, alarms),
            "sensitivity": metrics.recall_score(attacked, alarms),
            "specificity": passed,
            "precision": metrics.precision_score(attacked, alarms),
            "false_discovery": 1 - metrics.precision_score(attacked, alarms),
            "false_alarm": false,
        }
    )


def test_distance_to_the_ideal_point():
    frame = pd.DataFrame(
        {"accuracy": 0.7, "precision": [np.nan, 0.6, 0.8], "support_vectors": [10, 20, 50]}
    )
    found = criteria.distance_to_ideal(frame, {"accuracy": 9, "precision": 2, "support_vectors": 4})
    assert found**2 == pytest.approx([2, 2 + 4 / 16, 4])


@pytest.mark.parametrize("groups", range(1, 6))
def test_the_fused_score_is_the_majority_vote(groups):
    scores = np.array(list(product([-1, 0, 2], repeat=groups)))
    votes = (scores < 0).sum(axis=1)
    assert np.array_equal(criteria.fuse(scores, "normal") < 0, votes > groups / 2)
    assert np.array_equal(criteria.fuse(scores, "attack") < 0, votes >= groups / 2)


@pytest.mark.parametrize("shape", [(60, 5), (12, 40), (30, 1)])
def test_mahalanobis_is_scikit_learns(shape):
    random = np.random.default_rng(0)
    train, rows = random.normal(size=(2, *shape)) @ random.normal(size=(shape[1], shape[1]))
    found = baselines.BASELINES["Mahalanobis"](train, rows, 0)
    assert np.allclose(found**2, LedoitWolf().fit(train).mahalanobis(rows))


def test_each_group_is_scikit_learns_pipeline(detector):
    train, new = plant()[:80], plant(1)
    for group, scores in detector.group_scores(new).items():
        model = OneClassSVM(gamma=detector.gamma[group], nu=0.05, tol=1e-6)
        pipeline = make_pipeline(StandardScaler(), model).fit(train.filter(like=group))
        truth = pipeline.decision_function(new.filter(like=group)) / model.offset_
        assert np.allclose(scores, truth, atol=5e-3)
    assert (detector.predict(new[:160]) == 1).mean() > 0.9
    assert (detector.predict(new[160:]) == -1).mean() > 0.95


def test_columns_by_name_and_rows_in_the_order_given(detector):
    new = plant(1)
    expected = detector.decision_function(new)
    dated = new.assign(time=pd.date_range("2024", periods=240)).rename(columns=str.lower)
    assert np.allclose(detector.decision_function(dated.iloc[::-1, ::-1]), expected[::-1])
    assert np.allclose(detector.decision_function(new.drop(columns="marker").values), expected)
    with pytest.raises(InputError, match="no numbers under R2-PA:Z"):
        detector.predict(new.drop(columns="R2-PA:Z"))
    with pytest.raises(InputError, match="has 3 columns, and training had 9"):
        detector.predict(np.ones((2, 3)))


def test_saving_keeps_every_score_and_replaces_no_other_file(detector, tmp_path):
    file = tmp_path / "detector.npz"
    detector.save(file)
    assert NoveltyDetector.load(file).group_scores(plant(1)).equals(detector.group_scores(plant(1)))
    file.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="no detector's file"):
        NoveltyDetector.load(file)
    with pytest.raises(InputError, match="is there already, and is no detector"):
        detector.save(file)


def test_constant_infinite_and_missing_readings(caplog):
    train = plant()[:80].filter(like="R1").assign(valve=0.1)
    train.loc[:19, "R1-PA:Z"] = np.inf
    with caplog.at_level("INFO", "mcbench"):
        fitted = NoveltyDetector(gammas=[0.05]).fit(train)
    assert "its group: valve." in caplog.text and "training: R1-PA:Z." in caplog.text
    usual, inf, nan = [0, 0, 0, 0, 0.1], np.inf, np.nan
    rows = [usual, [0, 0, 0, inf, 0.1], [nan, 0, 0, 0, nan], [0, 0, 0, 0, 0.2], [inf, 0, 0, 0, 0.1]]
    assert fitted.predict(rows).tolist() == [1, 1, 1, -1, -1]
    assert np.isnan(fitted.decision_function([usual, [nan] * 5])).tolist() == [False, True]


@pytest.mark.parametrize("gamma", [0.002, 0.1, 1.5])
def test_rows_that_training_repeats_are_normal(gamma):
    states = np.array([[0, 0], [0, 1], [1, 1]])
    fitted = NoveltyDetector(gammas=[gamma]).fit(np.repeat(states, [50, 20, 10], axis=0))
    assert fitted.predict([*states, [5, 0]]).tolist() == [1, 1, 1, -1]
    with pytest.raises(InputError, match="are all the same"):
        NoveltyDetector().fit(np.full((80, 2), 0.1))


def test_columns_that_go_unwatched_are_mentioned(detector, caplog):
    frame = plant().assign(valve="OPEN", note="shift A")
    words = "left out as words: valve"
    assert words in novelty(frame, exclude="note", split="forward", **STUDY).remarks[0]
    with caplog.at_level("INFO", "mcbench"):
        NoveltyDetector(gammas=[0.05]).fit(frame[:80].drop(columns="note"))
        detector.predict(frame.assign(**{"R2-PM1:V": np.nan}))
    assert words in caplog.text and "training mean: R2-PM1:V." in caplog.text


def test_relative_angles_ignore_a_common_turn_across_the_wrap():
    frame = plant()[:80].filter(like="R1")
    frame["R1-PA2:VH"] += 180

    def turned(degrees):
        angles = (frame.iloc[:, :2] + degrees + 180) % 360 - 180
        return angles.join(frame.iloc[:, 2:])

    fitted = NoveltyDetector(gammas=[0.05], relative_angles=True).fit(turned(0))
    assert np.allclose(*map(fitted.decision_function, (turned(0), turned(97))), atol=1e-5)
    assert (fitted.predict(turned(97).assign(**{"R1-PA1:VH": 107})) == -1).all()


def test_a_row_counter_is_no_signal_and_long_training_is_thinned():
    frame = plant()[:160].filter(like="R1").assign(id=range(160))
    fitted = NoveltyDetector(gammas=[0.05], max_train=80).fit(frame)
    assert fitted.ensemble_.models["all"].svms.alpha.sum() == pytest.approx(0.05 * 80)
    assert (fitted.predict(frame.assign(id=10**6)) == 1).mean() > 0.8


def test_time_blocks_come_in_every_order_and_never_overlap():
    data = read_labelled(NoveltySettings(plant(), "marker", 41))
    orders = []
    for split in splits(data, "blocks", 0):
        assert sorted(np.concatenate([split.train, *split.held_out])) == list(range(240))
        for order, at in split.orders.items():
            parts = {"train": split.train, "validation": split.held_out[at]}
            parts["test"] = split.held_out[1 - at]
            assert [len(rows) for rows in parts.values()] == [80, 80, 80]
            normal = [parts[name][parts[name] < 160] for name in order.split(", ")]
            assert np.concatenate(normal).tolist() == list(range(160))
            orders.append(tuple(order.split(", ")))
    assert sorted(orders) == sorted(permutations(["train", "validation", "test"]))


@pytest.mark.parametrize("attack", ["data-injection", "7-12", [7, 12.0], "7,12"])
def test_choosing_scenarios(attack):
    data = read_labelled(NoveltySettings(plant(), "MARKER", "no-events", attack, exclude="snort*"))
    assert data.attack.tolist() == list(range(160, 220))
    assert data.names == SIGNALS


def test_the_study_scores_its_detector_on_rows_that_chose_nothing():
    frame, test = plant(), np.r_[120:160, 200:240]
    result = novelty(frame, split="forward", **STUDY)
    alarms = result.detector.predict(frame.iloc[test]) < 0
    methods = result.methods.set_index("method")
    assert methods.sensitivity["one-class SVM"] == alarms[40:].mean()
    assert methods.false_alarm["one-class SVM"] == pytest.approx(alarms[:40].mean())
    assert methods.loc["always attack"].tolist() == [0.5, 1, 0, 0.5, 0.5, 1, 0.5]
    assert (methods.mean_auc[["Mahalanobis", "nearest neighbours"]] > 0.99).all()
    frame.loc[test, SIGNALS] *= 3
    assert novelty(frame, split="forward", **STUDY).criteria.equals(result.criteria)


def test_the_order_of_columns_changes_nothing():
    options = STUDY | {"split": "forward", "relative_angles": True}
    swapped = plant().iloc[:, [3, 2, 1, 0, *range(4, 10)]]
    scores = (novelty(frame, **options).scores for frame in (plant(), swapped))
    pd.testing.assert_frame_equal(*scores)


def test_weights_steer_the_choice():
    def gamma(name):
        weights = dict.fromkeys(WEIGHTS, 0) | {name: 1}
        weak = plant().assign(**{"R1-PM1:V": plant()["R1-PM1:V"].clip(upper=1)})
        return novelty(weak, split="forward", weights=weights, **STUDY).detector.gamma["R1"]

    assert gamma("sensitivity") > gamma("support_vectors")


def test_a_clean_file_trains_on_its_normal_rows_only():
    clean = plant(1)[80:]
    labelled, bare = (novelty(plant(), train=t, **STUDY) for t in (clean, clean[:80][SIGNALS]))
    assert labelled.scores.equals(bare.scores)
    assert labelled.orders == ["train, validation, test", "train, test, validation"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "flag"}, "'flag'"),
        ({"normal": "Natural"}, "No row has the normal label 'Natural'. Choose from: 41, 7"),
        ({"normal": "1-50"}, "Every row is normal"),
        ({"attack": [7, 41]}, "41 is both normal and attack"),
        ({"groups": {"a": "P_*"}}, "No column fits 'P_"),
        ({"groups": {"logs": "snort*"}}, "group 'logs' .* are all the same"),
        ({"weights": {"sensitivty": 1}}, "Did you mean 'sensitivity'"),
        ({"weights": {"Precision": -1}}, "weight of Precision is -1"),
        ({"files": plant().assign(marker="")}, "'marker' is empty"),
        ({"files": plant().assign(marker=TYPED), "normal": "normal"}, "'normla' looks like"),
        ({"files": ["a.csv", "b.csv"], "train": "./a.csv"}, "a.csv is given 2 times"),
        ({"relative_angles": True, "exclude": "*H"}, "named like a relay's phase angle"),
        ({"tie": "coin"}, "Unknown tie 'coin'"),
        ({"files": plant()[157:]}, "There are 3 normal rows"),
        ({"train": plant()[160:]}, "has 0 normal rows"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        novelty(**{"files": plant()} | STUDY | change)


def test_the_command_trains_on_csv_and_arff_then_scores_new_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = plant()
    frame.loc[170, "R1-PA:Z"] = np.inf
    frame[:100].to_csv("a.csv", index=False)
    header = "".join(f"@attribute '{name}' numeric\n" for name in frame.columns[:-1])
    rows = frame[100:].to_csv(index=False, header=False).replace("inf", "Inf")
    (tmp_path / "b.arff").write_text(
        f"@relation b\n{header}@attribute marker {{41,7,12,20}}\n@data\n{rows}"
    )
    options = "--label marker --normal 41 --split forward --gammas 0.01,0.05,0.2,1"
    main(["a.csv", "b.arff", *options.split(), "--group", "<b>=R1*,R2-PM*"])
    assert "always attack" in capsys.readouterr().out
    expected = novelty(frame, split="forward", groups={"<b>": ["R1*", "R2-PM*"]}, **STUDY)
    out = tmp_path / "outputs/novelty/a"
    pd.testing.assert_frame_equal(pd.read_parquet(out / "scores.parquet"), expected.scores)
    assert "&lt;b&gt;: each criterion" in (out / "index.html").read_text()

    plant(1)[SIGNALS].to_csv("a.csv", index=False)
    main(["a.csv", "--detector", str(out / "detector.npz")])
    alarms = expected.detector.predict(plant(1)[SIGNALS]) < 0
    assert np.array_equal(pd.read_csv("outputs/novelty/a-2/predictions.csv").attack, alarms)
    assert f"{alarms.sum()} of 240 rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv", "Give --label"),
        ("--detector d.npz", "Give the files to score"),
        ("a.csv --label x", "together"),
        ("--train a.csv --weights accuracy=2", "--weights is for labelled files"),
        ("--train a.csv --pfa 5", "pfa is 5"),
        ("a.csv --detector d.npz --pfa 0.1", "--pfa is for training"),
        ("a.csv --detector d.npz --nu 0.1", "--nu is for training"),
        ("a.csv --label x --normal -999 --gammas 1:2", "--gammas is '1:2'"),
        ("a.csv --label x --normal 0 --weights cost", "--weights is 'cost'"),
    ],
)
def test_the_command_refuses(arguments, message):
    with pytest.raises(InputError, match=message):
        main(arguments.split())


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    page = (ROOT / "docs/novelty.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec(page.split("```python")[1].split("```")[0], scope)
    alarms = scope["detector"].predict(scope["validation"]) < 0
    assert (alarms == scope["attacked"]).mean() > 0.9 and scope["values"].shape == (750, 300)


@pytest.mark.slow
def test_the_power_system_excerpt(shared_data):
    result = novelty(shared_data / "ics/msu_ornl_excerpt.csv", "marker", "Natural")
    svm = result.methods.iloc[0]
    assert svm.sensitivity >= 0.85 and svm.specificity >= 0.7 and svm.mean_auc >= 0.9
    assert result.devices.group.tolist() == ["R1", "R2", "R3", "R4", "fused"]
    assert len(result.orders) == 6
