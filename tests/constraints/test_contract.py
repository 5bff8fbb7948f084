"""Every registered constraint, and some written from the docs alone, keep the contract."""

import inspect
import itertools
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest

import mcbench
from mcbench.constraints.connected import Connected
from mcbench.constraints.constraint import Constraint, EdgeLimit
from mcbench.constraints.family import Family
from mcbench.constraints.items import edge_counts
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.constraints.spread import Spread
from mcbench.graphs.graph import Graph
from mcbench.settings import setting
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.exact.cascade import on_host


@dataclass(frozen=True, kw_only=True)
class Apart(Constraint):
    """No two members are near. Subsets stay feasible, but no count of edges tells that."""

    name = "apart"

    min_distance: int = setting(3, "the fewest steps between two members")

    def allows_edges(self, graph, members):
        near = nx.floyd_warshall_numpy(graph.to_networkx()) < self.min_distance
        near = np.pad(near & ~np.eye(graph.nodes, dtype=bool), (0, 1))
        return ~near[members[:, :, None], members[:, None]].any(axis=(1, 2))


class Link(Constraint):
    """The two ends of one edge. Its candidates are as untidy as the contract allows."""

    name = "link"

    def allows_edges(self, graph, members):
        return ((members >= 0).sum(axis=1) == 2) & (edge_counts(graph, members)[1] == 1)

    def candidates(self, graph):
        pairs = np.vstack([graph.edges, graph.edges[:, ::-1], [[0, 0], [1, 2], [3, -1], [-1, -1]]])
        return np.pad(pairs, [(0, 0), (4, 0)], constant_values=-1)


class Tree(Connected):
    """A connected set without a cycle."""

    name = "tree"

    def allows_edges(self, graph, members):
        no_cycle = edge_counts(graph, members)[1] < (members >= 0).sum(axis=1)
        return no_cycle & super().allows_edges(graph, members)


def counting(name, *limit):
    members = {"name": name, "__doc__": "A count.", "edge_limit": lambda self: EdgeLimit(*limit)}
    return type(name.title(), (Constraint,), members)


COUNTS = [
    counting("dense", 0, -1, -2),
    counting("touching", 1, -1, 7),
    counting("light", 1, 0, 7),
    counting("scaled_inner", 0, 2, 3),
    counting("scaled_cut", 2, -4, 9),
]
KINDS = [*CONSTRAINTS.classes.values(), Apart, Link, Tree, *COUNTS]
GRAPH = Graph.from_networkx(nx.gnp_random_graph(11, 0.25, seed=1))
LARGEST = 4
EVERY_SET = np.array(
    [
        nodes + (-1,) * (LARGEST - size)
        for size in range(1, LARGEST + 1)
        for nodes in itertools.combinations(range(GRAPH.nodes), size)
    ]
)


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def kind(request, monkeypatch):
    monkeypatch.setitem(CONSTRAINTS.classes, request.param.name, request.param)
    return request.param


@pytest.fixture(params=[None, 9], ids=["any degree", "max_degree"])
def constraint(kind, request):
    return kind(max_nodes=LARGEST, max_degree=request.param)


def feasible_sets(constraint):
    sets = EVERY_SET[constraint.allows(GRAPH, EVERY_SET)]
    assert len(sets)
    return sets


def assert_best(constraint, weights, value, members):
    sets = feasible_sets(constraint)
    totals = np.where(sets >= 0, weights[:, sets], 0).sum(axis=2)
    sizes = (sets >= 0).sum(axis=1)
    best = [totals[:, sizes == k + 1].max(axis=1, initial=-np.inf) for k in range(LARGEST)]
    np.testing.assert_allclose(value, np.transpose(best), atol=1e-5)
    assert constraint.allows(GRAPH, members[np.isfinite(value)]).all()


def test_the_rule_ignores_order_padding_and_company(constraint):
    rng, allowed = np.random.default_rng(0), constraint.allows(GRAPH, EVERY_SET)
    shuffled = rng.permuted(np.pad(EVERY_SET, [(0, 0), (0, 2)], constant_values=-1), axis=1)
    assert (constraint.allows(GRAPH, shuffled) == allowed).all()
    assert (constraint.allows(GRAPH, EVERY_SET[::-7]) == allowed[::-7]).all()


def test_the_family_holds_the_feasible_sets_and_no_others(constraint):
    family, sets = Family(GRAPH, constraint), feasible_sets(constraint)
    sizes = (sets >= 0).sum(axis=1)
    assert family.sizes.tolist() == np.unique(sizes).tolist()
    for size in range(1, LARGEST + 1):
        assert family.all_of_size(size, 10**6).tolist() == sets[sizes == size, :size].tolist()
    drawn = family.draw(5, np.random.default_rng(0))
    assert drawn.shape == (5, sizes.max()) and constraint.allows(GRAPH, drawn).all()


def test_the_search_on_the_host_proves_the_best_feasible_sets(constraint):
    weights = np.random.default_rng(0).normal(size=(200, GRAPH.nodes))
    value, members, flags = on_host(Family(GRAPH, constraint)).solve(weights.T)
    assert not flags["unproved"].any()
    assert_best(constraint, weights, value.T, members.transpose(2, 0, 1))


def test_best_sets_reaches_it_and_proves_the_best_feasible_sets(kind):
    weights = np.random.default_rng(1).normal(size=(200, GRAPH.nodes))
    weights[:50, 2] = -np.inf
    found = mcbench.best_sets(GRAPH, weights, LARGEST, constraint=kind.name)
    assert found.proved.all()
    assert_best(kind(max_nodes=LARGEST), weights, found.value, found.members)


@pytest.mark.slow
def test_relaxed_gives_feasible_sets_or_refuses(kind):
    constraint, weights = kind(max_nodes=LARGEST), np.random.default_rng(2).random((8, GRAPH.nodes))
    if constraint.limited_by_inner_edges or constraint.most_cut_edges is not None:
        found = mcbench.best_sets(GRAPH, weights, LARGEST, constraint=kind.name, solver="relaxed")
        sets = found.members[np.isfinite(found.value)]
        assert len(sets) >= len(weights) and constraint.allows(GRAPH, sets).all()
    else:
        with pytest.raises(mcbench.InputError, match=f"cannot serve constraint={kind.name}"):
            mcbench.best_sets(GRAPH, weights, LARGEST, constraint=kind.name, solver="relaxed")


@pytest.mark.parametrize("kind", COUNTS, ids=lambda kind: kind.name)
def test_the_milp_keeps_to_any_count_of_edges(kind):
    constraint, weights = kind(max_nodes=LARGEST), np.random.default_rng(3).random(GRAPH.nodes)
    nodes, proved = Family(GRAPH, constraint).milp.solve(weights, 3)
    sets = Family(GRAPH, constraint).all_of_size(3, 10**6)
    assert proved and nodes.tolist() == sets[weights[sets].sum(axis=1).argmax()].tolist()


def test_the_limits_of_best_sets_come_from_the_registry(monkeypatch):
    assert set(CONSTRAINTS.owners) <= set(inspect.signature(mcbench.best_sets).parameters)
    monkeypatch.setitem(CONSTRAINTS.classes, "apart", Apart)
    assert implied_constraint(min_distance=2, max_degree=7) == Apart(min_distance=2, max_degree=7)


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Constraint, {}, "either"),
        (Spread, {"allows_edges": Link.allows_edges}, "not in both"),
        (Link, {"limited_by_inner_edges": True}, "cannot override `limited_by_inner_edges`"),
        (Spread, {"allows": Link.allows_edges}, "cannot override `allows`"),
        (Spread, {"most_inner_edges": 3}, "cannot override `most_inner_edges`"),
    ],
)
def test_a_class_that_could_contradict_its_rule_is_refused(base, members, message):
    with pytest.raises(TypeError, match=message):
        type("Mine", (base,), members)


def test_too_many_sets_to_check_are_refused_with_the_remedy():
    with pytest.raises(mcbench.InputError, match="give the constraint `candidates`"):
        Family(Graph.from_networkx(nx.path_graph(500)), Apart()).require_a_set()
