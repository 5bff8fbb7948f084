"""Feasible sets and the best of them, found by trying every set."""

import itertools

import networkx as nx
import numpy as np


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
