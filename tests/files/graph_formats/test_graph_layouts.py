"""Graph files as other programs write them, the line on how they were read, and the limits."""

import gzip
import logging

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import io

from mcbench.errors import InputError
from mcbench.files.graph_formats import limits, stored_matrices
from mcbench.files.graphs import from_networkx, read_graph, read_graph_file
from mcbench.files.node_matrices import read_square_matrix
from mcbench.graphs.graph import Graph
from mcbench.results.store import Store

PATH = "pump-tank tank-valve"
SIX = "meter-pump meter-well pump-tank tank-tap tank-valve valve-well"
VERTICES = '*Vertices 3\n1 "pump" 0.1 0.2\n2 tank\n3 "valve"\n'
NODES = '<node id="pump"/><node id="tank"/><node id="valve"/>'
EDGES = '<edge source="pump" target="tank"/><edge source="tank" target="valve" directed="true"/>'
STAR = "0-9 1-9 2-9 3-9 4-9"
WATER = "[JUNCTIONS]\npump\ntank\nvalve\n[PIPES]\n1 pump tank\n"


def graphml(body):
    return f'<graphml><graph edgedefault="undirected">{body}</graph></graphml>'


def written(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def edges(path, columns=None):
    pairs = (sorted(map(str, edge)) for edge in read_graph(path, columns).edges)
    return " ".join(sorted(map("-".join, pairs)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("numpy2.edgelist", "pump tank {'w': np.float64(2.0), 'at': {'x': 1}}\ntank valve {}\n"),
        ("r.csv", '"","V1","V2"\n"1","pump","tank"\n"2","tank","valve"\n'),
        ("r.txt", '"V1" "V2"\n"1" "pump" "tank"\n"2" "tank" "valve"\n'),
        ("pandas.csv", ",0,1\n0,pump,tank\n1,tank,valve\n2,tank,pump\n"),
        ("pandas.csv", "0,1,2\npump,tank,0.5\ntank,valve,2\n"),
        ("links.csv", "name,bus0,bus1,bus2\nA,pump,tank,\nB,tank,valve,\n"),
        ("osmnx.csv", "u,v,key,length\npump,tank,0,5\ntank,valve,0,6\n"),
        ("string.txt", "protein1 protein2 score\npump tank 5\ntank valve 6\n"),
        ("dated.csv", "start,end,node1,node2\n2020,2021,pump,tank\n2021,2022,tank,valve\n"),
        ("credit.csv", "from,to,src\npump,tank,survey\ntank,valve,map\n"),
        ("snap.txt", "# Nodes: 3\n# id\tFromNodeId\tToNodeId\n1\tpump\ttank\n2\ttank\tvalve\n"),
        ("units.csv", "from,to,length\n-,-,km\npump,tank,5\ntank,valve,6\n"),
        ("kinds.txt", "pump tank pipe\ntank valve hose\n"),
        ("unindexed.csv", ",pump,tank,valve\n0,0,1,0\n1,1,0,1\n2,0,1,0\n"),
        ("g.csv.gz", gzip.compress(b"from,to\npump,tank\ntank,valve\n")),
        ("g.net", "% é\n*Network a b\n" + VERTICES + "*Arcs :1\n1 2 2.5\n*Edges\n2 3\n"),
        ("g.net", VERTICES + "*Edgeslist\n2 1 3\n"),
        ("g.net", VERTICES + "*Matrix\n0 0.5 0\n0 0 1\n0 0 0\n"),
        ("two_mode.net", "*Vertices 3 1\n1 tank\n2 pump\n3 valve\n*Matrix\n1 1\n"),
        ("latin.net", f"% é\n{VERTICES}*Edges\n1 2\n2 3".encode("cp1252")),
        ("latin.graphml", graphml(f"<!-- é -->{NODES}{EDGES}").encode("cp1252")),
        ("nested.graphml", graphml(f'{EDGES}<node id="zone"><graph>{NODES}</graph></node>')),
        ("placed.csv", ",u,v,x,y\n0,pump,tank,1.5,2\n1,tank,valve,3,4\n"),
        ("letters.csv", "u,v\npump,tank\ntank,valve\n"),
        ("towns.csv", "city_a,city_b\npump,tank\ntank,valve\n"),
        ("nodes.csv", "node1,node2\npump,tank\ntank,valve\n"),
        ("switches.csv", "pump,tank,valve\nfalse,true,false\ntrue,false,true\nfalse,true,false\n"),
        ("titled.csv", "Plant,north\n,pump,tank,valve\npump,,1,\ntank,,,1\nvalve,,,\n"),
        ("from_0.net", "*Vertices 3\n0 pump\n1 tank\n2 valve\n*Edges\n0 1\n1 2\n"),
        ("ended.inp", WATER + "2 tank valve\n[END]\n[PIPES]\n3 pump valve\n"),
        ("short.inp", WATER + "[vendor]\n1 2 3\n[Valv]\n2 tank valve\n"),
    ],
)
def test_layouts_of_one_path(tmp_path, name, content):
    graph = read_graph(written(tmp_path, name, content))
    assert nx.utils.graphs_equal(graph, nx.path_graph(["pump", "tank", "valve"]))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("grid.txt", "(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n", "(0, 0)-(0, 1) (0, 1)-(1, 1)"),
        ("g.csv", "bus1,bus2\nbus3,bus4\n", "bus1-bus2 bus3-bus4"),
        ("g.csv", "bus1,bus2,bus3\n0,0,1\n0,0,1\n1,1,0\n", "bus1-bus3 bus2-bus3"),
        ("g.csv", "source,target\nsource,a\na,sink\n", "a-sink a-source"),
        ("g.csv", "from;to\n1;2,0\n2;1e+05\n100000;-1.0\n", "-1-100000 1-2 100000-2"),
        ("g.csv", "bus0,bus1\nBus 0,Bus 1\n", "Bus 0-Bus 1"),
        ("g.csv", "name,bus0,bus1\nA,bus1,bus2\nB,bus2,bus0\n", "bus0-bus2 bus1-bus2"),
        ("g.csv", "source,target,weight\n0,1,2\n1,2,3\n2,3,4\n", "0-1 1-2 2-3"),
        ("g.csv", "0,1,0.5\n1,2,0.5\n2,3,1\n3,0,2\n", "0-1 0-3 1-2 2-3"),
        ("g.txt", "1 0 5\n2 0 7\n3 1 9\n4 1 8\n", "0-1 0-2 1-3 1-4"),
        ("g.csv", "hub,a,pipe\nhub,b,pipe\n", "a-hub b-hub"),
        ("g.csv", "0,1\n1,2\n", "0-1 1-2"),
        ("g.txt", "1 2\n2 3\n", "1-2 2-3"),
        ("g.csv", "1,2\n", "1-2"),
        ("g.csv", "2,1,.5\ngen,1,.5\n3,2,.5\n4,2,.5\n", "1-2 1-gen 2-3 2-4"),
        ("g.csv", "n1,n2\nn3,n4\n", "n1-n2 n3-n4"),
        ("g.csv", "a,b\nb,c\n1,2\n", "1-2 a-b b-c"),
        ("g.csv", "a,start\nstart,end\nb,c\n", "a-start b-c end-start"),
        ("g.csv", ",0,1\n0,a,b\n1,b,c\n", "a-b b-c"),
        ("g.csv", "from,to,km\n(a),(b),NA\n(b),(c),2\n", "(a)-(b) (b)-(c)"),
        ("g.csv", "from,to\n1,2\n2,3\nslack,1\n", "1-2 1-slack 2-3"),
        ("g.csv", f"from,to\n{10**20},1\n", f"1-{10**20}"),
        ("g.txt", "from to\n1 2\n2 3\n", "1-2 2-3"),
        ("g.txt", "2.1 2.2\n2.2 2.3\n2.3 3.1\n", "2.1-2.2 2.2-2.3 2.3-3.1"),
        ("g.txt", "1 2 1\n2 1 1\n3 2 1\n4 1 1\n", "1-2 1-4 2-3"),
        ("g.txt", "1 2 3\n1 3 4\n1 4 3\n1 5 4\n", "1-2 1-3 1-4 1-5"),
        ("g.txt", "0 0.5 2\n0 0 0\n3 0 1\n", "0-1 0-2"),
        ("g.csv", "bus1,bus2,bus3\n1,.5,0\n0,1,2\n0,0,1\n", "bus1-bus2 bus2-bus3"),
        ("g.csv", "start,end,mid\n0,0,1\n0,0,1\n1,1,0\n", "end-mid mid-start"),
        ("g.csv", "u,v,a,b,c\n" + "".join(f"{u},9,1,2,3\n" for u in range(5)), STAR),
        ("g.txt", "0 1 1 0\n1 0 1 0\n1 1 0 0\n0 1 1 0\n", "0-1 0-2 1-2 1-3 2-3"),
        ("g.edges", "% bip unweighted\n% 2 2 1\n1 1\n2 1\n", "L1-R1 L2-R1"),
        ("g.edges", "% sym positive\n1 2 3\n2 3 4\n3 4 1\n", "1-2 2-3 3-4"),
        ("g.txt", "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 3 2\n", "0-2"),
        ("igraph.net", '*Vertices 3\n2 "a&#34;"\n*Edges\n1 2\n2 3\n', '1-a" 3-a"'),
        ("g.net", "*Vertices 2\n1 x\n2 x\n*Edges\n1 2\n", "x#1-x#2"),
        ("g.csv", "from,to\na\x1b[2J,b\n", r"a\x1b[2J-b"),
    ],
)
def test_names_and_small_lists(tmp_path, name, content, expected):
    assert edges(written(tmp_path, name, content)) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.edgelist", "a b {}\nNew York b {}\n", "line 2 .* not two names"),
        ("g.txt", "New York Los Angeles\nNew York San Diego\n", "may not be the ends"),
        ("g.txt", "a,1 b,2\nb,2 c,3\n", "may not be the ends"),
        ("g.txt", "[0, 0] [0, 1]\n[0, 1] [1, 1]\n", "within brackets"),
        ("g.txt", "a b c\nb d e\na c e\n", "may not be the ends"),
        ("g.txt", "1 2 5\n1 3 4\n2 3 1\n2 4 3\n4 5 2\n", "weights or a third end"),
        ("g.csv", "name,bus0,bus1,bus2\nA,gas,power,heat\n", "'bus2' holds a third end"),
        ("g.txt", "9 3\n1 2\n2 3\n3 7\n", "counts of nodes and edges"),
        ("g.txt", "4 4 3\n1 2 0.5\n2 3 0.5\n3 4 0.5\n", "counts of nodes and edges"),
        ("g.txt", "Network 2024\n1 2\n2 3\n", "header or an edge"),
        ("g.csv", "0,1\n101,102\n102,103\n", "header or an edge"),
        ("g.csv", "from,to\na,b\nb,c\nTotal,2\n", "footer"),
        ("g.csv", "user,film\n1,1\n1,2\n2,2\n", "two kinds of node"),
        ("g.csv", "x,y\n3.5,1.25\n2.5,4.75\n5.5,6.5\n", "table of positions"),
        ("g.csv", ",p,q\na,1,0\nb,0,1\nc,1,1\n", "no square matrix"),
        ("g.csv", ",p,q,r,s\n" + "".join(f"{i},.5,0,2,0\n" for i in range(5)), "is not known"),
        ("g.csv", "1,0,0,1\n1,1,0,0\n0,1,1,0\n0,0,1,1\n", "incidence"),
        ("g.csv", 'node,neighbours\na,"[b, c]"\nb,[a]\n', "list for an end|header or an edge"),
        ("g.csv", "from,to\n1.23457E+11,5\n", "lost digits"),
        ("g.csv", "from,to\nslack,2.0\n2,3.0\n", "one node or two"),
        ("g.csv", 'source,target\na,"[b, c]"\nb,[a]\n', "list for an end"),
        ("g.txt", "#x.py\n# GMT Mon Jan  4 2027\n#\n1 2\n2\n", "adjacency list from networkx"),
        ("g.csv", "from,src,to\na,b,b\nb,c,c\n", "several of its columns"),
        ("g.csv", "id,weight\n1,5\n2,7\n3,9\n", "is not known"),
        ("g.txt", "# from to\nsender receiver\na b\nb c\n", "header or an edge"),
        ("g.csv", "pipe,1,2\npipe,2,3\npipe,3,4\n", "may not be the ends"),
        ("g.csv", "Bern, Ost,Genf\nBern, Ost,Chur\n", "may not be the ends"),
        ("g.txt", "0.5 0.2\n0.2 0.5\n0.1 0.5\n", "no square matrix"),
        ("g.txt", "1 0\n1 1\n0 1\n", "no square matrix"),
        ("g.txt", "1 1 0 0\n0 1 1 0\n1 0 1 0\n0 0 1 1\n", "incidence"),
        ("g.csv", "from,to\n1,2\n2,3\nEdges,9\n", "footer"),
        ("g.csv", ",a,b,c\n0,0,1,0\n1,0,0,1\n2,0,0,0\n", "column 'a' but no row"),
        ("g.csv", ",a,b\na,0,inf\nb,1,0\n", "NaN or Inf"),
        ("g.net", VERTICES + "*Matrix\n0 1\n1 0\n", "not 3 × 3"),
        ("g.graphml", "<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("g.inp", WATER + "2 tank\n", "line 7 lacks an end"),
        ("g.inp", "[JUNCTIONS]\na\n", r"no \[PIPES"),
        ("g.net", "1 2\n2 3\n", r"\*Vertices"),
        ("g.net", VERTICES + "*Edges\n1 4\n", "ends at '4'"),
        ("g.net", VERTICES + "1 2\n2 3\n", "not numbered"),
        ("g.net", VERTICES + "*Edges\n1 2\n" + VERTICES, "one network alone"),
        ("g.net", "*Vertices 100000000000\n", "nodes"),
        ("g.graphml", graphml(NODES + '<edge source="pump" target="x"/>'), "ends at 'x'"),
        ("g.graphml", graphml(NODES + NODES), "2 nodes are named"),
        ("g.graphml", graphml(NODES + "<hyperedge/>"), "hyperedges"),
        ("g.inp", WATER + "[PMUPS]\n2 tank valve\n", "PMUPS"),
        ("g.inp", WATER.replace("tank", "é").encode("cp1252"), "UTF-8"),
        ("g.inp", WATER.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_reading_that_the_file_does_not_bear_out_is_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_graph_file(written(tmp_path, name, content))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("pipe,Left,Right\n1,pump,tank\n2,tank,valve\n", ["left", "Right"]),
        ("pipe,left,right\n1,pump,tank\n2,tank,valve\n", (2, 3)),
        ("Title\nbus0,bus1,bus2\nx,pump,tank\ny,tank,valve\n", "bus1, bus2"),
        ("P1,pump,tank\nP2,tank,valve\n", ["2", "3"]),
        ("# id left right\n1 pump tank\n2 tank valve\n", ["left", "right"]),
    ],
)
def test_the_user_may_give_the_ends(tmp_path, text, columns):
    assert edges(written(tmp_path, "g.csv", text), columns) == PATH


@pytest.mark.parametrize(
    ("name", "columns", "cause"),
    [
        ("g.csv", ["from", "too"], "first row holds from, to"),
        ("g.csv", [1, 3], "positions from 1 to 2"),
        ("g.csv", ["to", "To"], "Give two"),
        ("g.csv", [0, 1], "positions from 1 to 2"),
        ("g.csv", 1, "Give two"),
        ("g.csv", [0, 0], "Give two"),
        ("g.gml", [1, 2], "no table"),
    ],
)
def test_columns_that_do_not_fit_are_refused(tmp_path, name, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_graph_file(written(tmp_path, name, "from,to\na,b\n"), columns)


def test_one_line_says_how_a_file_was_read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "mcbench")
    read_graph_file(written(tmp_path, "lines.csv", "name,bus0,bus1,x\nA,a,b,1\nB,c,d,2\n"))
    read_graph_file(written(tmp_path, "g.csv", "0,1\n1,2\n"))
    read_square_matrix("Φ", written(tmp_path, "phi.csv", "a,b\n1,2\n3,4\n"))
    assert caplog.messages == [
        "Read lines.csv as an edge list (separator ','; from line 2; ends 'bus0' and 'bus1'; "
        "left out 'name', 'x'): 4 nodes (a, b, c, …) and 2 edges.",
        "lines.csv: dropped weights and other columns.",
        "Read g.csv as an edge list (separator ','; from line 1; no header; "
        "ends column 1 and column 2): 3 nodes (0, 1, 2) and 2 edges.",
        "g.csv: took line 1 (0, 1) for an edge, not a header.",
        "Read phi.csv as a 2 × 2 matrix of a, b.",
    ]


def test_a_networkx_graph_gets_the_same_warning(caplog):
    assert from_networkx(nx.path_graph([5, "5", (1, 2)])).names == [5, "5", (1, 2)]
    assert caplog.messages == []
    graph = from_networkx(nx.MultiDiGraph([(1, 2, {"weight": 3}), (2, 1), (2, 2)]))
    assert graph.edges.tolist() == [[0, 1]]
    assert caplog.messages == [
        "The graph: dropped direction, weights, 1 self-loop, 1 repeated edge."
    ]


@pytest.mark.parametrize("names", [None, ["c", "a", "b", "alone"]])
def test_a_stored_graph_reads_as_itself(tmp_path, caplog, names):
    graph = Graph.from_pairs(4, [[0, 2], [1, 2]], names)
    Store(tmp_path).write_graph(graph)
    assert read_graph_file(*tmp_path.glob("graphs/*.parquet")) == graph
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("nodes", "neighbours"),
    [([0, 1], [[1], []]), ([0, 1], [[2], [0]]), ([1, 0], [[1], [0]]), (["a"], [["a"]])],
)
def test_lists_of_neighbours_from_elsewhere_are_refused(tmp_path, nodes, neighbours):
    pq.write_table(pa.table({"node": nodes, "neighbours": neighbours}), tmp_path / "g.parquet")
    with pytest.raises(InputError):
        read_graph_file(tmp_path / "g.parquet")


@pytest.mark.parametrize("space", ["\xa0", "\u202f"])
@pytest.mark.parametrize(
    "text", ["from,to\nBus 1,Bus_2\nBus 2,Bus 3\n", "Bus 1\tBus_2\t{}\nBus 2\tBus 3\t{}\n"]
)
def test_a_no_break_space_in_a_name_is_a_space(tmp_path, text, space):
    path = written(tmp_path, "g.txt", text.replace("_", space))
    assert edges(path) == "Bus 1-Bus 2 Bus 2-Bus 3"


def test_a_no_break_space_separates_no_cells(tmp_path):
    assert edges(written(tmp_path, "g.txt", "J\xa01 J\xa02\nJ\xa02 J\xa03\n")) == "J 1-J 2 J 2-J 3"
    text = "[JUNCTIONS]\nJ_1 5\nJ_2_ 5\n[PIPES]\n1 J_1 J_2\n".replace("_", "\xa0")
    assert edges(written(tmp_path, "g.inp", text)) == "J\xa01-J\xa02"


@pytest.mark.parametrize("name", ["g.mtx", "g.txt"])
@pytest.mark.parametrize(("start", "end"), [("", "\r"), ("", "\r\n"), ("\ufeff", "\n")])
def test_matrix_market_may_have_any_line_ends(tmp_path, name, start, end):
    lines = ["%%MatrixMarket matrix coordinate real general", "% é", "900 900 899"]
    lines += [f"{node} {node + 1} 0.5" for node in range(1, 900)]
    graph = read_graph(written(tmp_path, name, start + end.join(lines) + end))
    assert nx.utils.graphs_equal(graph, nx.path_graph(900))


def test_sizes_are_checked_before_a_file_is_loaded(tmp_path, monkeypatch):
    for name in ("MAX_EDGES", "MAX_ENTRIES", "MAX_PARSED_BYTES"):
        monkeypatch.setattr(limits, name, 50)
    monkeypatch.setattr(stored_matrices, "MAX_MATRIX_ROWS", 50)
    pq.write_table(pa.table({"source": [1] * 51, "target": [2] * 51}), tmp_path / "rows.parquet")
    pq.write_table(pa.table({"node": [0], "neighbours": [[0] * 51]}), tmp_path / "lists.parquet")
    io.savemat(tmp_path / "g.mat", {"A": np.zeros((51, 51))})
    banner = "%%MatrixMarket matrix coordinate real general\n"
    for path, cause in [
        (tmp_path / "rows.parquet", "51 rows"),
        (tmp_path / "lists.parquet", "51 values"),
        (tmp_path / "g.mat", "2,601 entries"),
        (written(tmp_path, "g.txt.gz", gzip.compress(b"1 2\r" * 2000)), "more than 50 lines"),
        (written(tmp_path, "g.graphml", graphml(NODES)), "limit for this format"),
        (written(tmp_path, "a.mtx", f"{banner}9 9 {10**11}\n1 2 1\n"), "at most 40,000,000"),
        (written(tmp_path, "b.mtx", f"{banner}9 9 {10**7}\n1 2 1\n"), "more than it holds"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_graph_file(path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("graphml_nested_graph.graphml", "a-b b-c c-d d-e"),
        ("graphml_yed_open_group.graphml", "meter-well pump-tank tank-valve valve-well"),
        ("graphml_igraph_numeric_names.graphml", "101-102 101-106 102-103 103-104 104-105 105-106"),
        ("graphml_ids_from_1_labels_ignored.graphml", SIX),
        ("pajek_renamed_txt.txt", SIX),
        ("edges_pandas_header_0_1.csv", SIX),
        ("pypsa_lines.csv", SIX),
        ("edges_r_1e05_id.csv", "100000-100001 100000-99999 100001-99999"),
        ("epanet_singular_section.inp", "J1-J2 J1-R1 J2-J3 J3-R1"),
        ("epanet_cp1252_title.inp", "J1-J2 J1-R1 J2-J3"),
        ("bipartite_konect.edges", "L1-R1 L1-R2 L2-R2 L3-R1 L3-R3"),
    ],
)
def test_files_from_bug_reports(shared_data, name, expected):
    path = shared_data / "typed" / name
    assert edges(path) == expected
    assert nx.is_connected(read_graph(path))


def test_files_from_bug_reports_without_names(shared_data):
    cycle = read_graph(shared_data / "typed/networkx_edgelist_two_attributes.edgelist")
    assert nx.utils.graphs_equal(cycle, nx.cycle_graph(map(str, range(12))))
    for name in ("networkx_edgelist_names_with_spaces.edgelist", "incidence_matrix_of_tree.csv"):
        with pytest.raises(InputError):
            read_graph(shared_data / "typed" / name)
