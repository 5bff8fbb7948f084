"""`mcbench.best_sets` as its users call it."""

import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints.milp import Milp
from mcbench.graphs.generators import generate
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.exact.last_resort import by_milp
from tests.helpers.brute_force import LIMITS, awkward_weights, brute_force, check, small_graph


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.slow), 1, 2])
def test_equals_brute_force(limits, seed):
    graph = small_graph(seed)
    weights = awkward_weights(np.random.default_rng(seed), len(graph))
    found = mcbench.best_sets(graph, weights, **limits)
    assert found.proved.all()
    check(graph, weights, limits, found.value, found.members, brute_force(graph, weights, limits))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "nodes", "limits"),
    [
        ("scale_free", 4200, {"max_nodes": 8, "max_inner_edges": 0}),
        ("scale_free", 700, {"max_nodes": 5, "max_inner_edges": 1, "max_degree": 60}),
        ("scale_free", 900, {"max_nodes": 4, "max_cut": 7}),
    ],
)
def test_equals_a_milp_on_larger_graphs(name, nodes, limits):
    rng = np.random.default_rng(0)
    graph = generate(name, nodes, rng)
    weights = rng.normal(size=(3, nodes)) + np.log(graph.degrees)  # hubs conflict
    found = mcbench.best_sets(graph.to_networkx(), weights, **limits)
    sizes = np.arange(1, limits["max_nodes"] + 1)
    expected = by_milp(Milp(graph, implied_constraint(**limits)), sizes, weights.T)
    assert found.proved.all()
    np.testing.assert_allclose(found.value, expected.value.T, rtol=1e-5)


def test_masked_nodes_do_not_blunt_the_shortlist():
    graph, limits = nx.path_graph(60), {"max_nodes": 3, "max_inner_edges": 0}
    weights = np.full((50, 60), -1e9)
    weights[:, :5] = np.random.default_rng(0).random((50, 5))
    found = mcbench.best_sets(graph, weights, **limits)
    np.testing.assert_allclose(found.value, brute_force(nx.path_graph(5), weights, limits))


def test_positions_follow_the_graphs_own_order():
    graph = nx.Graph([("c", "a"), ("a", "b")])
    found = mcbench.best_sets(graph, [[2, 3, 2]], max_nodes=4, max_inner_edges=0)
    assert found.value.tolist() == [[3, 4, -np.inf, -np.inf]]
    assert found.members[0, 1].tolist() == [0, 2, -1, -1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": np.zeros((2, 5))}, r"\[draws, 4\]"),
        ({"weights": [[0, 1, np.nan, 0]]}, "finite"),
        ({"max_nodes": 0}, "max_nodes is 0"),
        ({"max_cut": 2, "max_inner_edges": 1}, "Both"),
        ({"max_cut": 2, "connected": True}, "needs constraint=clustered"),
        ({"connected": True, "solver": "relaxed"}, "cannot serve constraint=connected"),
        ({"connected": True, "solver": "reference"}, "cannot serve constraint=connected"),
        ({"solver": "exakt"}, "Did you mean 'exact'"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.best_sets(nx.path_graph(4), **({"weights": np.zeros((1, 4))} | arguments))


def test_many_draws_come_back_in_their_order():
    graph, limits = nx.path_graph(7), {"max_nodes": 3, "max_inner_edges": 0}
    weights = np.random.default_rng(0).normal(size=(30_000, 7))
    found = mcbench.best_sets(graph, weights, **limits)
    np.testing.assert_allclose(found.value, brute_force(graph, weights, limits), atol=1e-5)
