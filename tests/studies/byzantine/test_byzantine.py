"""The study's figures, against closed forms and against a plain NumPy rebuild."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mcbench
from mcbench.engine.random import Trials, noise_key
from mcbench.studies.byzantine import shrinkage, weighting
from mcbench.studies.byzantine.estimators import Coefficients, Mixture, SensorReadings

SMALL = {"sensors": 30, "parameters": 12}


def assert_within_error(rows, column, expected):
    gap = np.abs(rows[column] - expected)
    assert np.all(gap <= 4 * rows[f"{column}_se"] + 1e-6 * np.abs(expected))


def thresholded_moments(signal, noise_variance, assumed):
    """Expected rank, MSE estimate and MSE of keeping the coefficients with y² > 2 × assumed."""
    sd, cut = np.sqrt(noise_variance), np.sqrt(2 * assumed)
    low, high = (-cut - signal) / sd, (cut - signal) / sd
    dropped = stats.norm.cdf(high) - stats.norm.cdf(low)
    first = sd * (stats.norm.pdf(low) - stats.norm.pdf(high))
    second = noise_variance * (dropped + low * stats.norm.pdf(low) - high * stats.norm.pdf(high))
    power = signal**2 * dropped + 2 * signal * first + second
    return {
        "rank": (1 - dropped).sum(),
        "mse_estimate": (power + 2 * assumed * (1 - dropped) - assumed).sum(),
        "mse": (signal**2 * dropped + noise_variance - second).sum(),
    }


def test_no_signal_gives_the_known_constants():
    rows = mcbench.byzantine(theta="zero", alpha=0, sigma2=2, estimators="reduced_rank")
    for column, expected in {"rank": 31.460, "mse_estimate": -51.562, "mse": 114.481}.items():
        assert_within_error(rows, column, expected)
    assert rows.negative[0] > 0.999  # with no attack at all


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options", "noise_variance", "assumed"),
    [
        ((1, 1), {"alpha": 1}, 9, 9),
        ((30, 12), {"alpha": 0.4, "noise": "averaged"}, 1.53, 1.53),
        ((75, 41), {"alpha": 1, "repeats": 6}, 1.5, 1.5),
        ((30, 12), {"alpha": 0.5, "groups": [[0.5, 3]], "variance": "paper"}, 9, 4.5),
    ],
)
def test_gaussian_noise_meets_the_closed_forms(shape, options, noise_variance, assumed):
    random = np.random.default_rng(1)
    design, theta = random.standard_normal(shape), 0.3 * random.standard_normal(shape[1])
    estimators = ["full_rank", "reduced_rank"]
    rows = mcbench.byzantine(
        design=design, theta=theta, sigma1=0.5, sigma2=3, estimators=estimators, **options
    )
    assert_within_error(rows[:1], "mse", shape[1] * noise_variance)
    signal = np.linalg.svd(design, full_matrices=False)[0].T @ design @ theta
    for column, expected in thresholded_moments(signal, noise_variance, assumed).items():
        assert_within_error(rows[1:], column, expected)


@pytest.mark.slow
def test_the_mixture_has_its_variance_and_the_error_its_spread():
    rows = mcbench.byzantine(
        **SMALL, alpha=[0, 0.3], sigma2=[0.5, 4], groups=[[0.1, 6], [0.2, 2]], trials=40_000
    )
    rows = rows[rows.estimator == "full_rank"]
    variance = 0.7 - rows.alpha + rows.alpha * rows.sigma2**2 + 3.6 + 0.8
    assert_within_error(rows, "mse", 12 * variance)
    assert np.allclose(rows.mse_estimate, 12 * variance)
    clean = mcbench.byzantine(**SMALL, alpha=0, sigma2=2, sigma1=3, trials=40_000).iloc[0]
    assert clean.mse_se == pytest.approx(9 * np.sqrt(2 * 12 / 40_000), rel=0.03)


def test_the_residual_test_has_the_roc_of_two_chi_squares():
    rows = mcbench.byzantine(
        **SMALL, alpha=[0, 1], sigma2=1.2, repeats=2, estimators="full_rank", trials=50_000
    )
    freedom, ratio = 2 * 30 - 12, np.array([1, 1.44])
    found = stats.chi2.sf(stats.chi2.isf(0.01, freedom) / ratio, freedom)
    assert np.allclose(rows.residual_auc, stats.f.cdf(ratio, freedom, freedom), atol=0.006)
    assert np.all(abs(rows.residual_pd - found) < rows.residual_pd_high - rows.residual_pd_low)
    assert rows.negative_auc[1] < 0.5


def test_a_square_design_leaves_no_residual_to_test():
    row = mcbench.byzantine(sensors=1, parameters=1, alpha=1, sigma2=3, estimators="sure").iloc[0]
    assert np.isnan(row.residual_auc) and np.isfinite(row.negative_auc)


@pytest.mark.parametrize("parameters", [1, 7, 33])
def test_the_ranks_are_those_that_a_sort_finds(parameters):
    random = np.random.default_rng(parameters)
    signal = np.float32(random.standard_normal(parameters) * 1.2)
    noise = np.float32(random.standard_normal((50, parameters)))
    fit = Coefficients(signal, noise, np.float32(1.3))
    places = np.argsort(np.argsort(-((signal + noise) ** 2), axis=1), axis=1)
    kept = places < np.arange(parameters + 1)[:, None, None]  # [rank, trial, coefficient]
    errors = np.where(kept, noise**2, signal**2).sum(axis=2)
    estimates = np.where(kept, 1.3, (signal + noise) ** 2 - 1.3).sum(axis=2)
    for estimator, cost in {
        shrinkage.reduced_rank: estimates,
        shrinkage.absolute_rank: abs(estimates),
        shrinkage.oracle_rank: errors,
    }.items():
        found, best = estimator(fit), (cost.argmin(axis=0), np.arange(50))
        assert np.array_equal(found.rank, best[0])
        assert np.allclose((found.error**2).sum(axis=1), errors[best], atol=1e-4)
        if found.mse_estimate is not None:
            assert np.allclose(found.mse_estimate, estimates[best], atol=1e-4)


@pytest.mark.parametrize("estimator", [shrinkage.oracle_rank, shrinkage.sure])
def test_the_steps_of_a_gpu_give_the_same_estimate(estimator, monkeypatch):
    random = np.random.default_rng(3)
    signal, noise = (random.standard_normal(shape, np.float32) for shape in (237, (20, 237)))
    fit = Coefficients(signal, noise, np.float32(1))
    expected = jax.jit(lambda: estimator(fit))()
    monkeypatch.setitem(shrinkage._STEP, "cpu", shrinkage._STEP["default"])
    assert np.allclose(jax.jit(lambda: estimator(fit))().error, expected.error)


@pytest.mark.slow
def test_a_simulated_trial_is_what_fitting_its_measurements_gives():
    random = np.random.default_rng(2)
    design, theta = random.random((30, 12)), random.standard_normal(12)
    attack = {"sigma1": 2, "alpha": 0.2, "sigma2": 12}
    trials, places = Trials(noise_key(0, "attack"), np.arange(8, dtype=np.uint32)), np.arange(30)
    masks = np.array(trials.uniforms(1, places)[0] <= 0.2).T
    measured = design @ theta + np.where(masks, 12, 2) * np.array(trials.normal(0, places)).T
    fits = [
        mcbench.fit_estimators(design, z, **attack, attacked=mask, true_theta=theta)
        for z, mask in zip(measured, masks, strict=True)
    ]
    rows = mcbench.byzantine(
        design=design, theta=theta, **attack, estimators=list(fits[0]), trials=8
    ).set_index("estimator")
    errors = [{n: ((f.fitted - design @ theta) ** 2).sum() for n, f in fit.items()} for fit in fits]
    assert len(rows) == 7 and np.allclose(rows.mse, pd.DataFrame(errors).mean(), rtol=0.02)
    hits = sum(mask[fit["em"].attacked].sum() for fit, mask in zip(fits, masks, strict=True))
    assert rows.recall["em"] == pytest.approx(hits / masks.sum())


def attacked_sensors(alpha, scale, trials):
    random = np.random.default_rng(4)
    basis = np.linalg.qr(random.standard_normal((30, 12), np.float32))[0]
    scales = np.float32(np.where(random.random((trials, 30)) < alpha, scale, 1))
    noise = scales * random.standard_normal(scales.shape, np.float32)
    mixture = Mixture(np.float32([1 - alpha, alpha]), np.float32([1, scale]))
    return SensorReadings(basis, noise, 0 * noise, scales, mixture, 1)


@pytest.mark.parametrize(("alpha", "scale"), [(0.2, 5), (0.3, 0.01), (0.2, 1e4), (0.7, 1e4)])
def test_each_weighted_fit_is_reached_in_float32(alpha, scale):
    sensors = attacked_sensors(alpha, scale, 21)
    found = jax.jit(weighting.known_sensors)(sensors)
    assert found.converged.all()
    for error, noise, scales in zip(found.error, sensors.noise, sensors.scales, strict=True):
        best = np.linalg.lstsq(sensors.basis / np.float64(scales)[:, None], noise / scales)[0]
        assert np.linalg.norm(error - best) < 0.01 * np.sqrt(12 + best @ best)


def test_huber_reaches_its_least_loss_under_a_strong_attack():
    sensors = attacked_sensors(0.6, 1000, 21)
    found = jax.jit(weighting.huber)(sensors)
    assert found.converged.all()
    for error, noise in zip(found.error, sensors.noise, strict=True):

        def residual(fit, noise=noise):
            return noise - sensors.basis @ np.float64(fit)

        best = optimize.least_squares(residual, np.float64(error), loss="huber", f_scale=1.345)
        assert special.huber(1.345, residual(error)).sum() < 1.001 * best.cost


def test_a_fit_that_runs_out_of_steps_says_so(monkeypatch):
    monkeypatch.setattr(weighting, "MAX_STEPS", 1)
    assert not jax.jit(lambda s: weighting.huber(s))(attacked_sensors(0.6, 1000, 3)).converged.any()


@pytest.mark.slow
def test_em_with_five_measurements_nears_the_bound():
    estimators = ["em", "known_sensors"]
    em, bound = mcbench.byzantine(
        alpha=0.2, sigma2=5, repeats=5, estimators=estimators, trials=256
    ).mse
    assert bound == pytest.approx(57.8, rel=0.03) and bound < em < 1.1 * bound


def test_a_strong_signal_loses_no_precision():
    rows = mcbench.byzantine(**SMALL, theta=np.full(12, 1e9), alpha=0, sigma2=2)
    assert np.allclose(rows.mse, rows.mse[0], rtol=1e-5) and (rows["rank"] == 12).all()
    assert_within_error(rows, "mse", 12)
