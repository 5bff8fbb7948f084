"""`fit_estimators` against general-purpose solvers, and the reading of H, θ and z."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import mcbench
from mcbench import InputError, fit_estimators
from mcbench.studies.byzantine.inputs import read_matrix, read_theta
from tests.helpers.paths import ROOT

RANDOM = np.random.default_rng(0)
H = RANDOM.standard_normal((40, 5)) * [1, 10, 0.1, 1, 1]
THETA = np.array([1, 0.2, 0, 0.01, -3])
MASK = np.arange(40) % 5 == 0
Z = (H @ THETA)[:, None] + np.where(MASK, 8, 0.5)[:, None] * RANDOM.standard_normal((40, 3))
ATTACK = {"sigma1": 0.5, "alpha": 0.2, "sigma2": 8}


def test_least_squares_and_its_weighted_form():
    fits = fit_estimators(H, Z, **ATTACK, attacked=np.flatnonzero(MASK))
    assert np.allclose(fits["full_rank"].theta, np.linalg.lstsq(H, Z.mean(axis=1))[0])
    weights = np.where(MASK, 1 / 8, 2)
    best = np.linalg.lstsq(H * weights[:, None], Z.mean(axis=1) * weights)[0]
    assert np.allclose(fits["known_sensors"].theta, best, atol=1e-8)
    assert all(fit.converged and np.allclose(fit.fitted, H @ fit.theta) for fit in fits.values())


@pytest.mark.parametrize("outlier", [0, 1e6])
def test_huber_minimises_its_loss(outlier):
    z = Z[:, 0] + outlier * (np.arange(40) == 3)
    found = fit_estimators(H, z, sigma1=0.5)["huber"].theta
    assert np.allclose(H.T @ np.clip((z - H @ found) / 0.5, -1.345, 1.345), 0, atol=1e-3)


def test_em_maximises_the_likelihood_and_names_the_attacked():
    def cost(theta):
        residuals = Z - (H @ theta)[:, None]
        kinds = [
            np.log(f) + stats.norm.logpdf(residuals, 0, s).sum(1) for f, s in [(0.8, 0.5), (0.2, 8)]
        ]
        return -special.logsumexp(kinds, axis=0).sum()

    found = fit_estimators(H, Z, **ATTACK)["em"]
    assert np.allclose(found.theta, optimize.minimize(cost, THETA).x, atol=1e-4)
    assert np.array_equal(found.attacked, np.flatnonzero(MASK))


def test_without_noise_levels_the_residuals_give_the_variance():
    z = Z[:, 0]
    fits = fit_estimators(H, z)
    assert list(fits) == ["full_rank", "reduced_rank", "sure"]
    variance, basis = np.linalg.lstsq(H, z)[1][0] / 35, np.linalg.svd(H, full_matrices=False)[0]
    y = basis.T @ z
    assert np.allclose(fits["reduced_rank"].fitted, basis @ np.where(y**2 > 2 * variance, y, 0))
    grid = np.linspace(0, np.sqrt(2 * np.log(5) * variance), 32)
    risks = [np.where(abs(y) > t, t**2 + variance, y**2 - variance).sum() for t in grid]
    threshold = grid[np.argmin(risks)]
    assert threshold > 0 and fits["sure"].mse_estimate == pytest.approx(min(risks))
    assert np.allclose(fits["sure"].fitted, basis @ (y - np.clip(y, -threshold, threshold)))


def test_the_example_in_the_docs(capsys):
    page = (ROOT / "docs/byzantine.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith("[ 3 40]\n")


def test_units_do_not_matter():
    units = np.array([1e-6, 1, 1e6, 1, 1])
    plain = fit_estimators(H, Z, **ATTACK)
    scaled = fit_estimators(H * units, Z * 1e-9, sigma1=0.5e-9, alpha=0.2, sigma2=8e-9)
    for name in ("full_rank", "huber", "em"):
        assert np.allclose(scaled[name].theta * units * 1e9, plain[name].theta, atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"design": np.c_[H, H[:, 0] - H[:, 3]]}, r"6 columns have rank 5.*look at 1, 4, 6\)"),
        ({"design": H * [1, 0, 1, 1, 1]}, r"rank-deficient.*look at 2\)"),
        ({"design": H.T}, "5 sensors .* 40 parameters"),
        ({"design": H * 1j}, "complex"),
        ({"design": [[1, 2], [3]]}, "array of real numbers"),
        ({"z": np.where(MASK, np.nan, 1)}, "row 1, column 1"),
        ({"z": np.where(np.arange(40) == 3, 9.9e37, 1), "sigma1": 1}, "z is 9.9e.37 in row 4"),
        ({"z": Z[1:]}, "z is 39 × 3, and H has 40 rows"),
        ({"design": H[:5], "z": Z[:5, 0]}, "no residual is left"),
        ({"estimators": "em", "sigma1": 1}, "give alpha and sigma2"),
        ({"estimators": "hubert"}, "Did you mean 'huber'"),
        ({"alpha": 0.1, "sigma2": 3}, "need sigma1"),
        ({"sigma1": 1, "alpha": 0.1}, "needs sigma2"),
        (ATTACK | {"alpha": 20}, "alpha is 20; give a fraction"),
        (ATTACK | {"attacked": MASK.astype(int)}, "distinct positions"),
        (ATTACK | {"attacked": [40]}, "from 0 to 39"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_estimators(**{"design": H, "z": Z} | arguments)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: np.savetxt(path, H),
        lambda path: pd.DataFrame(H).to_csv(path),
        lambda path: pd.DataFrame(H).to_csv(path, index=False),
        lambda path: pd.DataFrame(H, columns=list("abcde")).to_csv(path, sep=";", decimal=","),
        lambda path: pd.DataFrame(H, columns=list("abcde")).to_csv(path, index_label="Sensor"),
    ],
)
def test_a_matrix_reads_the_same_however_it_was_saved(tmp_path, save):
    save(tmp_path / "H.csv")
    assert np.array_equal(read_matrix("H", tmp_path / "H.csv"), H)


@pytest.mark.parametrize(
    "text", ["1,2.5,3\n", "1\n2.5\n3\n", "theta\n1\n2.5\n3\n", "a,b,c\n1,2.5,3"]
)
def test_theta_is_a_row_or_a_column(tmp_path, text):
    (tmp_path / "theta.csv").write_text(text)
    assert read_theta(tmp_path / "theta.csv", 3).tolist() == [1, 2.5, 3]


def test_pandas_header_above_whole_numbers(tmp_path):
    incidence = np.eye(6, 5) - np.eye(6, 5, -1)
    pd.DataFrame(incidence.astype(int)).to_csv(tmp_path / "H.csv", index=False)
    assert np.array_equal(read_matrix("H", tmp_path / "H.csv"), incidence)


def test_a_first_row_of_whole_numbers_is_not_lost(tmp_path):
    powers = np.vander(np.linspace(2, 3, 9), 4)
    np.savetxt(tmp_path / "H.csv", powers, "%.17g", ",")
    assert np.array_equal(read_matrix("H", tmp_path / "H.csv"), powers)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("one,t\n1,0.5\n1,0.7\n1,0.9\n", "column of times"),
        ("name,a,b\nP1,0.5,1\nP2,0.1,2\nTotal,0.6,3\n", "last row, 'Total'"),
        ("0,1\n0.5,0.2\n0.1,0.7\n", "may number the columns"),
        ("0,1,2\n1,-1,0\n0,1,-1\n0,0,1\n", "may number the columns"),
        ("1,2,3,4\n5,1,0,2\n0,7,1,1\n3,0,1,9\n2,2,0,1\n", "may number the columns"),
        ("a,b\n0.5,0.2\n0.1,\n3,4\n", "row 2, column 2"),
        ("0.5,0.2,\n0.1,0.7,\n3,4,\n2,5,\n", "last column is wholly blank"),
        ("0.5 0.2 nan\n0.1 0.7 nan\n3 4 nan\n2 5 nan\n", "last column is wholly blank"),
        (",0.5,0.2\n,0.1,0.7\n,3,4\n,2,5\n", "first column is wholly blank"),
        ("name,a\nP1,0.5\nP2,\nP3,4\n", "row 'P2'"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, text, message):
    (tmp_path / "H.csv").write_text(text)
    with pytest.raises(InputError, match=f"H.csv.*{message}"):
        mcbench.byzantine(design=tmp_path / "H.csv")


NAMES = [f"m{k}" for k in range(40)]
SHUFFLE = np.random.default_rng(1).permutation(40)
BEST = np.linalg.lstsq(H, Z[:, 0])[0]
BUSES = {"bus": np.arange(40) // 2 + 101, "kind": ["P", "Q"] * 20}


def named(of_design, of_z):
    """H, and z in another order, each after its columns of labels."""
    design = pd.DataFrame(of_design).join(pd.DataFrame(H, columns=list("abcde")))
    return design, pd.DataFrame(of_z).assign(z=Z[:, 0]).iloc[SHUFFLE].reset_index(drop=True)


def least_squares(design, z):
    return fit_estimators(design, z, estimators="full_rank")["full_rank"]


@pytest.mark.parametrize(
    ("of_design", "of_z"),
    [
        ({"meter": NAMES}, {"meter": NAMES}),
        ({"meter": NAMES, "unit": "MW"}, {"tag": [n.upper() for n in NAMES], "unit": "MW"}),
        ({"id": range(1, 41)}, {"Sensor ID": np.arange(1.0, 41)}),
        (BUSES, dict(reversed(BUSES.items()))),
    ],
)
def test_rows_are_matched_by_name_in_files_and_frames(tmp_path, of_design, of_z):
    design, z = named(of_design, of_z)
    design.to_csv(tmp_path / "H.csv", index=False)
    z.to_csv(tmp_path / "z.csv")
    indexed = design.set_index(list(of_design)), z.set_index(list(of_z)).z
    for pair in [(tmp_path / "H.csv", tmp_path / "z.csv"), (design, z), indexed]:
        fit = least_squares(*pair)
        assert np.allclose(fit.theta, BEST) and np.allclose(fit.fitted, H @ BEST)


def test_names_in_an_unnamed_first_column_or_along_a_row(tmp_path):
    pd.DataFrame(H, NAMES).to_csv(tmp_path / "H.csv")
    z = pd.Series(Z[:, 0], NAMES).iloc[SHUFFLE]
    z.to_csv(tmp_path / "column.csv")
    z.to_csv(tmp_path / "bare.csv", header=False)
    z.to_frame().T.to_csv(tmp_path / "row.csv", index=False)
    for name in ("column.csv", "bare.csv", "row.csv"):
        assert np.allclose(least_squares(tmp_path / "H.csv", tmp_path / name).theta, BEST)


@pytest.mark.parametrize("labels", [{}, {"id": range(40)}, {"unit": "MW"}])
def test_without_names_on_one_side_rows_keep_their_order(labels):
    design = named({"meter": NAMES}, {})[0]
    assert np.allclose(least_squares(design, pd.DataFrame(labels | {"z": Z[:, 0]})).theta, BEST)


@pytest.mark.parametrize(
    ("of_design", "of_z", "message"),
    [
        ({"meter": NAMES}, {"meter": ["m00", *NAMES[1:]]}, "no row of its own for 'm0'"),
        ({"meter": NAMES}, {"meter": [f"x{k}" for k in range(40)]}, "no row of its own"),
        ({"bus": BUSES["bus"]}, {"bus": BUSES["bus"]}, "each once"),
        ({"meter": ["m1", *NAMES[1:]]}, {"meter": NAMES}, "H repeats a name"),
        ({"meter": NAMES, "twin": NAMES[::-1]}, {"meter": NAMES}, "different orders"),
    ],
)
def test_names_that_do_not_pair_up_are_refused(of_design, of_z, message):
    with pytest.raises(InputError, match=message):
        least_squares(*named(of_design, of_z))


def test_the_true_theta_is_matched_to_the_columns_by_name():
    design, theta = pd.DataFrame(H, columns=list("abcde")), pd.Series(THETA, list("abcde"))
    found, expected = (
        fit_estimators(design, Z, true_theta=given, estimators="oracle_rank")["oracle_rank"]
        for given in (theta[::-1], THETA)
    )
    assert np.array_equal(found.theta, expected.theta)
    assert read_theta(theta[::-1], 5, {"H": list("abcde")}).tolist() == THETA.tolist()


def test_meters_sorted_as_text(shared_data):
    fit = least_squares(
        shared_data / "typed/fit_H.csv", shared_data / "typed/fit_z_other_order.csv"
    )
    assert np.allclose(fit.theta, [1, 2, 3], atol=0.1)
