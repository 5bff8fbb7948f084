"""`one_class_sweep` against scikit-learn and the optimality conditions."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from mcbench import InputError, one_class_sweep
from mcbench.files.tables.readings import read_table
from mcbench.monitoring.one_class import sweep

GRID = 0.002 * np.arange(1, 751)
TIGHT = 1e-6
SOME = np.r_[0:8, 8:750:53, 749]


def assert_like_scikit_learn(train, test, gammas=GRID, checked=SOME, nu=0.05):
    """Within 10⁻⁴ of each γ's own range."""
    found = one_class_sweep(train, test, gammas, nu, TIGHT)
    assert found.shape == (len(gammas), len(test))
    for at in checked:
        truth = OneClassSVM(gamma=gammas[at], nu=nu, tol=TIGHT).fit(train).decision_function(test)
        assert np.abs(found[at] - truth).max() < 1e-4 * np.ptp(truth), gammas[at]


def rows(seed, count=90, columns=4):
    random = np.random.default_rng(seed)
    train = random.normal(size=(count, columns)) + 3 * random.integers(2, size=(count, 1))
    return train, np.concatenate([train[:10], 2 * random.normal(size=(30, columns))])


@pytest.mark.parametrize("nu", [0.005, 0.05, 0.1, 0.5, 0.93])
def test_agrees_with_scikit_learn(nu):
    assert_like_scikit_learn(*rows(0), nu=nu)


def test_repeated_rows_and_a_large_offset():
    train, test = rows(1)
    train[30:] = np.tile(train[:30], (2, 1))
    assert_like_scikit_learn(train + 1e4, test + 1e4)


def test_gammas_keep_their_order_and_repeats():
    assert_like_scikit_learn(*rows(2), [0.5, 0.01, 30, 0.5], range(4))


def test_one_gamma_and_two_rows():
    train, test = rows(2)
    assert_like_scikit_learn(train[:2], test, [0.3], [0])


@pytest.mark.parametrize("relay", ["R1", "R2", "R3", "R4"])
@pytest.mark.slow
def test_agrees_on_the_power_system_excerpt(shared_data, relay):
    table = read_table(shared_data / "ics/msu_ornl_excerpt.csv")
    values = table.values[:, np.char.startswith(table.names, relay)]
    values = StandardScaler().fit(values[:86]).transform(values)
    assert_like_scikit_learn(values[:86], values[86:], checked=range(0, 750, 3))


@pytest.mark.slow
def test_agrees_on_batadal(shared_data):
    clean, mixed = (read_table(shared_data / f"ics/BATADAL_dataset0{k}.csv").values for k in (3, 4))
    train, test = clean[::15, :-1], mixed[::10, :-1]
    scaled = StandardScaler().fit(train).transform
    assert_like_scikit_learn(scaled(train), scaled(test))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("tol", [1e-3, 1e-12])
def test_every_solution_is_feasible_and_optimal(seed, tol, caplog):
    train, _ = rows(seed, columns=seed + 1)
    nu = np.random.default_rng(seed).uniform(0.02, 0.6)
    fitted = sweep.fit_sweep(train, GRID, nu, tol)
    alpha = fitted.alpha.astype(float)
    assert alpha.min() >= 0 and alpha.max() <= 1
    assert np.allclose(alpha.sum(axis=1), nu * len(train), rtol=1e-5)
    kernels = np.exp(-GRID[:, None, None] * cdist(train, train, "sqeuclidean"))
    gradient = np.einsum("gij,gj->gi", kernels, alpha)
    gap = np.where(alpha > 0, gradient, 0).max(1) - np.where(alpha < 1, gradient, np.inf).min(1)
    assert (gap < tol + 1e-5 * fitted.offset).all()
    assert not caplog.records


def test_test_rows_in_several_blocks(monkeypatch):
    train, test = rows(3)
    whole = one_class_sweep(train, test, GRID)
    for platform in sweep._TEST_NUMBERS:
        monkeypatch.setitem(sweep._TEST_NUMBERS, platform, 16 * 96)
    assert np.allclose(one_class_sweep(train, test, GRID), whole, atol=1e-5)
    assert one_class_sweep(train, test[:0], GRID).shape == (750, 0)


def test_a_callers_64_bit_mode_changes_nothing():
    expected = one_class_sweep(*rows(3), GRID)
    with jax.enable_x64(True):
        assert np.array_equal(one_class_sweep(*rows(3), GRID), expected)


def test_says_when_it_stops_short(monkeypatch, caplog):
    monkeypatch.setattr(sweep, "_MAX_STEPS", 8)
    one_class_sweep(*rows(0), GRID)
    assert "short of tol" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": np.ones((9, 2))}, "All 9 training rows are the same"),
        ({"train": np.zeros((30_001, 2))}, "30,001 training rows; give 2 to 30,000"),
        ({"train": [1, 2]}, r"shape \(2,\)"),
        ({"test": [[0, np.inf]]}, r"test\[0, 1\] is inf"),
        ({"test": [[0, 1, 2]]}, "train has 2 columns and test has 3"),
        ({"test": [["a", "b"]]}, "not an array of numbers"),
        ({"gammas": [1, 0]}, "gammas holds 0"),
        ({"gammas": []}, "give 1 to 10,000"),
        ({"nu": 1.5}, "nu is 1.5"),
        ({"tol": 0}, "tol is 0"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        one_class_sweep(**{"train": np.eye(2), "test": np.eye(2), "gammas": [1]} | change)
