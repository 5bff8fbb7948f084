"""A user's function as the measurement."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcbench

SMALL = {"nodes": 12, "max_nodes": 2, "snr": 3, "instances": 7}
MEASURES = ["threshold", "pd", "auc", "error"]


def plain(rng, outliers):
    return outliers + rng.normal(size=outliers.shape)


def twice(rng, outliers, level=1e9):
    """Two meters on each node, at a level that float32 could not carry."""
    readings = np.tile(outliers, 2)
    return level + readings + rng.normal(size=readings.shape)


def energy_above(z, level=1e9):
    return np.square(z - level).sum(axis=(1, 2))


def test_the_outliers_have_the_strength_of_direct_and_readings_stay_in_float64():
    row = mcbench.run(**SMALL, measurement=twice, detectors=energy_above, trials=4000).iloc[0]
    assert row.threshold == pytest.approx(stats.chi2.isf(0.01, 96), rel=0.03)
    assert row.pd == pytest.approx(stats.ncx2.sf(row.threshold, 96, 2 * 3 * 8), abs=0.03)
    assert (row.measurement, row.meters, row.level) == ("twice", 24, 1e9)


def test_a_run_that_is_resumed_gives_the_counts_of_one_run(tmp_path):
    settings = SMALL | {"measurement": plain, "detectors": ["topk", "energy"], "pfa": 0.1}
    whole = mcbench.run(**settings, trials=1000)
    mcbench.run(**settings, trials=333, out=tmp_path)
    resumed = mcbench.run(**settings, trials=1000, out=tmp_path)
    pd.testing.assert_frame_equal(resumed[MEASURES], whole[MEASURES])
    assert mcbench.run(**settings, trials=1000, seed=1).threshold[1] != whole.threshold[1]


def test_an_edit_that_the_probe_misses_does_not_get_stored_results(tmp_path, monkeypatch):
    def with_glitches(rng, outliers):
        glitches = rng.random(len(outliers))[:, None, None] < 0.002
        return plain(rng, outliers) + glitches * float(os.environ["GLITCH"])

    settings = SMALL | {"measurement": with_glitches, "detectors": "energy", "trials": 2000}
    monkeypatch.setenv("GLITCH", "1")
    assert mcbench.run(**settings, out=tmp_path).equals(mcbench.run(**settings, out=tmp_path))
    monkeypatch.setenv("GLITCH", "5")
    pd.testing.assert_frame_equal(
        mcbench.run(**settings, out=tmp_path)[MEASURES], mcbench.run(**settings)[MEASURES]
    )
    assert sorted(mcbench.load(tmp_path).superseded) == [False, True]


@pytest.mark.slow
def test_built_in_detectors_do_as_under_direct():
    settings = SMALL | {"detectors": ["exact", "lasso", "energy"], "trials": 8000, "pfa": 0.1}
    ours, direct = mcbench.run(**settings, measurement=plain), mcbench.run(**settings)
    np.testing.assert_allclose(ours[MEASURES], direct[MEASURES], rtol=0.03, atol=0.03)


def test_a_sample_holds_the_functions_readings():
    z, attacked, _ = mcbench.sample(300, **SMALL, measurement=twice)
    assert stats.kstest((z - 1e9 - 3**0.5 * np.tile(attacked, 2)).ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize("detector", ["energy", lambda z: np.nansum(z**2, axis=(1, 2))])
def test_a_trial_without_finite_readings_counts_as_failed(detector):
    def diverging(rng, outliers):
        z = plain(rng, outliers)
        z[3::8, 0, 0] = np.nan
        return z

    table = mcbench.run(**SMALL, measurement=diverging, detectors=detector, trials=800, pfa=0.1)
    assert table.failed[0] == 200


def test_other_recorded_noise_starts_afresh(tmp_path):
    def replayed(rng, outliers):
        return outliers + rng.choice(np.load(tmp_path / "noise.npy"), outliers.shape[:2])

    for scale in 1, 1, 2:
        np.save(tmp_path / "noise.npy", scale * np.random.default_rng(0).normal(size=(500, 12)))
        mcbench.run(**SMALL, measurement=replayed, trials=200, pfa=0.1, out=tmp_path / "out")
    table = mcbench.load(tmp_path / "out").sort_values("threshold")
    assert table.superseded.tolist() == [True, False]


def test_a_far_tail_is_declined(caplog):
    table = mcbench.run(**SMALL, measurement=plain, trials=100, pfa=1e-7)
    assert table.pd.isna().all() and "cannot move the noise" in caplog.text


def fails_later(rng, outliers):
    return plain(rng, outliers) if len(outliers) < 10 else outliers.nothing


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measurement": lambda rng, o: plain(rng, o)[:, 0]}, r"which is \(7, 4, meters\)"),
        ({"measurement": lambda rng, o: plain(rng, o)[..., : len(o)]}, r"which is \(64, 4, 7\)"),
        ({"measurement": lambda rng, o: plain(rng, o) * 1j}, "return real numbers"),
        ({"measurement": lambda rng, o: plain(np.random.default_rng(), o)}, "would not repeat"),
        ({"measurement": lambda rng, o: plain(np.random.default_rng(0), o)}, "the same trials"),
        ({"measurement": lambda rng, o: plain(rng, o) + rng.normal(size=12)}, "shares a random"),
        ({"measurement": lambda rng, o: o * np.nan}, "NaN or infinity"),
        ({"measurement": fails_later}, "outliers.nothing"),
        ({"measurement": twice, "detectors": "exact"}, "one number for each of the 12 nodes"),
        ({"detectors": "glrt"}, "give its H as the measurement"),
        ({"detectors": lambda z, H: z[:, 0, 0]}, "there is no H to give"),
        ({"noise": "student"}, "brings its own noise"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.run(**SMALL | {"measurement": plain, "trials": 100} | arguments)
