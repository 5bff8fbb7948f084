"""Random graphs, as libraries write them, read back equal or are refused: never something else."""

import csv
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from mcbench.errors import InputError
from mcbench.files.graphs import read_graph_file
from mcbench.files.node_matrices import read_square_matrix

SEEDS = [range(8), pytest.param(range(8, 40), marks=pytest.mark.slow)]
WORDS = ["pump", "tank", "NA", "null", "Zürich", "source", "to", "end", "007", "e5", "x", "O'Hare"]
AWKWARD = ["Bus 1", "a,b", "(north)", "#4", "50%", "x;y", "a|b", "1 2", "[3]", "{z}", "n/a", "1.5"]
NAMINGS = {
    "from 0": lambda rng, n: list(range(n)),
    "from 1": lambda rng, n: list(range(1, n + 1)),
    "scattered": lambda rng, n: rng.choice(200_000, n, replace=False).tolist(),
    "numbered words": lambda rng, n: [f"bus{at}" for at in range(n)],
    "words": lambda rng, n: rng.permutation(WORDS)[:n].tolist(),
    "spaces": lambda rng, n: [f"Bus {at}" for at in range(n)],
    "tuples": lambda rng, n: [divmod(at, 3) for at in range(n)],
    "awkward": lambda rng, n: rng.permutation(WORDS + AWKWARD)[:n].tolist(),
}
PLAIN = ("from 0", "from 1", "scattered", "numbered words")


def random_graph(seed):
    """Connected, so that an edge list names every node."""
    rng = np.random.default_rng(seed)
    nodes, naming = int(rng.integers(3, 13)), list(NAMINGS)[seed % len(NAMINGS)]
    graph = nx.random_labeled_tree(nodes, seed=seed)
    graph.add_edges_from(nx.gnm_random_graph(nodes, rng.choice([0, 1, nodes]), seed).edges)
    whole = rng.random() < 0.5
    for *_, data in graph.edges(data=True):
        data["weight"] = int(rng.integers(1, 9)) if whole else round(rng.uniform(0.1, 9), 3)
        data["kind"] = str(rng.choice(["pipe", "old main"]))
    return naming, nx.relabel_nodes(graph, dict(enumerate(NAMINGS[naming](rng, nodes))))


def bare(graph):
    return nx.Graph(list(graph.edges))


def texts(graph):
    return nx.relabel_nodes(graph, str)


def frame(graph, **names):
    return nx.to_pandas_edgelist(texts(graph), **names)


def unnamed_frame(graph):
    return pd.DataFrame(list(texts(graph).edges))


def adjacency(graph):
    return nx.to_pandas_adjacency(texts(graph))


def incidence(graph, oriented=False):
    return nx.incidence_matrix(graph, oriented=oriented).toarray()


def r_table(graph, path):
    table = frame(graph).rename(columns={"source": "from", "target": "to"})
    table.index = [str(row + 1) for row in table.index]
    table.to_csv(path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)


def with_counts(graph, path):
    lines = [f"{len(graph)} {len(graph.edges)}", *nx.generate_edgelist(graph, data=False)]
    path.write_text("\n".join(lines), "utf-8")


# Each form is a file name and a writer. These keep any name, so no file may be refused.
SAFE = {
    "nx.graphml": lambda g, p: nx.write_graphml(g, p),
    "nx.graphml.gz": lambda g, p: nx.write_graphml(g, p),
    "nx.gml": lambda g, p: nx.write_gml(texts(g), p),
    "nx.net": lambda g, p: nx.write_pajek(g, p),
    "edges.parquet": lambda g, p: frame(g).to_parquet(p),
}
# These may be refused for awkward names only.
COMMON = {
    "tabs.edgelist": lambda g, p: nx.write_edgelist(g, p, delimiter="\t"),
    "nx.edgelist": lambda g, p: nx.write_edgelist(g, p),
    "nx.edgelist.gz": lambda g, p: nx.write_edgelist(bare(g), p),
    "commas.csv": lambda g, p: nx.write_edgelist(g, p, delimiter=","),
    "indexed.csv": lambda g, p: frame(g).to_csv(p),
    "edges.csv.gz": lambda g, p: frame(g).to_csv(p, index=False),
    "edges.tsv": lambda g, p: frame(g).to_csv(p, sep="\t", index=False),
    "german.csv": lambda g, p: frame(g).to_csv(p, sep=";", decimal=","),
    "pypsa.csv": lambda g, p: frame(g, source="bus0", target="bus1").to_csv(p, index_label="name"),
    "r.txt": r_table,
    "matrix.parquet": lambda g, p: adjacency(g).to_parquet(p),
}
AMBIGUOUS = {
    "ends.edgelist": lambda g, p: nx.write_edgelist(g, p, data=False),
    "ends.csv": lambda g, p: nx.write_edgelist(g, p, data=False, delimiter=","),
    "weighted.edgelist": lambda g, p: nx.write_weighted_edgelist(g, p),
    "values.edgelist": lambda g, p: nx.write_edgelist(g, p, data=["weight", "kind"]),
    "adjlist.txt": lambda g, p: nx.write_adjlist(g, p),
    "multiline.txt": lambda g, p: nx.write_multiline_adjlist(g, p),
    "pajek.txt": lambda g, p: nx.write_pajek(g, p),
    "counts.txt": with_counts,
    "headless.csv": lambda g, p: frame(g).to_csv(p, index=False, header=False),
    "headless_indexed.csv": lambda g, p: frame(g).iloc[:, :2].to_csv(p, header=False),
    "unnamed.csv": lambda g, p: unnamed_frame(g).to_csv(p, index=False),
    "unnamed_indexed.csv": lambda g, p: unnamed_frame(g).to_csv(p),
    "unnamed.parquet": lambda g, p: unnamed_frame(g).to_parquet(p),
    "long.csv": lambda g, p: adjacency(g).stack().reset_index().to_csv(p, index=False),
    "matrix.csv": lambda g, p: adjacency(g).to_csv(p),
    "matrix_of_switches.csv": lambda g, p: (adjacency(g) > 0).to_csv(p),
    "matrix_without_index.csv": lambda g, p: adjacency(g).to_csv(p, index=False),
    "matrix_without_header.csv": lambda g, p: adjacency(g).to_csv(p, header=False),
    "incidence.csv": lambda g, p: pd.DataFrame(incidence(g), texts(g)).to_csv(p),
    "incidence_named.csv": lambda g, p: (
        pd.DataFrame(incidence(g), texts(g), dtype=int).add_prefix("e").to_csv(p, index_label="id")
    ),
}
# These number the nodes by their place.
POSITIONAL = {
    "savetxt.txt": lambda g, p: np.savetxt(p, nx.to_numpy_array(g)),
    "savetxt.csv": lambda g, p: np.savetxt(p, nx.to_numpy_array(g, weight=None), "%d", ","),
    "savetxt_edges.txt": lambda g, p: np.savetxt(p, g.edges),
    "savetxt_header.txt": lambda g, p: np.savetxt(
        p, [(at, *edge) for at, edge in enumerate(g.edges)], "%d", header="id from to"
    ),
    "sparse.mtx": lambda g, p: io.mmwrite(p, nx.to_scipy_sparse_array(g)),
    "dense.mtx": lambda g, p: io.mmwrite(p, nx.to_numpy_array(g)),
    "laplacian.mat": lambda g, p: io.savemat(p, {"L": nx.laplacian_matrix(g)}),
    "incidence.txt": lambda g, p: np.savetxt(p, incidence(g), "%d"),
    "incidence_by_edge.txt": lambda g, p: np.savetxt(p, incidence(g, oriented=True).T),
    "incidence.mtx": lambda g, p: io.mmwrite(p, sparse.coo_array(incidence(g))),
}
FORMS = SAFE | COMMON | AMBIGUOUS | POSITIONAL


def named_edges(edges):
    return {frozenset(map(str, edge)) for edge in edges}


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_graph_reads_back_equal_or_is_refused(tmp_path, caplog, form, seeds):
    for seed in seeds:
        naming, graph = random_graph(seed)
        if form in POSITIONAL:
            graph = nx.convert_node_labels_to_integers(graph)
        with warnings.catch_warnings(action="ignore"):
            FORMS[form](graph, path := tmp_path / form)
        caplog.clear()
        try:
            read = read_graph_file(path).to_networkx()
        except InputError:
            assert form not in SAFE and (form not in COMMON or naming not in PLAIN), seed
            continue
        expected = named_edges(graph.edges)
        if form == "unnamed.csv" and "took line 1 (0, 1) for an edge" in caplog.text:
            # The very same bytes are the edge list of this other graph.
            expected |= named_edges([(0, 1)])
        assert named_edges(read.edges) == expected, seed
        assert set(map(str, read)) == set().union(*expected), seed


MATRIX_FORMS = {
    "savetxt.txt": lambda m, p: np.savetxt(p, m),
    "savetxt.csv.gz": lambda m, p: np.savetxt(p, m, delimiter=","),
    "frame.csv": lambda m, p: m.iloc[::-1].to_csv(p),
    "frame_without_index.csv": lambda m, p: m.to_csv(p, index=False),
    "frame.parquet": lambda m, p: m.iloc[::-1].to_parquet(p),
    "sparse.mtx": lambda m, p: io.mmwrite(p, sparse.coo_array(m.to_numpy())),
    "dense.mat": lambda m, p: io.savemat(p, {"Phi": m.to_numpy()}),
}


@pytest.mark.parametrize("form", MATRIX_FORMS)
def test_a_matrix_reads_back_equal(tmp_path, form):
    for seed in range(len(NAMINGS)):
        names = [name if isinstance(name, int) else str(name) for name in random_graph(seed)[1]]
        values = np.random.default_rng(seed).normal(size=(len(names), len(names)))
        MATRIX_FORMS[form](pd.DataFrame(values, names, names), path := tmp_path / form)
        read, read_names = read_square_matrix("Φ", path)
        np.testing.assert_allclose(read.toarray(), values, rtol=1e-14)
        assert read_names == (list(map(str, names)) if form.startswith("frame") else None)
