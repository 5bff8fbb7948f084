"""The weights of a graph's edges, and the branches of a power grid."""

import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import io

from mcbench.errors import InputError
from mcbench.files.graphs import from_networkx, read_graph, read_graph_file

WRITERS = {
    "g.graphml": nx.write_graphml,
    "g.gml": nx.write_gml,
    "g.net": nx.write_pajek,
    "g.edgelist": nx.write_edgelist,
    "bare.txt": nx.write_weighted_edgelist,
    "edges.csv": lambda g, p: nx.to_pandas_edgelist(g).assign(length=3).to_csv(p),
    "german.csv": lambda g, p: nx.to_pandas_edgelist(g).to_csv(p, sep=";", decimal=","),
    "both_ways.parquet": lambda g, p: nx.to_pandas_edgelist(g.to_directed()).to_parquet(p),
    "matrix.csv": lambda g, p: nx.to_pandas_adjacency(g).iloc[::-1].to_csv(p),
    "triangle.txt": lambda g, p: np.savetxt(p, np.tril(nx.to_numpy_array(g))),
    "g.mtx": lambda g, p: io.mmwrite(p, nx.to_scipy_sparse_array(g)),
    "g.mat": lambda g, p: io.savemat(p, {"A": nx.to_numpy_array(g)}),
}
# From, to, x, tap and status.
BRANCHES = [(1, 2, 0.5, 0, 1), (7, 2, 0.1, 2, 1), (1, 7, 0, 0, 0), (2, 1, 0.25, 0, 1)]
BRANCH_TABLE = [[u, v, 9, x, 0, 0, 0, 0, tap, 0, status] for u, v, x, tap, status in BRANCHES]
CASE = f"""mpc.bus = [7 1; 1 3; 2 1];
mpc.branch = [{"; ".join(" ".join(map(str, row)) for row in BRANCH_TABLE)}];
mpc.dcline = [1 7 1];
"""


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_graph_file(tmp_path / name)


def weighted(graph):
    rng = np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: rng.uniform(0.1, 9) for edge in graph.edges}, "weight")
    return nx.relabel_nodes(graph, str)


@pytest.mark.parametrize("name", WRITERS)
def test_weights_read_back_as_networkx_has_them(tmp_path, name):
    source = weighted(nx.gnm_random_graph(9, 20, 0))
    WRITERS[name](source, tmp_path / name)
    graph = pickle.loads(pickle.dumps(read_graph_file(tmp_path / name)))
    expected = nx.to_numpy_array(source, list(map(str, graph.labels)))
    np.testing.assert_allclose(graph.weights.toarray(), expected)
    assert not nx.is_weighted(read_graph(tmp_path / name))


@pytest.mark.parametrize("write", [nx.write_edgelist, nx.write_weighted_edgelist])
def test_weights_between_tuples(tmp_path, write):
    write(source := weighted(nx.grid_2d_graph(2, 3)), tmp_path / "g.txt")
    graph = read_graph_file(tmp_path / "g.txt")
    np.testing.assert_allclose(graph.weights.toarray(), nx.to_numpy_array(source, graph.names))


def test_parallel_links_add_up_and_two_directions_give_their_mean():
    links = [(0, 1, 2), (0, 1, 3), (1, 2, 4), (2, 1, 6), (2, 2, 9)]
    source = nx.MultiDiGraph([(u, v, {"weight": weight}) for u, v, weight in links] + [(3, 2)])
    graph = from_networkx(source)
    assert graph.weights.toarray().tolist() == [
        [0, 5, 0, 0],
        [5, 0, 5, 0],
        [0, 5, 0, 1],
        [0, 0, 1, 0],
    ]


def test_weights_have_a_hash_of_their_own(tmp_path):
    texts = ("from,to\na,b\n", "from,to,weight\na,b,2\n", "from,to,weight\na,b,3\n")
    graphs = [read(tmp_path, "g.csv", text) for text in texts]
    assert len({graph.fingerprint for graph in graphs}) == 1
    assert len({graph.weights_fingerprint for graph in graphs}) == 3
    assert [graph.weights[0, 1] for graph in graphs] == [1, 2, 3]
    with pytest.raises(InputError, match="give a MATPOWER case"):
        _ = graphs[1].branches


def test_a_case_gives_its_branches_in_service_and_their_susceptances(tmp_path):
    case = {"bus": [[7, 1], [1, 3], [2, 1]], "branch": BRANCH_TABLE, "dcline": [[1, 7, 1]]}
    io.savemat(tmp_path / "case.mat", {"mpc": case})
    rescaled = CASE + "mpc.branch(:, BR_R) = 2; mpc.bus(:, 4) = 0;"
    for graph in (read(tmp_path, "case.m", rescaled), read_graph_file(tmp_path / "case.mat")):
        assert graph.branches.ends.tolist() == [[1, 2], [0, 2], [2, 1]]
        assert graph.branches.weights.tolist() == [2, 5, 4]
        assert graph.weights.toarray().tolist() == [[0, 0, 5], [0, 0, 6], [5, 6, 0]]
        assert len(graph.edges) == 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("case.m", CASE + "mpc.branch(:, [BR_R BR_X]) = 2;", "changes reactances"),
        ("case.m", CASE + "mpc.branch(1, 9) = 2;", "changes reactances"),
        ("case.m", CASE.replace("0.25", "0"), "branch 4 has the reactance 0"),
        ("case.m", CASE.replace("0.25", "1/4"), "no plain number"),
        ("g.csv", "from,to,year\na,b,1990\n", "Call one .'year'. 'weight'"),
        ("g.csv", "from,to,length,cost\na,b,1,2\n", "length, cost may each be"),
        ("g.csv", "from,to,weight\na,b,1\nb,c,\n", "line 3 has no weight"),
        ("g.txt", "a b {'weight': 'heavy'}\n", "no finite real number"),
    ],
)
def test_bad_weights_are_refused_only_when_they_are_asked_for(tmp_path, name, text, cause):
    graph = read(tmp_path, name, text)
    with pytest.raises(InputError, match=f"weights of .*{name}: .*{cause}"):
        _ = graph.weights


@pytest.mark.parametrize(
    ("name", "bus", "meters", "susceptance"),
    [("case14.m", "9", 34, 26.478), ("case118.m", "30", 304, 76.835)],
)
def test_public_cases(shared_data, name, bus, meters, susceptance):
    graph = read_graph_file(shared_data / "graphs" / name)
    assert graph.nodes + len(graph.branches.ends) == meters
    assert graph.weights.sum(axis=1)[graph.names.index(bus)] == pytest.approx(susceptance, abs=1e-3)
