import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.graphs.graph import Graph
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.swaps import ROUNDS, Swaps
from tests.helpers.brute_force import feasible


def best_of_each_size(sets, value):
    sizes = {len(nodes) for nodes in sets}
    return {k: max((nodes for nodes in sets if len(nodes) == k), key=value) for k in sizes}


def neighbours(nodes, pool):
    return {nodes - {old} | new for old in [*nodes, None] for new in [*({n} for n in pool), set()]}


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("limits", [{"max_inner_edges": 1, "max_degree": 12}, {"max_cut": 7}])
def test_swaps_match_scoring_each_neighbour_afresh(signed, limits):
    rng, graph = np.random.default_rng(0), nx.gnp_random_graph(14, 0.2, seed=4)
    limits = limits | {"max_nodes": 5}
    root = np.eye(14) + rng.normal(size=(14, 14)) * (rng.random((14, 14)) < 0.2) / 2
    precision, b = root @ root.T, rng.normal(size=(14, 1 if signed else 3, 20))
    pool = np.argsort(rng.random((14, 20)), axis=0)[:8]
    start = np.full((5, 1, 20), -1)
    start[3] = min(graph, key=graph.degree)
    family = Family(Graph.from_networkx(graph), implied_constraint(**limits))
    found = Swaps(family, sparse.csr_array(precision), signed)(b, pool, start)

    for draw in range(20):

        def value(nodes, draw=draw):
            block, part = precision[np.ix_([*nodes], [*nodes])], b[[*nodes], :, draw]
            if signed:
                return abs(part.sum()) / np.sqrt(block.sum())
            return (part * np.linalg.solve(block, part)).sum()

        best = {1: frozenset([start[3, 0, draw]])}
        for _ in range(ROUNDS):
            near = [neighbours(nodes, pool[:, draw]) for nodes in [*best.values(), frozenset()]]
            allowed = [s for s in set().union(*near) if 0 < len(s) <= 5]
            best = best_of_each_size([s for s in allowed if feasible(graph, s, **limits)], value)
        for row in range(5):
            nodes = best.get(row + 1, set())
            assert set(found.members[:, row, draw]) - {-1} == nodes
            expected = value(nodes) if nodes else -np.inf
            assert found.value[row, draw] == pytest.approx(expected, rel=1e-4)
