"""`dc` and a given H, against their maths written out with dense matrices."""

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcbench
from mcbench.files.graphs import read_graph_file
from mcbench.simulation.measurements.grid import dc_matrix
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from tests.helpers import grids
from tests.helpers.draws import trials

H = grids.dense_matrix()
DC = {"measurement": "dc", "targets": [7, 6], "max_nodes": 2}


@pytest.fixture
def case(tmp_path):
    return grids.write_case(tmp_path)


def views(scenario, source, count):
    """All that detectors may read of the same trials, with the trials first."""

    def read(source, basis):
        seen = source(trials(count))
        return seen.readings(), seen.frames(), seen.sums(), seen.matched(), seen.unexplained(basis)

    return [np.array(view, float).T for view in jax.jit(read)(source, scenario.meters.basis)]


def assert_linear_model(scenario, matrix, sigma, over_frames=None, count=20_000):
    """The readings are Ho plus noise of this covariance, and every summary is theirs."""
    frames, onr = scenario.settings.frames, scenario.onrs[0]
    over_frames = np.eye(frames) if over_frames is None else over_frames
    z, scores, sums, matched, unexplained = views(scenario, scenario.attacked(onr), count)
    drawn = scenario.instances
    signals = drawn.as_matrix(matrix.shape[1]).toarray().reshape(len(drawn), frames, -1) @ matrix.T
    wanted = scenario.settings.snr * drawn.cells
    signals *= np.sqrt(wanted / np.square(signals).sum(axis=(1, 2)))[:, None, None]
    signals = signals[np.arange(count) % len(drawn)]

    whole = np.kron(over_frames, sigma)
    white = np.linalg.solve(np.linalg.cholesky(whole), (z - signals).reshape(count, -1).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=5 / count**0.5)
    np.testing.assert_allclose(np.cov(white), np.eye(len(whole)), atol=6 / count**0.5)

    weighted = np.linalg.solve(sigma, matrix)
    deviations = np.sqrt((weighted * matrix).sum(axis=0))
    np.testing.assert_allclose(scores, z @ weighted / np.maximum(deviations, 1e-30), atol=2e-3)
    np.testing.assert_allclose(sums, scores.sum(axis=1) / frames**0.5, atol=1e-4)
    filters = np.linalg.solve(whole, signals.reshape(count, -1).T).T.reshape(z.shape)
    deflections = np.sqrt((filters * signals).sum(axis=(1, 2)))
    np.testing.assert_allclose(matched, (filters * z).sum(axis=(1, 2)) / deflections, atol=2e-3)
    left = z - z @ (matrix @ np.linalg.pinv(matrix))
    np.testing.assert_allclose(unexplained, np.square(left).sum(axis=(1, 2)), rtol=1e-3)


def test_h_has_the_injections_and_then_the_flows(case):
    np.testing.assert_allclose(dc_matrix(read_graph_file(case)).toarray(), H)


@pytest.mark.parametrize("name", ["case118", "case2869pegase"])
def test_h_is_that_of_pypower(name, shared_data):
    make_b = pytest.importorskip("pypower.makeBdc").makeBdc
    text = (shared_data / f"graphs/{name}.m").read_text()

    def table(field):
        lines = text.split(f"mpc.{field} = [")[1].split("];")[0].strip().splitlines()
        return np.array([line.split(";")[0].split() for line in lines], float)

    bus, branch = table("bus"), table("branch")
    position = {number: index for index, number in enumerate(bus[:, 0])}
    branch[:, :2], bus[:, 0] = np.vectorize(position.get)(branch[:, :2]), range(len(bus))
    injections, flows, *_ = make_b(100, bus, branch)
    ours = dc_matrix(read_graph_file(shared_data / f"graphs/{name}.m"))
    assert abs(ours[: len(bus)] - injections).max() < 1e-9
    assert abs(ours[len(bus) :] - flows[branch[:, 10] > 0]).max() < 1e-9


@pytest.mark.parametrize("route", ["auto", "full"])
@pytest.mark.parametrize("load_noise", [0, 3])
def test_dc_draws_its_model(case, route, load_noise):
    settings = Settings(
        graph=case, **DC, attack="random", snr=30, frames=2, load_noise=load_noise, route=route
    )
    assert_linear_model(Scenario(settings), H, grids.covariance(H, load_noise))


def test_a_given_h_draws_its_model_in_coloured_noise(tmp_path):
    rng = np.random.default_rng(0)
    matrix, root = rng.normal(size=(6, 4)) * 1e6, rng.normal(size=(6, 12))
    sigma = root @ root.T
    np.save(tmp_path / "sigma.npy", sigma)
    noise = {"noise": "colored", "covariance": tmp_path / "sigma.npy", "time_correlation": 0.5}
    settings = Settings(graph=nx.path_graph(4), measurement=matrix, snr=5, frames=2, **noise)
    over_frames = np.array([[1, 0.5], [0.5, 1]])
    assert_linear_model(Scenario(settings), matrix, sigma * 6 / np.trace(sigma), over_frames)


@pytest.mark.slow
def test_float32_keeps_the_scores_of_a_large_grid(shared_data):
    graph = shared_data / "graphs/case2869pegase.m"
    scenario = Scenario(Settings(graph=graph, measurement="dc", snr=100, frames=1, instances=2))
    z, scores, _, _, unexplained = views(scenario, scenario.attacked(scenario.onrs[0]), 16)
    meters = scenario.meters
    b = meters.matrix.T @ meters.weighted(z[:, 0].T)
    np.testing.assert_allclose(scores[:, 0], b.T / meters.deviations, atol=1e-3)
    assert stats.kstest(scores.ravel()[::50], "norm").pvalue > 1e-3
    assert stats.kstest(unexplained, "chi2", (7451 - 2868,)).pvalue > 1e-3


def test_h_from_a_file_is_matched_by_name_and_known_by_its_content(tmp_path):
    frame = pd.DataFrame([[1.5, 0, 2], [0, 3, 4]], index=["m1", "m2"], columns=["c", "A", "b"])
    frame.rename_axis("meter").to_csv(tmp_path / "H.csv")
    expected = np.array([[0, 2, 1.5], [3, 4, 0]])
    from_file, from_frame, other = (
        Scenario(Settings(graph=nx.path_graph("abc"), measurement=given))
        for given in (str(tmp_path / "H.csv"), frame, 2 * expected)
    )
    np.testing.assert_array_equal(from_file.measurement_matrix.toarray(), expected)
    assert (from_file.config["measurement"], from_file.config["meters"]) == ("H.csv", 2)
    assert from_file.config["measurement_hash"] == from_frame.config["measurement_hash"]
    assert other.config["measurement"] != from_frame.config["measurement"]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("header", [[1, 2, 3, 4, 5], [4, 1, 5, 2, 3], [30, 7, 101, 9, 12]])
def test_a_header_of_the_nodes_numbers_names_the_columns_of_h(tmp_path, header, index):
    nodes = [sorted(header)[at] for at in (2, 0, 1, 4, 3)]
    frame = pd.DataFrame(np.arange(35).reshape(7, 5) / 4, columns=header)
    frame.to_csv(tmp_path / "H.csv", index=index)
    scenario = Scenario(Settings(graph=nx.path_graph(nodes), measurement=tmp_path / "H.csv"))
    np.testing.assert_array_equal(scenario.measurement_matrix.toarray(), frame[nodes])


def test_a_matrix_without_names_is_not_silently_laid_on_nodes_out_of_order(case, caplog):
    graph = nx.Graph([(1, 2), (1, 10), (2, 3)])
    with pytest.raises(mcbench.InputError, match=r"no names for its columns.* 10 before 3"):
        Scenario(Settings(graph=graph, measurement=np.eye(4)))
    Scenario(Settings(graph=nx.path_graph([1, 2, 3, 10]), dynamics=np.eye(4) / 2))
    assert not caplog.text
    Scenario(Settings(graph=graph, dynamics=np.eye(4) / 2))
    assert "Φ has no names" in caplog.text
    in_a_case = Scenario(Settings(graph=case, measurement=H, targets=[7]))
    np.testing.assert_array_equal(in_a_case.measurement_matrix.toarray(), H)


def test_direct_leaves_no_trace_in_a_points_name():
    config = Scenario(Settings(nodes=12)).config
    assert not {"measurement", "load_noise", "meters"} & set(config)


def test_users_functions_get_h_and_the_weights(case):
    seen = {}

    def spy(z, H, adjacency, graph):
        seen.update(z=z, H=H, adjacency=adjacency, graph=graph)
        return z[:, 0, 0], np.full((len(z), 1), 3)

    row = mcbench.run(graph=case, **DC, detectors=spy, snr=1, trials=100, pfa=0.1).iloc[0]
    assert seen["z"].shape[1:] == (4, 15) and (row.precision, row.recall) == (1, 0.5)
    np.testing.assert_allclose(seen["H"].toarray(), H)
    np.testing.assert_allclose(seen["adjacency"].toarray(), np.diag(np.diag(H)) - H[:7])
    assert not nx.is_weighted(seen["graph"])


def test_a_sample_has_the_meters_and_marks_the_buses(case):
    z, attacked, _ = mcbench.sample(50, graph=case, **DC, snr=1e6)
    assert z.shape == (50, 4, 15) and (attacked == np.isin(grids.BUSES, [7, 6])).all()
    signal = H @ attacked[0, 0]
    np.testing.assert_allclose(z[0, 0], signal * 2e6**0.5 / np.linalg.norm(signal), atol=10)


def test_a_run_links_sensors_by_their_positions(tmp_path):
    (tmp_path / "sites.csv").write_text("name,x,y\na,0.5,0\nb,1.5,0\nc,3.5,0\nd,7.5,0\n")
    scenario = Scenario(Settings(graph=tmp_path / "sites.csv", neighbours=1))
    assert scenario.graph.edges.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert scenario.config["neighbours"] == 1


def on_a_meter(rng, H, frames):
    return np.ones((frames, 1)) * (np.arange(H.shape[0]) == 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": "grid", "targets": None}, "needs the branches' reactances"),
        ({"measurement": "ac"}, "Unknown measurement 'ac'"),
        ({"measurement": "direct", "load_noise": 2}, "needs measurement=dc"),
        ({"measurement": H, "load_noise": 2}, "needs measurement=dc"),
        ({"load_noise": -1}, "measurement.load_noise is -1"),
        ({"measurement": H.T}, "7 × 15, but the graph has 7 nodes"),
        ({"measurement": H * np.nan}, "blank, NaN or infinite"),
        ({"measurement": H, "noise": "colored"}, "graph_correlation has no meaning"),
        ({"noise": "colored"}, "no meaning with measurement=dc"),
        ({"link_failure": 0.1}, "only measurement=direct reads"),
        ({"targets": [40]}, "change no reading"),
        ({"targets": grids.BUSES[:6], "max_nodes": 6}, "change no reading"),
        ({"detectors": "bayes"}, "needs measurement=direct"),
        ({"detectors": "residual", "measurement": "direct"}, "needs more meters"),
        ({"detectors": "residual", "measurement": np.eye(7)}, "needs more meters"),
        ({"detectors": "oracle", "attack": on_a_meter, "targets": None}, "on meters has none"),
        ({"attack": on_a_meter, "targets": None, "measurement": np.eye(7)}, "which is square"),
        ({"attack": lambda rng: np.ones((4, 15)), "targets": None}, r"which is \(4, 7\)\.$"),
        ({"neighbours": 3, "graph": "grid"}, "graph.neighbours needs a file"),
    ],
)
def test_a_combination_without_a_meaning_is_refused(case, arguments, message):
    with pytest.raises(mcbench.InputError, match=message):
        mcbench.run(**{"graph": case} | DC | arguments)
