import itertools
from functools import partial

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import linalg, stats

import mcbench
from mcbench.graphs.generators import generate
from mcbench.simulation import dynamics, full, steering
from mcbench.simulation.colour import Colour
from mcbench.solvers.exact.cascade import search_depth
from mcbench.studies.detection import settings as declared
from mcbench.studies.detection.scenario import Scenario
from tests.helpers.brute_force import all_sets, feasible
from tests.helpers.draws import frames_of, trials

Settings = partial(declared.Settings, instances=1)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def outliers_of(scenario, onr):
    attack, nodes = scenario.instances, scenario.graph.nodes
    dense = np.zeros((scenario.settings.frames, nodes))
    scaled = attack.outliers[0] / attack.sigmas(onr, nodes)[0]
    np.put_along_axis(dense, attack.members[0], scaled, axis=1)
    return dense.T


def statistics(out, detector):
    rows = mcbench.load_trials(out)
    return rows[(rows.detector == detector) & (rows.onr > 0)].statistic.to_numpy()


@pytest.mark.parametrize("link_failure", [0, 0.3])
def test_trajectory_is_the_dense_omega_and_whitening_undoes_it(link_failure):
    settings = Settings(
        nodes=9,
        max_nodes=2,
        attack="varying",
        route="full",
        dynamics="metropolis",
        link_failure=link_failure,
    )
    scenario = Scenario(settings)
    source, phis = scenario.attacked(0.5), [phi.toarray() for phi in scenario.plant.phis]
    noise = np.float32(np.random.default_rng(0).normal(size=(9, 4, 3)))
    both = noise + outliers_of(scenario, 0.5)[..., None]
    omega = np.zeros((4, 9, 4, 9))
    for late, early in itertools.product(range(4), repeat=2):
        if early <= late:
            omega[late, :, early] = np.linalg.multi_dot(
                [np.eye(9), np.eye(9), *phis[late:early:-1]]
            )
    seen = jax.jit(full.Full.trajectory)(source, noise)
    np.testing.assert_allclose(seen[:, 1:], np.einsum("tnsm,msb->ntb", omega, both), atol=1e-5)
    np.testing.assert_allclose(jax.jit(full.whiten)(source.believed, seen), both, atol=1e-5)


@pytest.mark.slow
def test_no_precision_is_lost_on_a_large_graph():
    scenario = Scenario(
        Settings(graph="grid", nodes=100_000, attack="varying", route="full", dynamics="metropolis")
    )
    source = scenario.attacked(1e-4)
    noise = source.noise(trials(2), np.arange(400_000).reshape(-1, 4))
    np.testing.assert_allclose(
        frames_of(source, 2), noise + outliers_of(scenario, 1e-4)[..., None], atol=1e-4
    )


@pytest.mark.parametrize("attack", ["constant", slow("varying"), slow("moving")])
def test_routes_agree_in_law(attack, tmp_path):
    for route in ("auto", "full"):
        mcbench.run(attack=attack, route=route, detectors="topk", onr=0.2, out=tmp_path / route)
    assert (
        stats.ks_2samp(*(statistics(tmp_path / r, "topk") for r in ("auto", "full"))).pvalue > 1e-3
    )


def test_reactive_steering_and_a_wrong_phi_match_a_plain_simulation():
    scenario = Scenario(
        Settings(
            nodes=12,
            max_nodes=2,
            attack="varying",
            reactive=True,
            phi_error=0.2,
            dynamics="metropolis",
        )
    )
    source, sigma = scenario.attacked(0.3), scenario.instances.sigmas(0.3, 12)[0]
    noise = np.asarray(source.noise(trials(1), np.arange(48).reshape(12, 4)))[..., 0]
    state, nodes, expected = dynamics.initial_state(12), scenario.instances.members[0, 0], []
    for frame, share in enumerate(steering.pull(4)):
        new = scenario.plant.phis[frame] @ state
        new[nodes] += share * (steering.target(12) - new[nodes])
        new += sigma * noise[:, frame]
        expected.append((new - scenario.plant.mistaken_phis(0.2)[frame] @ state) / sigma)
        state = new
    np.testing.assert_allclose(frames_of(source, 1)[..., 0].T, expected, atol=1e-4)


@pytest.mark.parametrize("nodes", [10, 300])
def test_coloured_noise_has_its_covariance(nodes):
    colour = Colour(generate("sensor", nodes, np.random.default_rng(0)), 3, 0.9, 0.6)
    places = np.arange(3 * nodes).reshape(nodes, 3)
    z = np.asarray(jax.jit(lambda noise: noise(trials(8000), places))(colour.sampler()))
    over_nodes = np.linalg.inv((colour.node_whitener @ colour.node_whitener).toarray())
    expected = np.kron(over_nodes[:10, :10], linalg.toeplitz([1, 0.6, 0.36]))
    np.testing.assert_allclose(np.cov(z[:10].reshape(30, -1)), expected, atol=0.08)
    assert z.var() == pytest.approx(1, abs=0.06)


def test_student_noise_has_its_law():
    z = frames_of(Scenario(Settings(noise="student", dof=4)).null(), 500)
    assert stats.kstest(z.ravel(), stats.t(4, scale=0.5**0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("conditions", "detector", "damaged"),
    [
        ({"noise": "student", "dof": 3}, "exact", True),
        ({"phi_error": 0.3, "dynamics": "metropolis", "onr": 1}, "exact", True),
        ({"observation_noise": 1}, "exact", True),
        ({"noise": "colored", "graph_correlation": 0.8, "time_correlation": 0.4}, "colored", False),
        ({"noise": "colored", "graph_correlation": 0.8, "attack": "moving"}, "whitened", False),
        ({"signal_rank": 3}, "smooth", False),
        ({"link_failure": 0.3, "attack": "moving"}, "exact", False),
        ({"attack": "varying", "assume": {"attack": "constant", "max_nodes": 3}}, "exact", False),
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_scenario_holds_its_pfa(conditions, detector, damaged):
    """Fresh noise comes from an attack too weak to see; where σ matters, from another key."""
    settings = {"nodes": 20, "max_nodes": 2, "onr": 1e-12, "pfa": 0.05, "detectors": detector}
    row = mcbench.run(**settings | conditions).iloc[0]
    if "phi_error" in conditions:
        source = Scenario(Settings(**settings | conditions)).null(1.0)
        graph = Scenario(Settings(**settings | conditions)).graph
        sums = frames_of(source, 10_000).sum(axis=1).T / 2
        best = [mcbench.best_sets(graph, s, 2, max_inner_edges=1).value for s in (sums, -sums)]
        row["pd"] = ((np.maximum(*best) / np.sqrt([1, 2])).max(axis=1) >= row.threshold).mean()
    assert row.pd == pytest.approx(0.05, abs=0.011)
    assumed = row.get("pfa_assumed", 0.05)
    assert assumed > 0.1 if damaged else assumed == pytest.approx(0.05, abs=0.011)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attack", "constraint"),
    [("constant", "spread"), slow("varying", "spread"), slow("varying", "clustered")],
)
def test_coloured_search_finds_the_optimum(attack, constraint, tmp_path):
    graph = nx.connected_watts_strogatz_graph(18, 4 if constraint == "spread" else 2, 0.3, seed=0)
    limits = {"max_nodes": 3} | (
        {"max_inner_edges": 1} if constraint == "spread" else {"max_cut": 5}
    )
    colour = Colour(mcbench.graphs.graph.Graph.from_networkx(graph), 4, 0.8, 0.5)
    whitener = np.kron(colour.frame_whitener, colour.node_whitener.toarray())
    precision = whitener.T @ whitener
    sets = [s for size in (1, 2, 3) for s in all_sets(graph, size, limits)]

    def brute_force(z):
        b, values = np.asarray(z, float).reshape(len(z), -1) @ precision, []
        for nodes in sets:
            cells = np.add.outer(18 * np.arange(4), nodes).ravel()
            block, part = precision[np.ix_(cells, cells)], b[:, cells]
            if attack == "constant":
                values.append(np.abs(part.sum(axis=1)) / np.sqrt(block.sum()))
            else:
                values.append((part @ np.linalg.inv(block) * part).sum(axis=1))
        sizes = np.array(list(map(len, sets)))
        best = np.stack([np.array(values)[sizes == size].max(axis=0) for size in (1, 2, 3)], axis=1)
        miss = stats.ncx2.cdf(stats.chi2.isf(0.01, [4, 8, 12]), [4, 8, 12], np.minimum(best, 300))
        return (
            best.max(axis=1) if attack == "constant" else best[range(len(z)), miss.argmin(axis=1)]
        )

    result = mcbench.run(
        graph=graph,
        attack=attack,
        constraint=constraint,
        **limits,
        noise="colored",
        graph_correlation=0.8,
        time_correlation=0.5,
        detectors=["colored", brute_force],
        onr=0.1,
        trials=400,
        pfa=0.1,
        out=tmp_path,
    )
    ours, best = statistics(tmp_path, "colored"), statistics(tmp_path, "brute_force")
    assert np.isclose(ours, best, rtol=1e-3).mean() >= 0.95
    assert result.unproved[0] == 800


@pytest.mark.slow
def test_knowing_the_colour_pays():
    knows, ignores = mcbench.run(
        attack="moving",
        noise="colored",
        graph_correlation=0.9,
        time_correlation=0.3,
        onr=0.15,
        detectors=["colored", "topk"],
        trials=1000,
        pfa=0.05,
        max_nodes=3,
    ).itertuples()
    assert knows.pd_low > ignores.pd_high + 0.3


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(5), "5 × 5, but the graph has 6"),
        (np.ones((6, 6)), "not positive definite"),
        (np.tri(6), "not symmetric"),
    ],
)
def test_bad_covariance_is_refused(matrix, message, tmp_path):
    np.savetxt(tmp_path / "c.csv", matrix, delimiter=",", fmt="%g")
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.run(nodes=6, noise="colored", covariance=tmp_path / "c.csv")


def test_covariance_is_matched_by_name(tmp_path):
    (tmp_path / "c.csv").write_text(",C,a,b\nC,4,0,1\na,0,1,0\nb,1,0,1\n")
    scenario = Scenario(
        Settings(graph=nx.path_graph("abc"), noise="colored", covariance=tmp_path / "c.csv")
    )
    z = frames_of(scenario.null(), 10_000).reshape(3, -1)
    np.testing.assert_allclose(
        np.cov(z), np.array([[1, 0, 0], [0, 1, 1], [0, 1, 4]]) / 2, atol=0.04
    )


def test_each_frame_obeys_its_own_graph(tmp_path):
    settings = {
        "nodes": 14,
        "attack": "moving",
        "link_failure": 0.5,
        "max_inner_edges": 0,
        "max_nodes": 4,
        "frames": 2,
    }
    mcbench.run(**settings, instances=1, detectors="exact", onr=0.3, trials=100, out=tmp_path)
    scenario, named = Scenario(Settings(**settings)), list(mcbench.load_trials(tmp_path).named)
    for frame, alive in enumerate(scenario.plant.alive):
        graph = nx.empty_graph(14)
        graph.add_edges_from(scenario.graph.edges[alive].tolist())
        sets = [list(scenario.instances.members[0, frame]), *(trial[frame] for trial in named)]
        assert all(feasible(graph, nodes, 4, 0) for nodes in sets)
        assert not all(feasible(scenario.graph.to_networkx(), nodes, 4, 0) for nodes in sets)


@pytest.mark.slow
def test_stealthy_attacker_takes_the_cheapest_set():
    settings = {"nodes": 16, "max_nodes": 3, "onr": 2}
    stealthy, varying = (Scenario(Settings(attack=a, **settings)) for a in ("stealthy", "varying"))
    sets = all_sets(stealthy.graph.to_networkx(), 3, {"max_nodes": 3, "max_inner_edges": 1})
    least = (
        np.square(stealthy.plant.steer(np.tile(np.array(sets)[:, None], (1, 4, 1))))
        .sum((1, 2))
        .min()
    )
    row = mcbench.run(attack="stealthy", detectors=["energy", "min_energy"], **settings).iloc[0]
    assert row.onr_spent == pytest.approx(2 * least / varying.instances.energies[0])
    assert row.pd == pytest.approx(stats.ncx2.sf(row.threshold, 64, 64 * row.onr_spent), abs=0.015)


@pytest.mark.slow
def test_estimating_the_smooth_signal_pays():
    estimates, ignores = mcbench.run(
        signal_rank=3, nodes=20, max_nodes=2, detectors=["smooth", "exact"], onr=0.5, trials=2000
    ).itertuples()
    assert estimates.pd_low > ignores.pd_high + 0.5 and estimates.error < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [{"detectors": "smooth", "signal_rank": 3}, {"detectors": "whitened", "noise": "colored"}],
)
def test_a_search_among_the_heaviest_serves_detectors_that_wrap_exact(monkeypatch, case):
    def run():
        table = mcbench.run(**case, nodes=400, max_degree=35, snr=4, pfa=0.1, trials=200)
        return table[["threshold", "pd", "error", "recovered", "unproved"]].to_numpy(float)

    depths = []

    def noted_depth(family):
        depths.append(search_depth(family))
        return depths[-1]

    monkeypatch.setattr("mcbench.detectors.graph_aware.search_depth", noted_depth)
    among_the_heaviest = run()
    assert min(depths) > 0
    monkeypatch.setattr("mcbench.detectors.graph_aware.search_depth", lambda family: 0)
    np.testing.assert_array_equal(among_the_heaviest, run())


@pytest.mark.slow
def test_quick_passes_on_failing_links_name_what_the_search_names(monkeypatch):
    def run():
        case = {"attack": "moving", "link_failure": 0.2, "frames": 2, "max_nodes": 3}
        table = mcbench.run(**case, detectors="exact", snr=1, trials=3000)
        return table[["pd", "error", "recovered", "unproved"]].to_numpy(float)

    with_quick_passes = run()
    monkeypatch.setattr("mcbench.solvers.exact.cascade._FEW_FRAMES", 0)
    np.testing.assert_array_equal(with_quick_passes, run())
