"""Feasible sets and the best of them, found by trying every set, and problems to try them on."""

import itertools

import networkx as nx
import numpy as np
import pytest

LIMITS = [
    {"max_nodes": 5, "max_inner_edges": 1},
    {"max_nodes": 7, "max_inner_edges": 0},
    {"max_nodes": 4, "max_inner_edges": 2, "max_degree": 9},
    {"max_nodes": 5, "max_cut": 5},
    {"max_nodes": 4, "max_cut": 3, "max_degree": 7},
    {"max_nodes": 3, "max_degree": 5},
    {"max_nodes": 3},
    {"max_nodes": 5, "connected": True},
    {"max_nodes": 4, "connected": True, "max_degree": 9},
]


def feasible(
    graph, nodes, max_nodes, max_inner_edges=None, max_cut=None, max_degree=None, connected=False
):
    if connected and nodes and not nx.is_connected(graph.subgraph(nodes)):
        return False
    degree = sum(graph.degree[node] for node in nodes)
    inner = sum(graph.has_edge(u, v) for u, v in itertools.combinations(nodes, 2))
    used = (inner, max_inner_edges), (degree - 2 * inner, max_cut), (degree, max_degree)
    return len(set(nodes)) == len(nodes) and all(cap is None or x <= cap for x, cap in used)


def all_sets(graph, size, limits):
    return [s for s in itertools.combinations(graph, size) if feasible(graph, s, **limits)]


def brute_force(graph, weights, limits):
    value = np.full((len(weights), limits["max_nodes"]), -np.inf)
    for size in range(1, limits["max_nodes"] + 1):
        if sets := all_sets(graph, size, limits):
            value[:, size - 1] = weights[:, sets].sum(axis=2).max(axis=1)
    return value


def small_graph(seed):
    graph = nx.gnp_random_graph(12, (0.12, 0.3, 0.7)[seed % 3], seed=seed)
    graph.add_node(12)
    return graph


def awkward_weights(rng, nodes):
    shape = (12, nodes)
    return np.concatenate(
        [
            rng.normal(size=shape),
            -rng.exponential(size=shape),
            rng.integers(-2, 3, shape),
            rng.chisquare(4, shape) + 1000 * (rng.random(shape) < 0.15),
            1e9 + rng.normal(size=shape),
            1e-50 * rng.normal(size=shape),
            np.zeros((1, nodes)),
        ]
    )


def check(graph, weights, limits, value, members, expected):
    spread = np.ptp(weights, axis=1, keepdims=True)
    assert np.array_equal(np.isfinite(value), np.isfinite(expected))
    gap = np.abs(np.nan_to_num(value, neginf=0) - np.nan_to_num(expected, neginf=0))
    assert (gap <= 1e-6 * spread + 1e-15 * np.abs(weights).max(axis=1, keepdims=True)).all()
    for (draw, row), total in np.ndenumerate(value):
        nodes = [node for node in members[draw, row] if node >= 0]
        assert len(nodes) == (row + 1 if np.isfinite(total) else 0)
        assert feasible(graph, nodes, **limits)
        assert not nodes or weights[draw, nodes].sum() == pytest.approx(total, rel=1e-12, abs=0)
