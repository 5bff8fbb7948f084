import numpy as np
import pytest
from scipy import optimize, stats

import mcbench
from mcbench.errors import InputError
from mcbench.results import metrics
from mcbench.results.crossing import crossing


def energy(nodes):
    return lambda snr: stats.ncx2.sf(stats.chi2.isf(0.01, 4 * nodes), 4 * nodes, 20 * snr)


def oracle(snr):
    return stats.ncx2.sf(stats.chi2.isf(0.01, 1), 1, 20 * snr)


def heavy_tailed(snr):
    return stats.t.sf(stats.t.isf(0.01, 5) - np.sqrt(20 * snr), 5)


CURVES = [oracle, energy(10), energy(1000), energy(100_000), heavy_tailed]


def truth(curve, target=0.9):
    return optimize.brentq(lambda snr: curve(snr) - target, 1e-3, 1e4)


def found(strengths, rates, trials=10**9):
    estimate = metrics.proportion(np.round(np.multiply(rates, trials)), trials)
    return crossing(np.array(strengths, float), estimate, 0.01, 0.9)


@pytest.mark.parametrize("curve", CURVES)
def test_doubling_strengths_settle_it(curve):
    for start in np.random.default_rng(0).uniform(0.5, 1, 10):
        grid = start * 2.0 ** np.arange(-4, 12)
        result = found(grid, curve(grid))
        assert result.value == pytest.approx(truth(curve), rel=0.05)
        assert result.below <= result.low <= truth(curve) <= result.high <= result.above


@pytest.mark.parametrize("curve", CURVES)
def test_the_interval_or_the_bracket_covers_the_truth_on_any_strengths(curve):
    rng, needed, covered, numbers = np.random.default_rng(1), truth(curve), 0, 0
    for _ in range(200):
        grid = needed * np.sort(np.exp(rng.normal(0, rng.choice([0.1, 1, 3]), 4)))
        result = found(grid, rng.binomial(10_000, curve(grid)) / 10_000, 10_000)
        covered += result.low <= needed <= result.high
        numbers += not np.isnan(result.value)
        assert not abs(result.value / needed - 1) > 0.12
    assert covered >= 186 and numbers >= 60


def test_what_the_strengths_cannot_settle_is_a_bracket():
    for rates, low, high in [
        ([0.6, 1], 1, 2),
        ([0.01, 0.99], 1, 2),
        ([0.2, 0.5], 2, np.inf),
        ([0.95, 0.99], 0, 1),
        ([np.nan, np.nan], 0, np.inf),
    ]:
        result = found([1, 2], rates)
        assert np.isnan(result.value) and (result.low, result.high) == (low, high)
    assert np.isnan(found([1, 10], [0.5, 0.999]).value)


def test_the_default_strengths_bracket_the_oracle_and_a_search_settles_it(tmp_path):
    onr = truth(oracle) * 5 / 200
    table = mcbench.run(nodes=200, detectors="oracle", out=tmp_path)
    for source in tmp_path, table:
        (row,) = mcbench.needed(source).itertuples()
        assert np.isnan(row.onr) and row.onr_low == 0.01 < onr < row.onr_high == 0.1
        assert (row.snr_low, row.found) == (pytest.approx(0.4), "between 0.01 and 0.1")
    mcbench.run(nodes=200, detectors="oracle", needed=0.9, out=tmp_path)
    (row,) = mcbench.needed(tmp_path, pd=0.9).itertuples()
    assert row.onr == pytest.approx(onr, rel=0.02) and row.snr_low < truth(oracle) < row.snr_high
    with pytest.raises(InputError, match="above P_fa"):
        mcbench.needed(tmp_path, pd=0.005)
