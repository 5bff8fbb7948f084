"""A user's own estimator."""

import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import mcbench
from mcbench import InputError
from mcbench.cli import byzantine as command
from tests.helpers.paths import ROOT

SMALL = {"sensors": 20, "parameters": 6, "trials": 1500, "alpha": 0.3, "sigma2": 5}


def least_squares(z, H, shrink=1.0):
    return shrink * np.linalg.lstsq(H, z.T)[0].T


def by_name(**settings):
    return mcbench.byzantine(**SMALL | settings).set_index("estimator")


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": [0, 0.3], "sigma2": [2, 5]},
        {"sigma1": 1e-6, "sigma2": 1e-4, "repeats": 3, "groups": [[0.1, 3e-6]]},
        {"noise": "averaged"},
    ],
)
def test_own_least_squares_is_full_rank_on_the_same_noise(settings):
    rows = by_name(estimators=["full_rank", least_squares], **settings)
    ours, theirs = (rows.loc[name, ["mse", "mse_se"]] for name in ("full_rank", "least_squares"))
    assert np.allclose(ours.to_numpy(float), theirs.to_numpy(float), rtol=1e-4, atol=0)


@pytest.mark.slow
def test_it_is_told_the_scatter_and_its_named_sensors_are_scored():
    def weighted(z, H, scatter, sigma1, sigma2, alpha, repeats):
        assert (z.dtype, sigma1, sigma2, alpha, repeats) == (np.float64, 0.5, 50, 0.3, 20)
        named = scatter / (repeats - 1) > sigma1 * sigma2
        scaled = H.T * np.where(named, sigma2**-2, sigma1**-2)[:, None]
        return np.linalg.solve(scaled @ H, scaled @ z[..., None])[..., 0], named

    rows = by_name(estimators=["known_sensors", weighted], sigma1=0.5, sigma2=50, repeats=20)
    own = rows.loc["weighted"]
    assert own.precision == own.recall == 1 and own.named == pytest.approx(6, abs=0.2)
    assert own.mse == pytest.approx(rows.mse["known_sensors"], rel=0.01)


def test_trials_without_an_answer_are_counted_and_left_out(caplog):
    def sometimes(z):
        return np.where(z[:, :1] > 0, np.nan, np.ones(6))

    def never(z):
        return np.full((len(z), 6), np.inf)

    rows = by_name(estimators=[sometimes, never], design=np.eye(20, 6), theta="zero")
    assert rows.mse["sometimes"] == 6 and rows.failed["sometimes"] == pytest.approx(750, abs=70)
    assert np.isnan(rows.mse["never"]) and rows.failed["never"] == 1500
    assert "never: up to 1,500 trials gave NaN" in caplog.text


def test_labels_partials_and_parameters():
    def ranked(z, H, rank=2):
        return least_squares(z, H)

    labels = {"plain": "full_rank", "half": partial(least_squares, shrink=0.5), "own": ranked}
    rows = by_name(estimators=labels, params={"rank": 3}, theta="zero")
    assert rows.mse["half"] == pytest.approx(rows.mse["plain"] / 4, rel=1e-4)
    assert (rows.shrink["half"], rows.param_rank["own"], rows["rank"]["plain"]) == (0.5, 3, 6)


def test_stored_results_belong_to_the_code_and_what_it_reads(tmp_path):
    def run(factor, trials=1500):
        source = (
            "import numpy as np\n"
            "def mine(z, H):\n"
            f"    scale = {factor} * np.loadtxt({str(tmp_path / 'scale.txt')!r})\n"
            "    return scale * np.linalg.lstsq(H, z.T)[0].T\n"
        )
        (tmp_path / "mine.py").write_text(source)
        estimator, out = f"{tmp_path / 'mine.py'}:mine", tmp_path / "out"
        return by_name(estimators=estimator, theta="zero", trials=trials, out=out).loc["mine"]

    (tmp_path / "scale.txt").write_text("1")
    run(1, trials=700)
    first = run(1)
    assert first.mse == pytest.approx(by_name(theta="zero").mse["full_rank"], rel=1e-4)
    assert run(2).mse == pytest.approx(4 * first.mse, rel=1e-4)
    assert run(1).seconds == first.seconds  # nothing ran again
    stored = mcbench.load(tmp_path / "out")
    assert len(stored) == 2 and stored.mse[~stored.superseded].tolist() == [first.mse]
    (tmp_path / "scale.txt").write_text("3")
    assert run(1).mse == pytest.approx(9 * first.mse, rel=1e-4)
    assert mcbench.load(tmp_path / "out").superseded.sum() == 2


@pytest.mark.parametrize("jitter", [0, 0.3], ids=["deterministic", "random"])
def test_a_change_that_the_probe_misses_starts_afresh(tmp_path, jitter):
    def mine(z, H):
        theta = np.linalg.lstsq(H, z.T)[0].T
        theta += np.random.default_rng().normal(0, jitter, theta.shape)
        # The probe has four trials, so that only a real run sees the file.
        return theta * (float((tmp_path / "scale.txt").read_text()) if len(z) > 4 else 1)

    def run(scale):
        (tmp_path / "scale.txt").write_text(str(scale))
        return by_name(estimators=mine, theta="zero", out=tmp_path / "out").loc["mine"]

    first = run(1)
    assert run(1).seconds == first.seconds  # nothing was counted again
    assert run(2).mse == pytest.approx(4 * first.mse, rel=0.1)
    assert run(1).seconds == first.seconds
    stored = mcbench.load(tmp_path / "out")
    assert len(stored) == 2 and stored.mse[~stored.superseded].tolist() == [first.mse]


def changes_h(z, H):
    H[0] = 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": lambda z: z}, r"return θ as real numbers of shape \(4, 6\)"),
        ({"estimators": lambda z: (z[:, :6], z.argmax(1))}, "named sensors as booleans"),
        ({"estimators": changes_h}, r"(?s)H\[0\] = 0.*read-only"),
        ({"estimators": lambda z, depth: z}, "give params.depth"),
        ({"estimators": least_squares, "params": {"shrnk": 1}}, "Did you mean 'shrink'"),
        ({"estimators": {"sure": least_squares}}, "Two estimators are called 'sure'"),
        ({"estimators": {"tests": least_squares}}, "'tests' is taken"),
        ({"params": 3}, "give a dict"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        mcbench.byzantine(**SMALL | settings)


@pytest.mark.slow
def test_the_sweep_in_the_docs(tmp_path, monkeypatch):
    page = (ROOT / "docs/byzantine.md").read_text("utf-8")
    section = page.split("## Your own estimator")[1]
    source, typed = re.findall(r"```\w*\n(.*?)```", section, re.S)[:2]
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(source)
    command.main([*shlex.split(typed)[2:], "sensors=20", "parameters=6", "trials=1500"])
    rows = mcbench.load("outputs").query("alpha == 0.2")
    assert sorted(rows.share.dropna()) == [0.05, 0.1, 0.2]
    assert rows.mse[rows.share == 0.1].item() < rows.mse[rows.estimator == "full_rank"].item()
    axis = mcbench.plot.curve("outputs", x="share", y="mse", alpha=0.2)
    assert axis.get_legend_handles_labels()[1] == ["full_rank", "trimmed"]
