import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import mcbench
from mcbench.constraints.clustered import Clustered
from mcbench.constraints.family import Family
from mcbench.constraints.size import Size
from mcbench.constraints.spread import Spread
from mcbench.detectors.registry import DETECTORS
from mcbench.graphs.generators import generate
from mcbench.graphs.graph import Graph
from mcbench.graphs.products import product
from mcbench.solvers.exact.search import BranchAndBound
from mcbench.solvers.feasibility import Feasibility
from mcbench.solvers.relaxed import convex, pool, reference
from mcbench.solvers.relaxed.primal_dual import PrimalDual
from mcbench.solvers.relaxed.relaxation import Relaxation
from mcbench.solvers.relaxed.rounding import Bernoulli
from tests.helpers.brute_force import brute_force, feasible


def compiled(function, *arguments):
    return jax.jit(lambda function, *arguments: function(*arguments))(function, *arguments)


@pytest.mark.parametrize(
    ("name", "limits", "form"),
    [
        ("sensor", Spread(max_inner_edges=0), "quadratic"),
        pytest.param("community", Clustered(max_degree=22), "quadratic", marks=pytest.mark.slow),
        pytest.param("scale_free", Clustered(max_nodes=4), "lovasz", marks=pytest.mark.slow),
    ],
)
def test_batched_relaxation_meets_cvxpy(name, limits, form):
    rng = np.random.default_rng(0)
    relaxation = Relaxation(generate(name, 50, rng), limits, form)
    weights = np.concatenate([rng.normal(size=(10, 50)), rng.chisquare(4, (10, 50))])
    expected = [w @ convex.each_size(relaxation, True, w) for w in weights]
    x, converged = compiled(PrimalDual.of(relaxation), np.float32(weights.T))
    assert converged.all()
    np.testing.assert_allclose(np.einsum("dn,nkd->dk", weights, x), expected, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["quadratic", "lovasz"])
def test_answers_do_not_depend_on_the_other_draws(form):
    rng = np.random.default_rng(1)
    relaxation = Relaxation(generate("community", 50, rng), Clustered(max_degree=22), form)
    relax = partial(jax.jit(PrimalDual.__call__), PrimalDual.of(relaxation))
    weights, others = np.float32(rng.normal(size=(2, 50, 32)))
    others[:, -10:] = weights[:, :10]
    np.testing.assert_array_equal(relax(weights)[0][..., :10], relax(others)[0][..., -10:])


def test_lifted_problem_finds_a_plain_attack():
    graph = Graph.from_networkx(nx.cycle_graph(12))
    sums = np.where(np.isin(np.arange(12), [1, 5, 8]), -10.0, 0.1)
    x = convex.dinkelbach(
        Relaxation(graph, Spread(max_nodes=3, max_inner_edges=0)), np.array([0]), sums
    )
    assert set(np.flatnonzero(x > 0.2)) == {1, 5, 8}


@pytest.mark.parametrize("shape", [(30, 40), (700, 900)])
def test_products_match_scipy_with_hubs_and_empty_rows(shape):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array(shape, density=4 / shape[1], rng=rng).tolil()
    matrix[3], matrix[5] = rng.random(shape[1]), 0
    batch = np.float32(rng.normal(size=(shape[1], 2, 3)))
    found = jax.jit(lambda m, b: m @ b)(product(matrix), batch)
    np.testing.assert_allclose(found, np.tensordot(matrix.toarray(), batch, 1), atol=1e-4)


def test_rounding_draws_independent_bernoulli_nodes():
    x = np.float32([0.5, 0, 1, 0.1, 0.9, 0.3])
    rounding = Bernoulli(Feasibility.of(Graph.from_pairs(6, []), Size(max_nodes=4)), draws=40_000)
    members = np.asarray(compiled(rounding, x[:, None] + 1, x[:, None, None]).members)[..., 0]
    seen = np.bincount(np.where(members >= 0, 2 ** np.maximum(members, 0), 0).sum(0), minlength=64)
    inside = (np.arange(64)[:, None] >> np.arange(6)) & 1
    chance = np.where(inside, x, 1 - x).prod(axis=1)
    chance[0], chance[inside.sum(axis=1) > 4] = chance[inside.sum(axis=1) > 4].sum(), 0
    assert (np.abs(seen - 40_000 * chance) <= 4.5 * np.sqrt(40_000 * chance)).all()


def test_rounding_passes_over_only_the_problems_that_are_sets():
    rng = np.random.default_rng(0)
    weights, x = np.float32(rng.normal(size=(12, 25))), np.float32(rng.random((12, 3, 25)) / 3)
    x *= rng.random((3, 25)) < 0.6
    graph = Graph.from_networkx(nx.cycle_graph(12))
    rounding = Bernoulli(Feasibility.of(graph, Spread(max_nodes=3)), draws=4)
    some, every = (
        jax.jit(lambda *a, method=method: method(*a).best_of_each_size())(rounding, weights, x)
        for method in (Bernoulli.where_fractional, Bernoulli.__call__)
    )
    np.testing.assert_array_equal(some.members, every.members)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "limits"),
    [
        ("relaxed", {"max_cut": 5}),
        ("reference", {"max_inner_edges": 1, "max_degree": 12}),
        pytest.param("relaxed", {"max_inner_edges": 1, "max_degree": 12}, marks=pytest.mark.slow),
        pytest.param("reference", {"max_cut": 5}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_rounded_sets_are_feasible_and_nearly_best(solver, limits):
    graph, limits = nx.gnp_random_graph(14, 0.2, seed=4), {"max_nodes": 4, **limits}
    weights = np.random.default_rng(0).chisquare(4, (16, 14))
    found = mcbench.best_sets(graph, weights, solver=solver, **limits)
    best = brute_force(graph, weights, limits)
    assert not found.proved.any()
    assert (found.value <= best + 1e-9).all()
    # Bernoulli draws alone rarely hit a cluster: that is the published method's known weakness.
    share = 0.8 if solver == "reference" and "max_cut" in limits else 0.97
    assert found.value.max(axis=1).mean() >= share * best.max(axis=1).mean()
    for (draw, row), value in np.ndenumerate(found.value):
        nodes = [node for node in found.members[draw, row] if node >= 0]
        assert len(nodes) == (row + 1) * np.isfinite(value) and feasible(graph, nodes, **limits)


@pytest.mark.slow
def test_relaxed_reaches_a_large_cluster_behind_one_edge():
    graph = nx.disjoint_union(nx.random_regular_graph(4, 60, seed=0), nx.grid_2d_graph(3, 4))
    graph.add_edge(0, 60)
    weights = np.random.default_rng(0).chisquare(4, (2, 72))
    found = mcbench.best_sets(graph, weights, max_nodes=12, max_cut=1, solver="relaxed")
    assert found.members[:, -1].tolist() == [list(range(60, 72))] * 2


@pytest.mark.slow
def test_relaxed_is_as_good_as_the_best_union_among_many_regions():
    graph = generate("small_world", 2000, np.random.default_rng(0))
    family = Family(graph, Clustered(max_nodes=20, max_cut=12))
    weights = np.random.default_rng(0).chisquare(4, (6, 2000))
    unions = BranchAndBound(family, family.some_items, np.arange(1, 21))(weights.T)
    assert not unions.flags["unproved"].any()
    found = mcbench.best_sets(graph, weights, max_nodes=20, max_cut=12, solver="relaxed")
    assert (found.value >= unions.value.T - 1e-3).all()


@pytest.mark.slow
def test_pool_survives_failures_and_dead_workers(caplog):
    def solve(problem):
        if problem[0] == 2:
            raise ArithmeticError("no luck")
        if problem[0] == 4:
            os._exit(1)
        return problem + ("jax" in sys.modules)

    answers = pool.solve_each(solve, np.arange(6)[:, None], workers=2)
    assert [a if a is None else a[0] for a in answers] == [0, 1, None, 3, None, 5]
    assert "no luck" in caplog.text and "died" in caplog.text


def test_workers_do_not_import_jax():
    imports = "import sys; from mcbench.solvers.relaxed import convex, pool"
    code = f"{imports}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.slow
def test_failed_solves_are_counted_and_leave_the_rates_open(monkeypatch):
    def failing(solve, problems, workers):
        return [None if row[0] > 4 else solve(row.astype(float)) for row in problems]

    monkeypatch.setattr(reference, "solve_each", failing)
    run = partial(mcbench.run, attack="varying", max_nodes=2, nodes=20, trials=40, onr=100, pfa=0.5)
    run = partial(run, instances=1)  # some attacks hardly touch one of their nodes
    row = run(detectors="reference", workers=1).iloc[0]
    assert 10 < row.failed < 60
    exact = run(detectors="exact").iloc[0]
    assert np.isnan(row.pd) and row.pd_low < row.pd_high == exact.pd == 1
    assert np.isnan(row.error) and exact.error == 0 and row.named == 2


@pytest.mark.slow
def test_detectors_together_are_compared_on_the_same_noise():
    result = mcbench.run(
        attack="varying",
        detectors=["exact", "relaxed", "reference", "lasso"],
        trials=400,
        trials_for={"reference": 24},
        onr=0.2,
        pfa=0.5,
        workers=2,
    ).set_index("detector")
    assert result.trials.tolist() == [400, 400, 24, 400]
    assert result.optimal["exact"] == 1 and np.isnan(result.optimal["lasso"])
    assert result.optimal["relaxed"] > 0.97 and result.optimal["reference"] > 0.85
    np.testing.assert_allclose(result.speedup, result.rate / result.rate["reference"])


@pytest.mark.slow
def test_a_revised_detector_does_not_continue_its_older_results(tmp_path, monkeypatch):
    run = partial(mcbench.run, detectors=["energy", "lasso"], onr=0.2, pfa=0.5, out=tmp_path)
    run(trials=100)
    monkeypatch.setattr("mcbench.detectors.convex.revision", lambda context: 2)
    revised = replace(DETECTORS["energy"], revision="convex:revision")
    monkeypatch.setitem(DETECTORS, "energy", revised)
    assert run(trials=200).trials.tolist() == [200, 200]
    stored = mcbench.load(tmp_path).fillna({"detector_revision": 1})
    found = sorted(zip(stored.detector, stored.detector_revision, stored.trials, strict=True))
    assert found == [("energy", 1, 100), ("energy", 2, 200), ("lasso", 1, 200)]
