"""The search for connected sets that does without a list of them."""

import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints.connected import Connected
from mcbench.graphs.generators import generate
from mcbench.graphs.graph import Graph
from mcbench.solvers.exact import cascade, connected_search
from mcbench.solvers.exact.connected_search import ConnectedSearch
from tests.helpers.brute_force import brute_force, check


def search(graph, constraint, **options):
    return ConnectedSearch(graph, constraint, np.arange(constraint.max_nodes) + 1, **options)


@pytest.mark.parametrize("seed", range(40))
def test_equals_brute_force_on_random_graphs(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(int(rng.integers(1, 13)), rng.uniform(0.1, 0.5), seed=seed)
    limits = {"max_nodes": int(rng.integers(1, 8))}
    if seed % 2:
        limits["max_degree"] = int(rng.integers(0, 20))
    if seed % 3 == 0:
        monkeypatch.setattr(connected_search, "_MOST_RING_EDGES", 0)
    # Eighths add up exactly, and tie often.
    weights = np.round(8 * rng.normal(size=(70, len(graph))) * rng.random((70, 1)) ** 3) / 8
    weights[:20] -= 2
    value, members, flags = search(Graph.from_networkx(graph), Connected(**limits))(weights.T)
    assert not flags["unproved"].any()
    limits["connected"] = True
    expected = brute_force(graph, weights, limits)
    check(graph, weights, limits, np.float64(value.T), members.transpose(2, 0, 1), expected)


@pytest.mark.parametrize(
    ("name", "nodes", "limits"),
    [
        ("sensor", 100, {"max_nodes": 5}),
        ("grid", 64, {"max_nodes": 7}),
        ("scale_free", 200, {"max_nodes": 5, "max_degree": 25}),
    ],
)
def test_equals_the_list_on_larger_graphs(name, nodes, limits):
    rng = np.random.default_rng(0)
    graph, constraint = generate(name, nodes, rng), Connected(**limits)
    shape = nodes, 20
    laws = rng.normal(size=shape), rng.chisquare(1, shape), -rng.random(shape)
    weights = np.float32(np.hstack([*laws, rng.integers(4, size=shape)]))
    sets = constraint.candidates(graph)
    value, _, flags = search(graph, constraint)(weights)
    assert not flags["unproved"].any()
    for size, found in enumerate(value, 1):
        of_size = sets[(sets >= 0).sum(axis=1) == size, :size]
        np.testing.assert_allclose(found, weights[of_size].sum(axis=1).max(axis=0), rtol=1e-6)


def test_a_search_out_of_steps_is_unproved_but_its_sets_are_connected():
    rng = np.random.default_rng(0)
    graph, constraint = generate("sensor", 200, rng), Connected(max_nodes=9)
    weights = rng.chisquare(4, (200, 20))
    best = search(graph, constraint)(weights).value
    value, members, flags = search(graph, constraint, max_steps=3000)(weights)
    assert flags["unproved"].sum() > 10 and np.isfinite(value).all() and (value <= best).all()
    assert (value == best)[:, ~flags["unproved"]].all()
    assert constraint.allows(graph, members.swapaxes(1, 2).reshape(-1, 9)).all()


def test_best_sets_solves_a_star_whose_sets_are_too_many_to_list():
    weights = np.random.default_rng(0).normal(size=(5, 3001))
    found = mcbench.best_sets(nx.star_graph(3000), weights, connected=True)
    leaves = -np.sort(-weights[:, 1:], axis=1)[:, :4]
    assert found.proved.all()
    np.testing.assert_allclose(found.value[:, 1:], weights[:, :1] + leaves.cumsum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [{"attack": "constant"}, {"attack": "moving", "link_failure": 0.1}], ids=str
)
def test_a_run_gives_the_same_results_by_the_search_as_by_the_list(case, monkeypatch):
    settings = {"constraint": "connected", "nodes": 30, "max_nodes": 4, "snr": 1, "trials": 2000}
    by_list = mcbench.run(**settings, **case)
    monkeypatch.setattr(cascade, "_MOST_LISTED", -(10**6))
    by_search = mcbench.run(**settings, **case)
    measures = ["pd", "threshold", "error"]
    assert by_search[measures].equals(by_list[measures])
