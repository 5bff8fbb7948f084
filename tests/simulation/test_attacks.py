"""Many instances of an attack, chosen targets, a user's own attack and Φ, and `sample`."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcbench
from mcbench.simulation import dynamics, steering
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers.brute_force import feasible
from tests.helpers.draws import frames_of

SMALL = {"nodes": 30, "max_nodes": 3, "snr": 2}


@pytest.mark.parametrize("route", ["auto", "full"])
@pytest.mark.parametrize("attack", ["constant", "random", "moving"])
def test_each_trial_suffers_its_own_instance_at_the_full_strength(attack, route):
    scenario = Scenario(Settings(**SMALL | {"snr": 1e6}, attack=attack, instances=7, route=route))
    drawn, z = scenario.instances, frames_of(scenario.attacked(scenario.onrs[0]), 20)
    assert len(np.unique(drawn.members, axis=0)) == 7
    graph = scenario.graph.to_networkx()
    assert all(feasible(graph, nodes, 3, 1) for nodes in drawn.members.reshape(-1, 3))
    for trial in range(20):
        outliers, expected = drawn.outliers[trial % 7], np.zeros((4, 30))
        scaled = outliers * np.sqrt(1e6 / np.mean(outliers**2))
        np.put_along_axis(expected, drawn.members[trial % 7], scaled, axis=1)
        np.testing.assert_allclose(z[..., trial].T, expected, atol=5)


def test_trials_are_scored_against_their_own_instance():
    table = mcbench.run(**SMALL | {"snr": 1000}, detectors=["exact", "oracle"], trials=1000)
    assert (table.error == 0).all() and (table.recovered == 1).all()
    assert (table.instances == 256).all()


def test_steering_many_sets_at_once_is_steering_each():
    scenario = Scenario(Settings(**SMALL, attack="moving", dynamics="metropolis", instances=5))
    for members, outliers in zip(
        scenario.instances.members, scenario.instances.outliers, strict=True
    ):
        state = dynamics.initial_state(30)
        for phi, share, nodes, added in zip(
            scenario.plant.phis, steering.pull(4), members, outliers, strict=True
        ):
            state = phi @ state
            np.testing.assert_allclose(added, share * (steering.target(30) - state[nodes]))
            state[nodes] += added


def test_a_random_attack_gives_each_node_equal_energy_in_a_uniform_direction():
    outliers = Scenario(Settings(attack="random", frames=3)).instances.outliers
    np.testing.assert_allclose(np.square(outliers).sum(axis=1), 1)
    assert stats.kstest(outliers[:, 0].ravel(), stats.uniform(-1, 2).cdf).pvalue > 1e-3


@pytest.mark.slow
def test_an_own_attack_that_equals_constant_gives_its_results():
    def level(rng, graph, frames, height=3):
        return np.tile(height * np.isin(list(graph), [2, 9, 17]), (frames, 1))

    built_in, own = (
        mcbench.run(**SMALL, **attack, detectors=["exact", "oracle"], trials=2000)
        for attack in ({"targets": ["17", 2, 9]}, {"attack": level})
    )
    columns = ["instances", "attacked", "onr", "threshold", "pd", "auc", "error", "recovered"]
    pd.testing.assert_frame_equal(own[columns], built_in[columns])
    assert (own.attack[0], own.height[0], built_in.targets[0]) == ("level", 3, "2, 9, 17")


def test_an_own_attack_of_changing_size_is_scaled_and_scored(caplog):
    def ragged(rng, graph, frames):
        outliers = np.zeros((frames, len(graph)))
        outliers[1:, : rng.integers(1, 21)] = rng.normal()
        return outliers

    def first_two(z):
        return np.square(z).sum(axis=(1, 2)), np.tile([0, 1], (len(z), 1))

    settings = {"nodes": 30, "attack": ragged, "onr": 0.3, "instances": 50}
    row = mcbench.run(**settings, detectors=first_two, trials=5000).iloc[0]
    sizes = Scenario(Settings(**settings)).instances.cells / 4
    assert row.error == pytest.approx(np.abs(sizes - 2).mean())
    assert row.recovered == pytest.approx(np.mean(sizes == 2))
    assert row.pd == pytest.approx(stats.ncx2.sf(row.threshold, 120, 36), abs=0.025)
    assert "not feasible" in caplog.text


def test_a_users_phi_is_matched_by_name_and_named_by_its_content(tmp_path):
    (tmp_path / "phi.csv").write_text(",c,A,b\nc,0.5,0,0.25\nA,0,1,0.125\nb,0.75,0,0\n")
    expected = np.array([[1, 0.125, 0], [0, 0, 0.75], [0, 0.25, 0.5]])
    from_file, from_array, other = (
        Scenario(Settings(graph=nx.path_graph("abc"), dynamics=phi, link_failure=failing))
        for phi, failing in ((tmp_path / "phi.csv", 0), (expected, 0), (expected.T, 0.9))
    )
    np.testing.assert_array_equal(from_file.plant.phis[0].toarray(), expected)
    assert from_file.config == from_array.config
    assert other.config["dynamics"] != from_array.config["dynamics"]
    all_down = np.flatnonzero(~other.plant.alive.any(axis=1))[0]
    np.testing.assert_allclose(other.plant.phis[all_down].toarray(), np.diag(expected.sum(axis=0)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": [99]}, "the graph has no node for '99'"),
        (
            {"targets": [1], "attack": "moving"},
            "needs attack=constant or steady or varying or random",
        ),
        ({"attack": lambda rng: np.ones(3)}, r"of shape \[frames, nodes\], which is \(4, 30\)"),
        ({"attack": lambda rng: np.zeros((4, 30))}, "all zero"),
        ({"dynamics": np.eye(3)}, "3 × 3, but the graph has 30"),
        ({"dynamics": "metropolys"}, "Did you mean 'metropolis'"),
        ({"instances": 0}, "instances is 0"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.run(**SMALL | arguments)


def test_a_sample_is_labelled_and_has_the_graph_of_run_but_not_its_noise():
    seen = []

    def spy(z, graph):
        seen.append((z, graph))
        return z[:, 0, 0]

    mcbench.run(**SMALL, seed=3, detectors=spy, trials=100, pfa=0.1)
    z, attacked, graph = mcbench.sample(9000, **SMALL, seed=3)
    assert z.shape == attacked.shape == (9000, 4, 30) and (attacked.sum(axis=2) == 3).all()
    assert nx.utils.graphs_equal(graph, seen[0][1])
    assert stats.kstest((z - 2**0.5 * attacked).ravel()[::7], "norm").pvalue > 1e-3
    sampled = {trial[0].tobytes() for trial in z}
    shown = {trial[0].tobytes() for frames, _ in seen for trial in np.float32(frames)}
    assert len(sampled) == len(z) and len(shown) > 200 and sampled.isdisjoint(shown)
    assert not mcbench.sample(10, **SMALL | {"snr": 0}).attacked.any()
