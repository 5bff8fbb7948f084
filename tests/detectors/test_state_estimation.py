"""`glrt`, `residual` and `clairvoyant` on linear measurements."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import mcbench
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers import grids

H = grids.dense_matrix()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def case(tmp_path):
    return grids.write_case(tmp_path)


@pytest.mark.parametrize(
    ("name", "bus", "load_noise", "snr", "expected"),
    [
        ("case14", 9, 1, 4, (34, 117.06, 0.631, 3.36, 0.279, 0.58)),
        ("case14", 9, 3, 64, (34, 117.06, 0.987, 3.35, 0.898, 0.90)),
        slow("case118", 30, 1, 16, (304, 840.91, 0.999, 3.92, 0.928, 0.99)),
    ],
)
def test_the_known_values_hold(name, bus, load_noise, snr, expected, shared_data):
    settings = {"graph": shared_data / f"graphs/{name}.m", "measurement": "dc", "max_nodes": 1}
    table = mcbench.run(**settings, targets=[bus], load_noise=load_noise, snr=snr, trials=200_000)
    glrt, residual, bound = (row for _, row in table.iterrows())
    meters, chi_square, best, threshold, pd, named = expected
    assert glrt.meters == meters and residual.threshold == pytest.approx(chi_square, rel=3e-3)
    assert residual.pd == pytest.approx(0.01, abs=0.0015)
    assert glrt.threshold == pytest.approx(threshold, abs=0.025)
    assert [bound.pd, glrt.pd, glrt.recall] == pytest.approx([best, pd, named], abs=0.012)


def bad_data(rng, H, frames):
    return np.ones((frames, 1)) * np.isin(np.arange(H.shape[0]), [3, 11, 12])


def test_bad_data_on_meters_has_the_closed_forms(case, tmp_path):
    settings = {"graph": case, "measurement": "dc", "attack": bad_data, "snr": 3, "max_nodes": 1}
    settings["detectors"] = ["exact", "residual", "clairvoyant"]
    table = mcbench.run(**settings, trials=20_000, out=tmp_path / "out")
    exact, residual, bound = (row for _, row in table.iterrows())
    a = 3**0.5 * bad_data(None, H, 1)[0]
    left = a - H @ np.linalg.pinv(H) @ a
    expected = stats.ncx2.sf(residual.threshold, 4 * 10, 4 * left @ left)
    assert residual.pd == pytest.approx(expected, abs=0.015) and residual.attacked == 3
    deflection = np.sqrt(4 * a @ np.linalg.solve(grids.covariance(H, 1), a))
    assert bound.pd == pytest.approx(stats.norm.sf(bound.threshold - deflection), abs=0.015)
    assert np.isnan(exact.recall) and len(mcbench.load(tmp_path / "out")) == 3


def share_of_optimal_trials(sets_of_size, count, **settings):
    """How often `glrt` finds the best set of the size that the best of all sets has."""
    scenario = Scenario(Settings(**settings, measurement="dc"))
    source, attack = scenario.attacked(scenario.onrs[0]), scenario.settings.attack
    z, found = grids.readings_and_statistics(scenario, source, "glrt", count)
    matrix, graph = scenario.measurement_matrix.toarray(), scenario.graph.to_networkx()
    sigma, sizes = grids.covariance(matrix, 1), np.arange(1, settings["max_nodes"] + 1)
    values = np.transpose(
        [grids.best_values(z, matrix, sigma, sets_of_size(graph, size), attack) for size in sizes]
    )
    if attack == "constant":
        best = values.max(axis=1)
    else:
        degrees = sizes * (4 if attack == "varying" else 1)
        miss = stats.ncx2.logcdf(stats.chi2.isf(0.01, degrees), degrees, values)
        best = values[range(count), miss.argmin(axis=1)]
    return np.isclose(found, best, rtol=2e-3).mean()


@pytest.mark.parametrize(
    ("name", "attack"),
    [
        ("case14", "constant"),
        slow("case14", "steady"),
        slow("case14", "varying"),
        slow("case118", "constant"),
        slow("case118", "steady"),
    ],
)
def test_glrt_reaches_the_optimum_of_brute_force(name, attack, shared_data):
    settings = {"graph": shared_data / f"graphs/{name}.m", "attack": attack, "max_nodes": 3}
    count = 300
    assert share_of_optimal_trials(grids.spread_sets, count, **settings, snr=4) >= 0.97


def test_glrt_scores_every_connected_set(case):
    def connected_sets(graph, size):
        graph = nx.convert_node_labels_to_integers(graph)
        sets = itertools.combinations(graph, size)
        return [nodes for nodes in sets if nx.is_connected(graph.subgraph(nodes))]

    settings = {"graph": case, "constraint": "connected", "max_nodes": 2, "snr": 9}
    assert share_of_optimal_trials(connected_sets, 200, **settings) >= 0.99


@pytest.mark.slow
def test_far_tails_have_their_closed_forms(case):
    settings = {"graph": case, "measurement": "dc", "targets": [7], "max_nodes": 1, "snr": 1}
    glrt, residual, bound = mcbench.run(**settings, pfa=1e-7, trials=1000).threshold
    assert 0.6e-7 < stats.chi2.sf(residual, 40) < 1.6e-7
    assert 0.6e-7 < stats.norm.sf(bound) < 1.6e-7
    assert 0.6e-7 / 6 < 2 * stats.norm.sf(glrt) < 1.6e-7 / 4  # six buses, of which two are as one
