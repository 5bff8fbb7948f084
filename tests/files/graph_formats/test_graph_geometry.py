"""Graphs from positions and distances, lines out of service, and grids in other formats."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import kneighbors_graph

from mcbench.errors import InputError
from mcbench.files.graphs import read_graph, read_graph_file

POINTS = np.random.default_rng(0).uniform(0, 50, (14, 2)).round(3)
NAMES = [f"s{sensor}" for sensor in range(14)]
PLACES = pd.DataFrame(POINTS, NAMES, ["x", "y"])
DISTANCES = pd.DataFrame(cdist(POINTS, POINTS), NAMES, NAMES)
LONG = DISTANCES.stack().rename_axis(["from", "to"]).rename("km").reset_index()
WRITERS = {
    "indexed.csv": PLACES.to_csv,
    "bare.csv": lambda p: PLACES.to_csv(p, index=False),
    "german.csv": lambda p: PLACES.to_csv(p, sep=";", decimal=",", header=["X (m)", "Y (m)"]),
    "more.csv": lambda p: PLACES.assign(value=3, station=NAMES).reset_index(drop=True).to_csv(p),
    "places.parquet": PLACES.to_parquet,
    "names.txt": lambda p: PLACES.to_csv(p, sep=" ", header=False),
    "numbers.txt": lambda p: np.savetxt(p, np.c_[np.arange(14), POINTS]),
    "points.txt": lambda p: np.savetxt(p, POINTS),
    "unnamed.csv": lambda p: pd.DataFrame(POINTS).to_csv(p, index=False),
    "unnamed_indexed.csv": lambda p: pd.DataFrame(POINTS).to_csv(p),
    "heights.txt": lambda p: np.savetxt(p, np.c_[POINTS, np.ones(14)]),
    "commented.txt": lambda p: np.savetxt(p, POINTS, header="easting northing"),
    "matrix.csv": DISTANCES.to_csv,
    "triangle.txt": lambda p: np.savetxt(p, np.triu(DISTANCES)),
    "matrix.mat": lambda p: io.savemat(p, {"D": DISTANCES.to_numpy()}),
    "long.csv": lambda p: LONG.to_csv(p, index=False),
    "stacked.csv": lambda p: DISTANCES.stack().reset_index().to_csv(p, index=False),
    "long.txt": lambda p: LONG[LONG["from"] < LONG["to"]].to_csv(p, index=False, header=False),
}


def nearest(distances, neighbours):
    links = kneighbors_graph(np.asarray(distances), neighbours, metric="precomputed")
    return set(map(frozenset, nx.Graph(links).edges))


def edges(graph):
    return {frozenset(int(str(node).lstrip("s")) for node in edge) for edge in graph.edges}


def written(tmp_path, text, name="g.csv"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize("name", WRITERS)
def test_each_sensor_is_linked_to_its_nearest_or_the_file_is_refused(tmp_path, caplog, name):
    WRITERS[name](path := tmp_path / name)
    for neighbours in (1, 4):
        assert edges(read_graph(path, neighbours=neighbours)) == nearest(DISTANCES, neighbours)
    assert caplog.messages == []
    with pytest.raises(InputError, match=r"graph\.neighbours"):
        read_graph(path)


def test_latitude_and_longitude_give_distances_on_the_globe(tmp_path):
    degrees = np.random.default_rng(1).uniform([60, -180], [89, 180], (40, 2))
    pd.DataFrame(degrees[:, ::-1], columns=["stop_lon", "Latitude"]).to_csv(tmp_path / "g.csv")
    expected = nearest(haversine_distances(np.radians(degrees)), 3)
    assert edges(read_graph(tmp_path / "g.csv", neighbours=3)) == expected


def test_sensors_at_one_place_are_each_others_nearest(tmp_path):
    points = np.array([[0, 0], [0, 0], [1, 0.5], [1.2, 0.5], [5, 5], [5, 5.5], [5, 7]])
    np.savetxt(tmp_path / "points.txt", points)
    np.savetxt(tmp_path / "matrix.txt", cdist(points, points))
    for path in tmp_path.iterdir():
        assert read_graph_file(path, neighbours=1).edges.tolist() == [
            [0, 1],
            [2, 3],
            [4, 5],
            [5, 6],
        ]


def test_pairs_without_a_distance_are_never_linked(tmp_path):
    path = written(tmp_path, "from,to,cost\n0,1,5\n0,2,1\n0,3,2\n1,3,1\n4,5,9\n")
    assert edges(read_graph(path, neighbours=1)) == set(map(frozenset, [(0, 2), (1, 3), (4, 5)]))


def test_given_ends_make_a_complete_graph_with_a_warning(tmp_path, caplog):
    LONG.to_csv(tmp_path / "g.csv", index=False)
    assert len(read_graph(tmp_path / "g.csv", ["from", "to"]).edges) == 14 * 13 / 2
    assert "took nearly every pair" in caplog.text


@pytest.mark.parametrize(
    ("text", "neighbours", "cause"),
    [
        ("id,x,y\na,1,2\nb,3,4\nc,5,6\n", 3, "at most 2 neighbours"),
        ("id,x,y\na,1,2\nb,3,4\nc,5,6\n", 0, "neighbours is 0"),
        ("id,x,y\na,1,2\nb,,4\nc,5,6\n", 1, "line 3 holds no position"),
        ("id,x,y\na,1,2\n,3,4\nc,5,6\n", 1, "line 3 has no name"),
        ("id,x,y\na,1,2\na,3,4\nc,5,6\n", 1, "2 nodes are named 'a'"),
        ("id,x,y\n", 1, "fewer than two"),
        ("id,lat,lon\na,10,2\nb,130,4\nc,5,6\n", 1, "line 3 .* degrees"),
        ("from,to\na,b\nb,c\n", 1, "without positions or distances"),
        (",a,b,c\na,1,0.5,0.2\nb,0.5,1,0\nc,0.2,0,1\n", 1, "no distances"),
    ],
)
def test_bad_geometry_is_refused(tmp_path, text, neighbours, cause):
    with pytest.raises(InputError, match=cause):
        read_graph(written(tmp_path, text), neighbours=neighbours)


@pytest.mark.parametrize(
    ("heading", "live", "dead"),
    [
        ("in_service", "True", "False"),
        ("BR_STATUS", "1.0", "0.0"),
        ("Status", "", "Out of service"),
        ("out of service", "no", "yes"),
    ],
)
def test_lines_out_of_service_are_no_edges(tmp_path, caplog, heading, live, dead):
    text = f"from,to,{heading},weight\na,b,{live},2\nb,a,{dead},7\nb,c,{dead},\n"
    graph = read_graph_file(written(tmp_path, text))
    assert graph.weights.toarray().tolist() == [[0, 2, 0], [2, 0, 0], [0, 0, 0]]
    assert "2 out-of-service lines" in caplog.text


def test_a_status_in_other_words_keeps_the_lines_with_a_warning(tmp_path, caplog):
    graph = read_graph(written(tmp_path, "from,to,status\na,b,Open\nb,c,Closed\n"))
    assert len(graph.edges) == 2 and "kept all lines, as 'status' holds 'Open'" in caplog.text


@pytest.mark.parametrize(
    ("name", "conversion"), [("net.json", "to_mpc"), ("grid.RAW", "psse2mpc"), ("", "branches")]
)
def test_other_formats_of_grids_are_refused_with_a_conversion(tmp_path, name, conversion):
    written(tmp_path, "x", name or "buses.csv")
    with pytest.raises(InputError, match=conversion):
        read_graph(tmp_path / name)


def test_typed_files_of_twelve_sensors(shared_data):
    graphs = []
    for name in (
        "positions_no_header.txt",
        "positions_lat_lon.csv",
        "distance_matrix.csv",
        "distances_all_pairs.csv",
    ):
        with pytest.raises(InputError, match=r"graph\.neighbours"):
            read_graph(shared_data / "typed" / name)
        graphs.append(read_graph(shared_data / "typed" / name, neighbours=3))
    assert [len(graph) for graph in graphs] == [12] * 4
    assert edges(graphs[2]) == edges(graphs[3])
    path = read_graph(shared_data / "typed/lines_out_of_service.csv")
    assert nx.utils.graphs_equal(path, nx.path_graph("01234"))
