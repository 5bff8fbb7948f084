"""Look-ups of the edges of a large graph, against its sparse matrix."""

import jax
import networkx as nx
import numpy as np
import pytest

from mcbench.files.graphs import from_networkx
from mcbench.graphs import adjacency
from mcbench.graphs.entries import SortedEntries
from mcbench.graphs.generators import GENERATORS, generate


def check(graph, kind=adjacency.HashedEdges):
    rng = np.random.default_rng(0)
    others = rng.integers(graph.nodes, size=(50_000, 2))
    near = (graph.edges + rng.integers(-2, 3, graph.edges.shape)) % graph.nodes
    u, v = np.concatenate([graph.edges, graph.edges[:, ::-1], near, others]).astype(np.int32).T
    links = jax.device_put(adjacency.adjacency_of(graph))
    assert isinstance(links, kind)
    np.testing.assert_array_equal(links(u, v), graph.adjacency[u, v] != 0)
    assert kind is SortedEntries or not links(np.full_like(v, -1), v).any()
    return links


@pytest.mark.parametrize("name", GENERATORS)
def test_the_edges_of_each_generator_are_found(name):
    check(generate(name, 5000, np.random.default_rng(1)))


@pytest.mark.parametrize(
    "graph",
    [
        lambda: nx.empty_graph(5000),
        lambda: nx.star_graph(8190),
        lambda: nx.complete_bipartite_graph(6, 5000),
        lambda: nx.disjoint_union(nx.complete_graph(200), nx.empty_graph(4000)),
    ],
)
def test_hubs_and_cliques_are_found(graph):
    check(from_networkx(graph()))


def test_the_tables_grow_until_every_edge_has_a_slot(monkeypatch):
    graph = generate("sensor", 5000, np.random.default_rng(1))
    usual = check(graph).slots
    monkeypatch.setattr(adjacency, "_MOST_ROUNDS", 4)
    assert check(graph).slots > usual


def test_too_many_edges_for_the_tables_are_found_in_sorted_rows(monkeypatch):
    monkeypatch.setattr(adjacency, "_MOST_EDGES", 0)
    check(generate("scale_free", 5000, np.random.default_rng(1)), SortedEntries)
