"""The knapsack bounds every size, and gives members only for a set that is best."""

import jax
import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints.family import Family
from mcbench.detectors import graph_aware
from mcbench.detectors.registry import DETECTORS
from mcbench.graphs.graph import Graph
from mcbench.ops.top import Top
from mcbench.simulation.narrowed import narrowed
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.exact.knapsack import Knapsack
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers.brute_force import brute_force, feasible
from tests.helpers.draws import trials


@pytest.mark.parametrize(
    "limits",
    [
        {"max_nodes": 5, "max_inner_edges": 1, "max_degree": 7},
        pytest.param({"max_nodes": 5, "max_degree": 4}, marks=pytest.mark.slow),  # no set of 5
        pytest.param({"max_nodes": 3, "max_inner_edges": 0}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_bounds_hold_and_a_set_with_members_is_the_best(limits):
    graph, rng, depth = nx.barabasi_albert_graph(18, 1, seed=3), np.random.default_rng(0), 12
    graph.add_edges_from([(3, 7), (5, 11), (2, 15)])
    shape = 100, len(graph)
    kinds = rng.chisquare(4, shape), rng.normal(size=shape), -rng.exponential(size=shape)
    weights = np.float32(np.concatenate([*kinds, rng.integers(-2, 3, shape)]))
    expected = brute_force(graph, np.float64(weights), limits)
    ranked = np.argsort(-weights, axis=1)
    rest = np.take_along_axis(weights, ranked, 1)[:, depth]
    given = rng.permuted(ranked[:, [*range(depth), -1]], axis=1)  # unsorted, with a light node
    top = Top(np.take_along_axis(weights, given, 1).T, np.int32(given.T), rest)

    knapsack = Knapsack.of(Family(Graph.from_networkx(graph), implied_constraint(**limits)))
    found = jax.jit(lambda knapsack, top: knapsack.bounds(top).written_out())(knapsack, top)
    value, members = np.array(found.value).T, np.array(found.members).transpose(2, 0, 1)
    exists = np.isfinite(expected)
    assert np.array_equal(np.isfinite(value), exists) and (value >= expected - 1e-5).all()
    reached = (members[..., 0] >= 0) & exists
    for draw, row in np.argwhere(reached):
        nodes = [node for node in members[draw, row] if node >= 0]
        assert len(nodes) == row + 1 and feasible(graph, nodes, **limits)
        assert weights[draw, nodes].sum() == pytest.approx(expected[draw, row], abs=1e-5)
    np.testing.assert_allclose(value[reached], expected[reached], atol=1e-5)
    assert 0.5 < reached[exists].mean() < 1


@pytest.mark.slow
@pytest.mark.parametrize(("attack", "size_rule"), [("constant", "power"), ("moving", "power")])
def test_a_trial_that_the_bounds_settle_has_the_verdict_of_the_whole_search(attack, size_rule):
    case = {"nodes": 400, "max_nodes": 4, "max_degree": 25, "frames": 2, "instances": 5}
    scenario, exact = Scenario(Settings(attack=attack, trials=10**6, **case)), DETECTORS["exact"]
    by_bounds, among, on_all = exact.stages(scenario.context(exact, {"size_rule": size_rule}))
    source = narrowed(scenario.attacked(0.02), among.reads)
    seen = jax.jit(lambda source: on_all.host.observe(source(trials(2000))))(source)
    solved = on_all.host.solve(np.asarray(seen))
    whole = jax.jit(lambda source: on_all.decide(source(trials(2000)), solved))(source)
    quick = jax.jit(lambda source: by_bounds.decide(source(trials(2000))))(source)
    settled = np.asarray(quick.settled)
    assert 0.8 < settled.mean() < 1
    np.testing.assert_allclose(quick.statistic[settled], whole.statistic[settled], rtol=1e-5)
    np.testing.assert_array_equal(*(np.sort(v.members, 0)[..., settled] for v in (quick, whole)))


@pytest.mark.slow
def test_a_run_counts_and_finds_its_tail_alike_with_and_without_the_knapsack(monkeypatch):
    case = {"nodes": 300, "max_nodes": 3, "max_degree": 19, "attack": "varying", "snr": 2}
    case |= {"detectors": "exact", "trials": 3000, "pfa": [0.1, 1e-5]}
    without = mcbench.run(**case)
    monkeypatch.setattr(graph_aware, "_WORK_OF_A_COMPILE", 0)
    columns = ["threshold", "pd", "auc", "error"]
    np.testing.assert_array_equal(mcbench.run(**case)[columns], without[columns])
