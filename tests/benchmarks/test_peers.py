"""The speed benchmark: its peers solve our problem, and its table keeps what was measured."""

import itertools
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import mcbench
from mcbench.constraints.milp import Milp
from mcbench.constraints.spread import Spread
from mcbench.graphs.generators import generate
from mcbench.solvers.exact.last_resort import by_milp
from tests.helpers.brute_force import brute_force
from tests.helpers.paths import ROOT


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


def test_the_numba_peer_equals_brute_force(benchmark):
    peer = benchmark("peer_numba").Peer(22, max_degree=34)
    weights = np.random.default_rng(0).chisquare(4, (50, 22))
    linked = peer.graph.adjacency.toarray()
    for size, found in enumerate(peer.best_values(weights).T, 1):
        sets = np.array(list(itertools.combinations(range(22), size)))
        sets = sets[linked[sets[:, :, None], sets[:, None]].sum(axis=(1, 2)) <= 2]
        sets = sets[peer.graph.degrees[sets].sum(axis=1) <= 34]
        best = weights[:, sets].sum(axis=2).max(axis=1, initial=-np.inf)
        np.testing.assert_allclose(found, best, rtol=1e-5)


@pytest.mark.slow
def test_the_peer_for_connected_sets_equals_brute_force(benchmark):
    peer = benchmark("peer_numba").ConnectedPeer(nodes=14, max_nodes=4)
    weights = np.random.default_rng(0).chisquare(4, (50, 14))
    expected = brute_force(peer.graph.to_networkx(), weights, {"max_nodes": 4, "connected": True})
    np.testing.assert_allclose(peer.best_values(weights), expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("nodes", "max_degree"), [(20, None), (50, 30), (50, 40)])
def test_exact_equals_highs_where_few_sets_are_feasible(nodes, max_degree):
    rng = np.random.default_rng(0)
    graph, weights = generate("sensor", nodes, rng), rng.normal(size=(8, nodes))
    found = mcbench.best_sets(graph, weights, max_inner_edges=1, max_degree=max_degree)
    milp = Milp(graph, Spread(max_degree=max_degree))
    expected = by_milp(milp, np.arange(1, 6), weights.T).value.T
    assert found.proved.all()
    np.testing.assert_allclose(found.value, expected, rtol=1e-5)


def test_a_part_replaces_its_own_rows_only(benchmark, tmp_path):
    table, captions = benchmark("peer_table"), {"rates": "", "times": ""}
    times = [table.Row("fit", "mcbench", 2.0, "s"), table.Row("fit", "peer", 6.0, "s")]
    table.merge(tmp_path, "times", times, captions)
    for ours in (1.0, 40.0):
        rates = [table.Row("a", "mcbench", ours, nodes=5), table.Row("a", "peer", 8.0, nodes=5)]
        table.merge(tmp_path, "rates", rates, captions)
    assert pd.read_csv(tmp_path / "speed.csv").value.tolist() == [40, 8, 2, 6]
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "| a | peer | 8 | trials/s | 5 |" in page
    assert "| fit | peer | 6 | s | 3 |" in page
    assert (tmp_path / "scaling.png").exists()
