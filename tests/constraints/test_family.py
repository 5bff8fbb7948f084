"""A family's items, sizes, counts and random sets."""

import math
import re

import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints import family as family_module
from mcbench.constraints import milp as milp_module
from mcbench.constraints.clustered import Clustered
from mcbench.constraints.connected import Connected
from mcbench.constraints.family import Family
from mcbench.constraints.spread import Spread
from mcbench.graphs.generators import generate
from mcbench.graphs.graph import Graph
from mcbench.solvers.best_sets import implied_constraint
from tests.helpers.brute_force import (
    LIMITS,
    all_sets,
    feasible,
    small_graph,
)


def test_sets_too_rare_to_find_are_refused_with_a_size_that_works(monkeypatch):
    graph, rng = generate("sensor", 300, np.random.default_rng(0)), np.random.default_rng(0)
    monkeypatch.setattr(family_module, "Effort", lambda: milp_module.Effort(seconds=0))
    with pytest.raises(mcbench.InputError, match="too rare") as refusal:
        Family(graph, Spread(max_nodes=70)).draw(1, rng)
    monkeypatch.undo()
    size = int(re.search(r"Set max_nodes=(\d+)", str(refusal.value))[1])
    assert size > 10 and Family(graph, Spread(max_nodes=size)).draw(1, rng).shape == (1, size)


@pytest.mark.parametrize("seed", range(6))
def test_items_are_the_connected_feasible_sets(seed):
    graph, limits = small_graph(seed), {"max_nodes": 5, "max_cut": 2 + 2 * seed}
    items = Family(Graph.from_networkx(graph), Clustered(**limits)).items
    found = sorted(tuple(sorted(row[row >= 0])) for row in items.members)
    sets = (s for size in range(1, 6) for s in all_sets(graph, size, limits))
    assert found == sorted(s for s in sets if nx.is_connected(graph.subgraph(s)))


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("limits", [*LIMITS[:5], *LIMITS[7:]], ids=str)
def test_family_knows_its_sizes_and_counts(limits, listed, monkeypatch):
    monkeypatch.setattr(family_module, "SMALL_FAMILY", 10**6 if listed else 0)
    graph = small_graph(1)
    family = Family(Graph.from_networkx(graph), implied_constraint(**limits))
    counts = np.array([len(all_sets(graph, k + 1, limits)) for k in range(limits["max_nodes"])])
    assert list(family.sizes) == list(np.flatnonzero(counts) + 1)
    common = counts >= 30
    np.testing.assert_allclose(np.exp(family.log_counts)[common], counts[common], rtol=0.5)


@pytest.mark.parametrize("limits", [{"max_inner_edges": 0}, {"max_cut": 3}], ids=str)
def test_attacked_sets_are_drawn_uniformly(limits, monkeypatch):
    from scipy.stats import chisquare

    monkeypatch.setattr(Family, "listed", None)
    monkeypatch.setattr("mcbench.constraints.unions.PROPOSALS", 100)
    graph, limits = nx.path_graph(7), {"max_nodes": 3, **limits}
    drawn = Family(Graph.from_networkx(graph), implied_constraint(**limits)).draw(
        600, np.random.default_rng(0)
    )
    sets, counts = np.unique(drawn, axis=0, return_counts=True)
    assert list(map(tuple, sets)) == all_sets(graph, 3, limits)
    assert chisquare(counts).pvalue > 1e-3


def test_rare_sets_are_drawn_uniformly_from_the_diagram():
    from scipy.stats import chisquare

    graph, limits = nx.path_graph(17), {"max_nodes": 8, "max_inner_edges": 0}
    family = Family(Graph.from_networkx(graph), Spread(**limits))
    drawn = family.draw_many(8, 5000, np.random.default_rng(0))
    sets, counts = np.unique(drawn, axis=0, return_counts=True)
    assert len(drawn) == 5000 and list(map(tuple, sets)) == all_sets(graph, 8, limits)
    assert chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_connectedness_is_that_of_networkx(seed):
    graph, rng = small_graph(seed), np.random.default_rng(seed)
    sets = rng.permuted(np.tile([*range(13), -1, -1, -1], (300, 1)), axis=1)[:, :4]
    expected = [feasible(graph, [n for n in s if n >= 0], 4, connected=True) for s in sets]
    assert Connected(max_nodes=4).allows(Graph.from_networkx(graph), sets).tolist() == expected


def test_connected_sets_that_are_too_many_to_list_are_counted_and_drawn():
    graph = nx.star_graph(300)
    family = Family(Graph.from_networkx(graph), Connected())
    assert family.listed is None
    counts = [301, *(math.comb(300, leaves) for leaves in range(1, 5))]
    np.testing.assert_allclose(np.exp(family.log_counts), counts, rtol=0.15)
    drawn = family.draw(3, np.random.default_rng(0))
    assert all(feasible(graph, list(nodes), 5, connected=True) for nodes in drawn)
    assert drawn.shape == (3, 5)


@pytest.mark.parametrize("max_degree", [None, 35])
def test_a_survey_of_connected_sets_agrees_with_their_list(max_degree, monkeypatch):
    monkeypatch.setattr("mcbench.constraints.connected._SAMPLE", 3000)
    graph = generate("scale_free", 80, np.random.default_rng(0))
    constraint = Connected(max_nodes=5, max_degree=max_degree)
    listed, survey = constraint.candidates(graph), constraint.survey(graph)
    counts = np.bincount((listed >= 0).sum(axis=1))[1:]
    assert counts[-1] > 3000
    np.testing.assert_allclose(survey.counts, counts, rtol=0.1)
    shares = [
        np.bincount(sets[sets[:, -1] >= 0].ravel(), minlength=80) / (sets[:, -1] >= 0).sum()
        for sets in (listed, survey.sample)
    ]
    np.testing.assert_allclose(*shares, atol=0.05)
