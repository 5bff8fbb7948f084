"""`best_sets` with masked nodes, and with weights of very different magnitudes."""

from functools import partial

import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints.family import Family
from mcbench.constraints.spread import Spread
from mcbench.graphs.graph import Graph
from mcbench.solvers.exact.search import BranchAndBound
from mcbench.solvers.sets import HostSolver
from mcbench.solvers.wide_weights import solve_in_float64, too_wide_for_float32
from tests.helpers.brute_force import all_sets, brute_force, feasible

GRAPH = nx.gnp_random_graph(14, 0.2, seed=4)
LIMITS = [
    {"max_nodes": 4, "max_inner_edges": 1},
    {"max_nodes": 4, "max_inner_edges": 0, "max_degree": 9},
    {"max_nodes": 4, "max_cut": 6},
    {"max_nodes": 4, "connected": True},
    {"max_nodes": 4},
]


def masked_weights(rng, draws, mask):
    """From no node masked to all of them."""
    share = np.linspace(0, 1, draws)[:, None]
    return np.where(rng.random((draws, 14)) < share, mask, rng.normal(size=(draws, 14)))


def wide_weights(rng):
    normal = partial(rng.normal, size=(20, 14))
    masks = -np.inf, -1e35, -1e300, -1e12, -1e35 * rng.random((20, 14))
    return np.concatenate(
        [
            *(masked_weights(rng, 20, mask) for mask in masks),
            1e-30 * masked_weights(rng, 20, -1e60),
            normal() + 1e10 * (normal() > 1),  # a bonus that forces some nodes in
            normal() + 1e10 * rng.integers(3, size=(20, 14)),
            normal() * 10.0 ** rng.integers(-100, 100, (20, 14)),
        ]
    )


def assert_best(weights, limits, value, members):
    """A draw that float32 can hold is right to its rounding, and any other to that of float64."""
    expected = brute_force(GRAPH, weights, limits)
    wide = too_wide_for_float32(weights)
    np.testing.assert_allclose(value[wide], expected[wide], rtol=1e-13)
    np.testing.assert_allclose(value[~wide], expected[~wide], rtol=1e-6)
    assert_consistent(weights, limits, value, members)


def assert_consistent(weights, limits, value, members):
    for (draw, row), total in np.ndenumerate(value):
        nodes = [node for node in members[draw, row] if node >= 0]
        assert len(nodes) == (row + 1) * np.isfinite(total) and feasible(GRAPH, nodes, **limits)
        assert not nodes or weights[draw, nodes].sum() == pytest.approx(total, rel=1e-12, abs=0)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_exact_equals_brute_force(limits):
    weights = wide_weights(np.random.default_rng(0))
    found = mcbench.best_sets(GRAPH, weights, **limits)
    assert found.proved.all()
    assert_best(weights, limits, found.value, found.members)


@pytest.mark.parametrize("limits", LIMITS[:2], ids=str)
def test_so_does_the_branch_and_bound_that_large_graphs_get(limits):
    weights = wide_weights(np.random.default_rng(1))
    family = Family(Graph.from_networkx(GRAPH), Spread(**limits))
    search = BranchAndBound(family, family.items, family.sizes, dtype=np.float64)
    value, members, flags = solve_in_float64(HostSolver(search), family, weights)
    assert not flags["unproved"].any()
    assert_best(weights, limits, value, members)


def test_the_companions_of_a_huge_weight_are_the_best_ones():
    weights, limits = np.random.default_rng(2).normal(size=(200, 14)), LIMITS[0]
    sets = np.array([nodes for nodes in all_sets(GRAPH, 4, limits) if 3 in nodes])
    expected = sets[weights[:, sets].sum(axis=2).argmax(axis=1)]
    weights[:, 3] = 1e9
    assert (mcbench.best_sets(GRAPH, weights, **limits).members[:, 3] == expected).all()


def test_the_milp_honours_masks_and_proves_nothing_that_it_cannot_resolve():
    rng, limits = np.random.default_rng(3), {"max_nodes": 5, "max_inner_edges": 0}
    weights = rng.normal(size=(8, 14))
    weights[:4, :3], weights[4:, :8] = -np.inf, -1e35
    family = Family(Graph.from_networkx(GRAPH), Spread(**limits))
    short = BranchAndBound(family, family.items, family.sizes, max_steps=10, dtype=np.float64)
    value, _, flags = solve_in_float64(HostSolver(short), family, weights)
    assert flags["unproved"].tolist() == [False] * 4 + [True] * 4
    np.testing.assert_allclose(value[:4], brute_force(GRAPH, weights[:4], limits))


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["relaxed", pytest.param("reference", marks=pytest.mark.slow)])
def test_relaxations_avoid_masked_nodes_and_stay_near_the_best(solver):
    rng, limits = np.random.default_rng(4), LIMITS[0]
    weights = rng.chisquare(4, (16, 14))
    weights[:8, :4], weights[8:15, :4], weights[15, 2:] = -np.inf, -1e35, -np.inf
    found = mcbench.best_sets(GRAPH, weights, solver=solver, **limits)
    assert_consistent(weights, limits, found.value, found.members)
    best = brute_force(GRAPH, weights, limits).max(axis=1)
    assert found.value.max(axis=1).mean() >= 0.97 * best.mean()


def test_the_lowest_float_masks_without_overflow():
    lowest = np.finfo(float).min
    found = mcbench.best_sets(nx.path_graph(4), [[1, lowest, 2, lowest]], 3, max_inner_edges=1)
    assert found.value.tolist() == [[2, 3, lowest]]


def test_ordinary_weights_and_exact_ties_keep_to_the_quick_solvers():
    rng = np.random.default_rng(5)
    assert too_wide_for_float32(rng.normal(size=(5000, 50))).mean() < 0.002
    assert not too_wide_for_float32(rng.integers(-5, 5, (100, 50))).any()
