"""Settings, resuming, the command and its figures."""

import numpy as np
import pandas as pd
import pytest

import mcbench
from mcbench import InputError
from mcbench.cli import byzantine as command
from mcbench.engine.jobs import Job

SMALL = {"sensors": 20, "parameters": 6, "trials": 1500}
GRID = {"alpha": [0.1, 0.3], "sigma2": [2, 5]}
KEY = ["estimator", "alpha", "sigma2"]


def assert_same(a, b):
    columns = ["trials", "mse", "mse_se", "rank", "mse_estimate", "negative", "residual_auc"]
    a, b = (rows.set_index(KEY).sort_index()[[*columns, "negative_pd"]] for rows in (a, b))
    pd.testing.assert_frame_equal(a, b, rtol=1e-4)


@pytest.fixture(scope="module")
def whole():
    return mcbench.byzantine(**SMALL, **GRID)


@pytest.mark.slow
def test_a_run_in_pieces_equals_the_run_at_once(tmp_path, whole):
    piece = SMALL | {"alpha": 0.3, "sigma2": 5, "estimators": "sure", "out": tmp_path}
    mcbench.byzantine(**piece | {"trials": 700})
    assert_same(mcbench.byzantine(**piece), whole[-1:])
    assert_same(mcbench.byzantine(**SMALL, **GRID, out=tmp_path), whole)
    again = mcbench.byzantine(**SMALL, alpha=[0.1, 3 * 0.1], sigma2=[2, 5], out=tmp_path)
    assert_same(mcbench.load(tmp_path), whole)
    assert again.seconds.equals(mcbench.load(tmp_path).seconds)  # nothing ran again
    assert len(mcbench.load(tmp_path, pfa=[0.1, 0.2])) == 2 * len(whole)


def test_an_interrupted_run_goes_on(tmp_path, whole, monkeypatch):
    advance = Job.advance

    def interrupted(job, runner, seconds):
        if job.noise == "null":
            return advance(job, runner, seconds)
        if job.tally.trials:
            raise KeyboardInterrupt
        monkeypatch.setattr(job, "trials", 600)
        advance(job, runner, seconds)
        monkeypatch.setattr(job, "trials", 1500)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Job, "advance", interrupted)
        mcbench.byzantine(**SMALL, **GRID, out=tmp_path)
    assert set(mcbench.load(tmp_path).trials) == {600}
    assert_same(mcbench.byzantine(**SMALL, **GRID, out=tmp_path), whole)


def test_a_design_is_named_by_its_content(tmp_path):
    design, path = np.random.default_rng(0).random((20, 6)), tmp_path / "H, é.npy"

    def point(source):
        return mcbench.byzantine(design=source, **GRID, trials=10, out=tmp_path / "out").point[0]

    np.save(path, design)
    first = point(str(path))
    assert point(np.asfortranarray(design)) == first
    np.save(path, design + 1)
    assert point(path) != first


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": [0.1, 1.5]}, "alpha is 1.5"),
        ({"alpha": []}, "alpha is empty"),
        ({"sigma2": -1}, "sigma2 is -1"),
        ({"sigma1": 0}, "sigma1 is 0"),
        ({"alpha": 0.8, "groups": [[0.3, 4]]}, "add up to 1"),
        ({"groups": [0.3, 4]}, r"list of \[fraction, sigma\]"),
        ({"sensors": 100}, "100 sensors .* 200 parameters"),
        ({"sensors": 10**5, "parameters": 5000}, "give at most"),
        ({"repeats": 0}, "repeats is 0"),
        ({"design": "postive"}, "Did you mean 'positive'"),
        ({"design": "missing.csv"}, "no such file"),
        ({"design": np.ones((9, 2))}, "rank-deficient"),
        ({"design": np.eye(3), "sensors": 4}, "sensors=4, but the design"),
        ({"theta": [1, 2]}, "200 parameters"),
        ({"noise": "averaged", "estimators": "em"}, "needs noise=mixture"),
        ({"absolute": "no"}, "true or false"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        mcbench.byzantine(**settings)


def test_the_command_prints_what_the_function_returns(tmp_path, whole, capsys):
    settings = SMALL | GRID | {"out": tmp_path}
    command.main([f"{key}={value}" for key, value in settings.items()])
    printed = capsys.readouterr().out
    assert all(f"{mse:.5g}" in printed for mse in mcbench.load(tmp_path).mse)
    assert_same(mcbench.load(tmp_path), whole)
    page = mcbench.report(tmp_path)
    assert {"byzantine-1-mse", "byzantine-1-roc"} == {p.stem for p in page.parent.glob("*.png")}


@pytest.mark.slow
def test_the_experiment_draws_four_figures(tmp_path):
    small = ["sensors=20", "parameters=6", "trials=200", "alpha=[0.1,0.3]", "sigma2=[2,5]"]
    command.main(["+experiment=paper", *small, f"out={tmp_path}"])
    assert len(list(tmp_path.glob("paper/figure-*.png"))) == 4
    values = pd.read_csv(tmp_path / "paper" / "figures.csv")
    assert values.groupby(["model", "design"]).size().tolist() == [4] * 6
