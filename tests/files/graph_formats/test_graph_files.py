import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from mcbench.errors import InputError
from mcbench.files.graphs import read_graph, read_graph_file
from mcbench.files.node_matrices import read_square_matrix
from mcbench.graphs.generators import generate
from mcbench.simulation.colour import read_covariance

PATH = "pump-tank tank-valve"
NAMES = ["pump", "tank", "valve"]
ADJACENCY = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
BUSES = [[1, 3], [2, 1], [7, 1], [9, 4]]
BRANCHES = [
    [u, v, *[0] * 8, status] for u, v, status in [(1, 2, 1), (2, 7, 1), (1, 7, 0), (7, 9, 1)]
]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def edges(path):
    pairs = (sorted(map(str, edge)) for edge in read_graph(path).edges)
    return " ".join(sorted(map("-".join, pairs)))


def matlab(rows):
    return "[\n" + "".join("\t".join(map(str, row)) + "; % note\n" for row in rows) + "];\n"


CASE = f"function mpc = tiny\nmpc.bus = {matlab(BUSES)}mpc.branch = {matlab(BRANCHES)}"


@pytest.mark.parametrize(
    "text",
    [
        "source,target\npump,tank\ntank,valve\n",
        "pump,tank\ntank,valve",
        "pump \t tank\n  tank valve  # to the town\n",
        "pump\ttank\ntank valve\n",
        "SOURCE|TARGET\rpump|tank\rtank|valve\r",
        "\ufeffLinks, March;;\r\n;;\r\nFrom;To;Length\r\npump;tank;1,5\r\ntank;valve;2\r\n;;\r\n",
        "Links, March\nsource,target\npump,tank\nsource,target\ntank,valve\n",
        "sep=;\npump;tank\ntank;valve\n",
        '# a "comment\n"from", "to"\n"pump", "tank"\n\n"tank", "valve"\n',
        ",,\n,from,to\n,pump,tank\n,tank,valve\n",
        "id,length,to_node,from_node\n1,5,tank,pump\n2,6,valve,tank\n",
        ",source,target\n0,pump,tank\n1,tank,valve\n",
        "#,Node 1,Node 2\n1,pump,tank\n2,tank,valve\n",
        "x,y,weight\npump,tank,1\ntank,valve,2\n",
        "pump tank 0,5\ntank valve 1,5\n",
        "pump tank {'weight': 2}\ntank valve {}\n",
        "pump,tank,1\ntank,valve,2\n",
        ",pump,tank,valve\nvalve,0,1,0\npump,0,1,0\ntank,1,0,1\n",
        "Plant, north\nid;pump;tank;valve\npump;;0,5;\ntank;;;2\nVALVE;;;\n",
        "pump tank valve\npump 0 1 0\ntank 1 0 1\nvalve 0 1 0\n",
        "pump,tank,valve\n0,1,0\n1,0,1\n0,1,0\n",
        "pump,0,1,0\ntank,1,0,1\nvalve,0,1,0\n",
    ],
)
def test_every_spelling_of_a_table_gives_the_same_graph(write, text):
    assert edges(write("réseau, 1.CSV", text)) == PATH


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4 17 0.25\n17 9 1.5\n9 30 0.75\n", "17-4 17-9 30-9"),
        ("0 1\n1 2\n", "0-1 1-2"),
        ("0 1 0\n1 0 1\n0 1 0\n", "0-1 1-2"),
        ("My small graph\n\n0 1 0\n1 0 1\n0 1 0\n", "0-1 1-2"),
        ("My small graph\n0\t1\t0\n1\t0\t1\n0\t1\t0\n", "0-1 1-2"),
        ("  5 6 7 8\n5 0 1 0 0\n6 1 0 0 0\n7 0 0 0 1\n8 0 0 1 0\n", "5-6 7-8"),
        ("0 2 0\n2 0 5\n0 5 0\n", "0-1 1-2"),
        ("My small graph\nleft right\n1 2\n2 3\n3 4\n", "1-2 2-3 3-4"),
        ("source,target\n1,2\n2,3\n", "1-2 2-3"),
        ("source,target\n007,7\n7,NA\n", "007-7 7-NA"),
        ("source,target\n1,2.0\n2,3.000e+00\n", "1-2 2-3"),
        ("source,target\n1.1,1.10\n", "1.1-1.10"),
        ("source,sink\nsink,tap\n", "sink-source sink-tap"),
        ("from,to\n#1,#2\n#2,#3\n", "#1-#2 #2-#3"),
        ('from,to\n"Bern, Ost",New York\n', "Bern, Ost-New York"),
        (",start,end\nstart,0,1\nend,1,0\n", "end-start"),
    ],
)
def test_names_and_small_tables(write, text, expected):
    assert edges(write("graph.txt", text)) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.csv", "", "is empty"),
        ("g.csv", "\n# nothing\n", "no rows"),
        ("g.csv", "source,target\n", "no edges"),
        ("g.pdf", "x", "'.pdf' is unknown"),
        ("g.csv", "from,to\nZürich,Bern\n".encode("cp1252"), "UTF-8"),
        ("g.csv", "a\nb\n", "one column"),
        ("g.csv", "sender,receiver\na,b\nb,c\n", "header or an edge"),
        ("g.txt", "4 3\n1 2\n2 3\n3 4\n", "header or an edge"),
        ("g.csv", "pipe,left,right\n1,5,6\n2,6,7\n3,7,8\n4,8,9\n", "is not known"),
        ("g.csv", "P1,a,b\nP2,b,c\nP3,c,d\n", "may be a header|name the edges"),
        ("g.csv", "1,5,6\n2,6,7\n3,7,8\n4,8,9\n", "name the edges"),
        ("g.txt", "1 2 3\n2 3\n3 4 5\n4 5 1\n", "line 2 .* differs in length"),
        ("g.txt", "1 2 3\n2 4 5\n3 5 6\n", "a matrix or an edge list"),
        ("g.csv", "from,to\na,b\nc,\n", "line 3 .* two nodes"),
        ("g.csv", "from,to\na,b\nBern, Ost,c\n", "line 3 .* more cells"),
        ("g.csv", "from,to\na,b\n#b,c\n", "line 3 .* comment"),
        ("g.csv", 'from,to\na,"b\nc,d\n', "quote on line 2"),
        ("g.csv", ",a,b,c\na,0,1,0\nb,1,0,1\nd,0,1,0\n", "column 'c' but no row"),
        ("g.csv", ",a,b,c\na,0,x,0\nb,1,0,1\nc,0,1,0\n", "line 2 has 'x'"),
        ("g.csv", "0,5,6,7\n5,0,1,0\n6,1,0,1\n7,0,1,0\n", "node numbers or entries"),
        ("g.csv", "0,1,0,0,0\n1,0,1,0,0\n0,1,0,1,0\n", "no square matrix"),
        ("g.gml", "graph [ node [ id 1 ", "not valid GML"),
        ("g.graphml", "<graphml>", "not valid GraphML"),
        ("g.mat", "not MATLAB", "not valid MATLAB"),
        ("g.parquet", "a,b", "not valid Parquet"),
        ("g.xlsx", "a,b", "not valid spreadsheet"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 2\n", "2 × 3"),
        ("g.mtx", f"%%MatrixMarket matrix coordinate real general\n{10**9} {10**9} 0\n", "nodes"),
        ("g.m", "x = 1;", "mpc.bus"),
        ("g.m", CASE + "mpc.branch(2, BR_STATUS) = 0;\n", "may change the buses or branches"),
        ("g.inp", "[JUNCTIONS]\na 1\n[PIPES]\n1 a b\n", "ends at 'b'"),
        ("g.inp", "[JUNCTIONS]\na 1\n[CONDUITS]\n", "SWMM"),
    ],
)
def test_bad_files_are_refused_with_their_name_and_the_cause(write, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*({cause})"):
        read_graph_file(write(name, content))


def test_missing_files_and_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_graph_file(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_graph_file(tmp_path)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("from,to\na,b\n", []),
        ("0,1,0\n1,0,1\n0,1,0\n", []),
        ("0,2,0\n0,0,1\n1,0,0\n", ["g.csv: dropped direction, weights."]),
        ("from,to\na,b\nb,a\nc,c\n", ["g.csv: dropped 1 self-loop, 1 repeated edge."]),
        ("from,to\na,b\nB,c\n", ["g.csv: kept 'b' and 'B' as two nodes."]),
    ],
)
def test_one_line_says_what_was_dropped(write, caplog, text, lines):
    read_graph_file(write("g.csv", text))
    assert caplog.messages == lines


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_typed_tables(tmp_path, suffix):
    path = tmp_path / f"graph.{suffix}"
    save = pd.DataFrame.to_parquet if suffix == "parquet" else pd.DataFrame.to_excel
    save(pd.DataFrame({"source": [1, 2], "target": [2.0, 30.0]}), path)
    assert edges(path) == "1-2 2-30"
    save(pd.DataFrame(ADJACENCY, NAMES, NAMES).iloc[::-1], path)
    assert edges(path) == PATH


def test_gml_keeps_labels_and_tells_repeated_ones_apart(write, caplog):
    nodes = 'node [ id 0 label "Genève" ] node [ id 1 label "x" ] node [ id 2 label "x" ]'
    text = f'Note "graph [" graph [ directed 1 {nodes} node [ id 3 ]'
    path = write("g.gml", text + " edge [ source 0 target 1 ]" * 2 + " ]")
    assert read_graph_file(path).names == ["Genève", "x#1", "x#2", "3"]
    assert caplog.messages == ["g.gml: dropped direction, 1 repeated edge."]


def test_graphml_prefers_labels_only_to_running_numbers(tmp_path):
    path, graph = tmp_path / "g.graphml", nx.path_graph(NAMES)
    nx.write_graphml(nx.convert_node_labels_to_integers(graph, label_attribute="label"), path)
    assert edges(path) == PATH
    nx.set_node_attributes(graph, dict(zip(NAMES, "abc", strict=True)), "label")
    nx.write_graphml(graph, path)
    assert edges(path) == PATH


def test_matrix_market_has_positions_and_ignores_stored_zeros(write):
    text = "%%MatrixMarket matrix coordinate real symmetric\n4 4 2\n2 1 0.5\n3 2 0\n"
    graph = read_graph_file(write("g.mtx", text))
    assert (graph.nodes, graph.edges.tolist(), graph.names) == (4, [[0, 1]], None)


def test_mat_files_give_their_one_adjacency_matrix(tmp_path):
    path = tmp_path / "g.mat"
    io.savemat(path, {"Problem": {"A": sparse.csc_array(ADJACENCY)}, "xyz": np.ones((3, 3))})
    assert edges(path) == "0-1 1-2"
    io.savemat(path, {"net": ADJACENCY, "names": np.array(NAMES, object)})
    assert edges(path) == PATH
    io.savemat(path, {"one": ADJACENCY, "two": ADJACENCY})
    with pytest.raises(InputError, match="one, two"):
        read_graph_file(path)


def test_matpower_leaves_out_branches_out_of_service(write, tmp_path, caplog):
    io.savemat(tmp_path / "case.mat", {"mpc": {"bus": BUSES, "branch": BRANCHES}})
    rescaled = CASE + "%{\nmpc.bus = [5 1];\n%}\nmpc.branch(:, [BR_R BR_X]) = 2;\n"
    for path in (write("case.m", rescaled), tmp_path / "case.mat"):
        assert edges(path) == "1-2 2-7"
        assert read_graph_file(path).names == ["1", "2", "7", "9"]
        assert caplog.messages[-1] == f"{path.name}: dropped 2 out-of-service branches."
    assert edges(write("dc.m", CASE + "mpc.dcline = [7, 1, ...\n 1];")) == "1-2 1-7 2-7"


def test_epanet_links_pipes_and_pumps_even_when_closed(write):
    text = "[Junctions]\n;ID\npump 1\nvalve 2 ;end\n[TANKS]\ntank 3\n[PIPES]\n1 pump tank Closed\n"
    assert edges(write("net.inp", text + "[PUMPS]\n2 tank valve HEAD 1\n[END]\nx")) == PATH


def test_matrices_keep_their_values_and_names(write):
    values, names = read_square_matrix("Φ", write("phi.csv", ";a;b\nb;3;-0,25\na;0,5;2\n"))
    assert (values.toarray().tolist(), names) == ([[0.5, 2], [3, -0.25]], ["a", "b"])
    values, names = read_square_matrix("Φ", write("phi.txt", "1 2\n2 5\n"))
    assert (values.toarray().tolist(), names) == ([[1, 2], [2, 5]], None)
    for text in ("1 2 3\n4 5 6\n", "0.5 0.25\n0.1 0.7\n0.3 0.2\n"):
        with pytest.raises(InputError, match="no square matrix"):
            read_square_matrix("Φ", write("phi.txt", text))


def test_an_error_cell_is_no_zero_in_a_matrix_of_values(tmp_path):
    frame = pd.DataFrame([[0.5, 0.1], [0.2, "#DIV/0!"]], ["a", "b"], ["a", "b"])
    frame.to_excel(tmp_path / "phi.xlsx")
    with pytest.raises(InputError, match="line 3 has a blank"):
        read_square_matrix("Φ", tmp_path / "phi.xlsx")


def test_a_large_sparse_matrix_is_read_only_as_sparse(write):
    path = write("p.mtx", "%%MatrixMarket matrix coordinate real general\n50000 50000 1\n3 9 0.5\n")
    assert dict(read_square_matrix("Φ", path)[0].todok()) == {(2, 8): 0.5}
    with pytest.raises(InputError, match="for up to 20,000 nodes; for 50,000"):
        read_covariance(path, generate("grid", 50_000, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("name", "nodes", "links"),
    [
        ("graphs/case14.m", 14, 20),
        ("graphs/case118.m", 118, 179),
        ("graphs/case2869pegase.m", 2869, 3968),
        ("graphs/case13659pegase.m", 13659, 18625),
        ("graphs/power.gml", 4941, 6594),
        ("graphs/Cogentco.gml", 197, 243),
        ("graphs/Geant2012.graphml", 40, 61),
        ("graphs/as20graph.txt", 6474, 12572),
        ("graphs/bcspwr03.mtx", 118, 179),
        ("graphs/Net3.inp", 97, 119),
        ("graphs/minnesota.mat", 2642, 3303),
        ("graphs/nyc_subway_adjacency.csv", 496, 578),
        ("readings/los_adj.csv", 207, 1313),
        ("readings/molene_edges.csv", 32, 82),
    ],
)
def test_public_networks(shared_data, name, nodes, links):
    graph = read_graph_file(shared_data / name)
    assert (graph.nodes, len(graph.edges)) == (nodes, links)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ids_only.gml", "1-2 2-3"),
        ("repeated_edge.gml", PATH),
        ("matrix_rows_reordered.csv", "east-north east-south"),
        ("weighted_no_header.txt", "17-4 17-9 30-9"),
        ("names_like_missing.csv", "EU-NA NA-SA SA-n/a"),
        ("spreadsheet_export.csv", "Bern-Genève Genève-Zürich"),
        ("leading_zeros.csv", "007-7 7-8"),
    ],
)
def test_files_as_people_type_them(shared_data, name, expected):
    assert edges(shared_data / "typed" / name) == expected
