"""Each part of the exact solver, by itself."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints.clustered import Clustered
from mcbench.constraints.connected import Connected
from mcbench.constraints.diagram import diagram_of
from mcbench.constraints.family import Family
from mcbench.constraints.milp import Milp
from mcbench.constraints.spread import Spread
from mcbench.engine.devices import Hardware
from mcbench.graphs.generators import generate
from mcbench.graphs.graph import Graph
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.exact.cascade import exact, on_host
from mcbench.solvers.exact.combinations import Combinations
from mcbench.solvers.exact.last_resort import by_milp, with_last_resort
from mcbench.solvers.exact.listed import Listed
from mcbench.solvers.exact.longest_paths import LongestPaths
from mcbench.solvers.exact.search import BranchAndBound
from mcbench.solvers.per_frame import per_frame
from mcbench.solvers.sets import HostSolver
from mcbench.solvers.solving import solve
from tests.helpers.brute_force import LIMITS, awkward_weights, brute_force, check, small_graph


@pytest.mark.parametrize(
    "limits",
    [LIMITS[0], *(pytest.param(limits, marks=pytest.mark.slow) for limits in LIMITS[2:5])],
    ids=str,
)
def test_every_pass_is_right_where_it_claims_a_proof(limits, monkeypatch):
    monkeypatch.setattr(Family, "listed", None)
    graph = nx.barabasi_albert_graph(20, 1, seed=3)
    graph.add_edges_from([(3, 7), (5, 11), (12, 19), (2, 15)])
    weights = awkward_weights(np.random.default_rng(1), len(graph))[::2]
    expected = brute_force(graph, weights, limits)
    monkeypatch.setattr(Family, "surplus_edges", 0)
    *passes, host = exact(Family(Graph.from_networkx(graph), implied_constraint(**limits)))
    for cascade in [*([one, host] for one in passes), [host]]:
        value, members, _ = solve(cascade, weights, limits["max_nodes"], Hardware.choose())
        check(graph, weights, limits, value, members, expected)


def check_on_host(solver, graph, weights, limits, expected):
    value, members, flags = solver(np.float32(weights.T))
    assert not flags["unproved"].any()
    check(graph, weights, limits, np.float64(value.T), members.transpose(2, 0, 1), expected)


@pytest.mark.parametrize("seed", range(40))
def test_the_searches_on_the_host_equal_brute_force_under_random_limits(seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(int(rng.integers(1, 15)), rng.uniform(0.1, 0.6), seed=seed)
    own = {"max_inner_edges": seed // 4 % 4}, {"max_cut": 2 + seed // 4}, {"connected": True}, {}
    limits = {"max_nodes": int(rng.integers(1, 7)), **own[seed % 4]}
    if rng.random() < 0.5:
        limits["max_degree"] = int(rng.integers(0, 20))
    # Eighths add up exactly, and tie often.
    weights = np.round(8 * rng.normal(size=(37, len(graph))) * rng.random((37, 1)) ** 3) / 8
    expected = brute_force(graph, weights, limits)
    family = Family(Graph.from_networkx(graph), implied_constraint(**limits))
    solvers = [BranchAndBound(family, family.items, np.arange(limits["max_nodes"]) + 1)]
    solvers += [LongestPaths(family.diagram)] if family.diagram else []
    for solver in solvers:
        check_on_host(solver, graph, weights, limits, expected)


@pytest.mark.parametrize(
    ("name", "nodes", "limits"),
    [
        ("sensor", 50, {"max_nodes": 15}),
        ("sensor", 70, {"max_nodes": 9, "max_inner_edges": 3, "max_degree": 60}),
        ("scale_free", 40, {"max_nodes": 12, "max_inner_edges": 0, "max_degree": 70}),
    ],
)
def test_the_diagram_and_the_branch_and_bound_agree_on_tight_sets(name, nodes, limits):
    rng = np.random.default_rng(0)
    family = Family(generate(name, nodes, rng), Spread(**limits))
    weights = rng.chisquare(4, (nodes, 20))
    searched = BranchAndBound(family, family.items, family.sizes)(weights)
    listed = LongestPaths(diagram_of(family.graph, family.constraint, 10**6))(weights)
    assert not searched.flags["unproved"].any()
    np.testing.assert_allclose(searched.value, listed.value, rtol=1e-6)


def test_a_search_out_of_steps_is_unproved_and_the_milp_then_proves_it():
    rng = np.random.default_rng(0)
    family = Family(generate("sensor", 30, rng), Spread(max_nodes=6))
    weights = rng.chisquare(4, (30, 3))
    best = LongestPaths(family.diagram)(weights).value
    short = BranchAndBound(family, family.items, family.sizes, max_steps=200)
    value, members, flags = short(weights)
    assert flags["unproved"].all() and (value <= best + 1e-4).all()
    assert family.constraint.allows(family.graph, members.swapaxes(1, 2).reshape(-1, 6)).all()
    value, _, flags = with_last_resort([HostSolver(short)], family)[0].solve(weights)
    assert not flags["unproved"].any()
    np.testing.assert_allclose(value, best, rtol=1e-6)


def test_each_frame_is_solved_on_its_own_graph_whatever_their_shapes():
    graphs, limits = [small_graph(seed) for seed in (0, 2, 3)], {"max_nodes": 3, "max_cut": 25}
    families = [Family(Graph.from_networkx(graph), Clustered(**limits)) for graph in graphs]
    lists = [families[0].listed, families[1].listed[:40], families[2].listed]
    first, last = Listed.of_each(lists[::2])
    solvers = [first, *Listed.of_each(lists[1:2]), last]
    weights = np.float32(np.random.default_rng(0).normal(size=(13, 3 * 4)))
    parts = np.split(weights, 3, axis=1)
    found = jax.jit(lambda solver: solver(weights).value)(per_frame(solvers))
    for value, sets, part in zip(np.split(found, 3, axis=1), lists, parts, strict=True):
        totals = np.where(sets[..., None] >= 0, part[sets], 0).sum(axis=1)
        np.testing.assert_allclose(value.max(axis=0), totals.max(axis=0), rtol=1e-5)
    found = per_frame([on_host(family) for family in families]).solve(weights).value
    expected = [
        brute_force(*one, limits) for one in zip(graphs, map(np.transpose, parts), strict=True)
    ]
    np.testing.assert_allclose(found.T, np.vstack(expected), rtol=1e-5)


@pytest.mark.parametrize("slack", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("limits", [{"max_nodes": 5, "max_cut": 5}, LIMITS[4]], ids=str)
def test_combinations_bound_what_they_leave_out(limits, slack):
    graph = nx.barabasi_albert_graph(22, 1, seed=1)
    graph.add_edges_from([(3, 7), (5, 11), (12, 19), (2, 15), (8, 21)])
    rng = np.random.default_rng(slack)
    weights = np.concatenate([rng.normal(size=(500, 22)), rng.exponential(size=(1500, 22)) ** 2])
    expected = brute_force(graph, weights, limits).T
    family = Family(Graph.from_networkx(graph), implied_constraint(**limits))

    @jax.jit
    def found(solver):
        sets = solver(jnp.float32(weights.T))
        return sets.value, sets.ceiling, sets.settled

    solver = Combinations.of(family, slack)
    value, ceiling, settled = map(np.array, found(solver))
    assert (value <= expected + 1e-4).all() and (expected <= ceiling + 1e-4).all()
    np.testing.assert_allclose(value[:, settled], expected[:, settled], atol=1e-4)
    assert settled.mean() > 0.2


def test_masked_nodes_do_not_blunt_the_milp():
    graph, limits = small_graph(1), LIMITS[0]
    weights = np.random.default_rng(0).normal(size=(5, 13))
    weights[:, 3] = -1e12
    found = by_milp(
        Milp(Graph.from_networkx(graph), implied_constraint(**limits)), np.arange(1, 6), weights.T
    )
    np.testing.assert_allclose(found.value.T, brute_force(graph, weights, limits), rtol=1e-5)


def test_a_milp_out_of_time_is_not_called_proved():
    graph = generate("sensor", 300, np.random.default_rng(0))
    weights = np.random.default_rng(1).normal(size=(300, 1))
    milp = Milp(graph, Spread(max_nodes=60, max_inner_edges=3), time_limit=1e-6)
    assert by_milp(milp, np.array([60]), weights).flags["unproved"].all()


def test_a_long_list_of_sets_gives_the_best_of_each_size():
    graph, rng = generate("sensor", 60, np.random.default_rng(0)), np.random.default_rng(1)
    family, weights = Family(graph, Connected(max_nodes=4)), rng.normal(size=(20, 60))
    found = mcbench.best_sets(graph, weights, max_nodes=4, connected=True)
    sets = family.items.members[family.items.size == 4]
    assert len(sets) > 1024
    np.testing.assert_allclose(found.value[:, 3], weights[:, sets].sum(axis=2).max(axis=1))
