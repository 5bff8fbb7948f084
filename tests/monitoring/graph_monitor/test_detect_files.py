"""`mcbench simulate` and `mcbench detect` on files as people bring them."""

import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mcbench
from mcbench.cli import detect as detect_command
from mcbench.cli import simulate as simulate_command
from mcbench.errors import InputError
from mcbench.monitoring.graph_monitor.example import write_example


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_example(folder, nodes=12, history=1500, frames=100, attacked=2)
    return folder


@pytest.fixture
def readings(demo):
    return pd.read_csv(demo / "readings.csv", parse_dates=["time"])


@pytest.fixture
def history(demo):
    return pd.read_csv(demo / "history.csv", parse_dates=["time"])


@pytest.fixture(scope="module")
def expected(demo):
    return mcbench.detect(demo / "readings.csv", demo / "graph.csv", demo / "history.csv").windows


def assert_same(windows, expected):
    assert_allclose(windows.p_value, expected.p_value)
    assert list(windows.suspects) == list(expected.suspects)
    assert list(windows.start) == list(expected.start)


def test_the_walk_through_finds_the_planted_attack(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulate_command.main(["out=demo", "graph.nodes=12"])
    detect_command.main(capsys.readouterr().out.splitlines()[-1].split()[2:])
    truth, out = pd.read_csv("demo/attack.csv"), tmp_path / "outputs" / "detect" / "readings"
    event = pd.read_csv(out / "events.csv").nlargest(1, "windows").iloc[0]
    assert set(event.suspects.split("; ")) == set(truth.node)
    assert event.start <= truth.start[0] < truth.end[0] <= event.end
    assert event.start in capsys.readouterr().out
    assert len(pd.read_csv(out / "windows.csv")) == 288 - 4
    assert (out / "index.html").read_text("utf-8").count("<img") == 3


SAVED = {
    "semicolons": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "dotted dates": lambda f: f.to_csv(index=False, date_format="%d.%m.%Y %H:%M"),
    "US dates": lambda f: f.to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
    "title": lambda f: "Plant 3\n\n" + f.to_csv(index=False).replace("\n", "\n\n"),
    "columns reversed": lambda f: f.iloc[:, ::-1].to_csv(index=False),
    "capitals": lambda f: f.rename(columns=str.upper).to_csv(index=False),
    "newest first": lambda f: f[::-1].to_csv(index=False),
    "shuffled": lambda f: f.sample(frac=1, random_state=0).to_csv(index=False),
    "overlapping exports": lambda f: pd.concat([f[:60], f[40:]]).to_csv(index=False),
    "more columns": lambda f: f.assign(ATT_FLAG=-999, state="ok", extra=0.5).to_csv(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_answer(demo, readings, expected, tmp_path, save):
    (tmp_path / "r.csv").write_text(save(readings))
    result = mcbench.detect(tmp_path / "r.csv", demo / "graph.csv", demo / "history.csv")
    assert_same(result.windows, expected)


def test_a_graph_without_names_takes_the_historys_columns(demo, readings, history, expected):
    graph = mcbench.read_graph(demo / "graph.csv")
    matrix = nx.to_numpy_array(graph, list(history.columns[1:]))
    result = mcbench.detect(readings.iloc[:, ::-1], nx.from_numpy_array(matrix), history)
    assert_same(result.windows, expected)


def test_readings_without_a_header_are_in_the_historys_order(readings, history):
    numbered = history.set_index("time").set_axis(map(str, range(12, 0, -1)), axis=1)
    named = readings.set_index("time").set_axis(numbered.columns, axis=1)
    bare, headed = (mcbench.detect(r, history=numbered) for r in (named.to_numpy(), named))
    assert_allclose(bare.windows.p_value, headed.windows.p_value)


def test_labels_are_left_out_unasked_and_others_by_name(readings, history):
    result = mcbench.detect(
        readings.assign(ATT_FLAG=1, Shift=[1, "night"] * 50),
        history=history.assign(ATT_FLAG=0),
        exclude="shift",
    )
    assert list(result.nodes.node) == list(history.columns[1:])
    assert re.search("labels or times: ATT_FLAG.*learned.*Shift", " ".join(result.notes))


def test_calendar_columns_and_a_second_clock_are_no_sensors(readings, history):
    def dated(frame):
        time = frame.time.dt
        return frame.assign(Day=time.day, hour=time.hour, epoch=frame.time.astype("int64"))

    result = mcbench.detect(dated(readings), history=dated(history), exclude=None)
    assert_same(result.windows, mcbench.detect(readings, history=history).windows)


def test_a_column_taken_for_station_names_can_be_excluded(readings, history):
    readings["device"] = ["main", "spare"] * 50
    with pytest.raises(InputError, match="Pivot"):
        mcbench.detect(readings, history=history)
    assert len(mcbench.detect(readings, history=history, exclude="Device").nodes) == 12


def test_positions_link_each_sensor_to_its_nearest(readings, history, tmp_path):
    places = pd.DataFrame({"name": history.columns[1:], "x": 1.5 ** np.arange(12), "y": 0.5})
    places.to_csv(tmp_path / "places.csv", index=False)
    result = mcbench.detect(readings, tmp_path / "places.csv", history, graph_neighbours=1)
    assert nx.utils.edges_equal(result.graph.to_networkx().edges, nx.path_graph(places.name).edges)


def test_nodes_without_readings_are_listed(demo, readings, history):
    readings = readings.drop(columns="n01").assign(n02=np.nan)
    result = mcbench.detect(readings, demo / "graph.csv", history.drop(columns="n03"))
    assert list(result.nodes.node.sort_values()) == ["n02", *history.columns[4:]]
    assert re.search("no column: n03.*no readings: n01", " ".join(result.notes))
    assert list(result.events.query("kind == 'dead'").suspects) == [["n02"]]


def test_prediction_starts_anew_after_a_long_gap(demo, readings, expected):
    windows = mcbench.detect(
        readings.drop(range(20, 30)), demo / "graph.csv", demo / "history.csv"
    ).windows
    assert list(windows.end) == [
        end for end in expected.end if end not in set(readings.time[20:30])
    ]
    assert list(windows.start[16:21]) == [readings.time[30]] * 4 + [readings.time[31]]
    assert windows.p_value.notna().all()
    assert not windows.alarm[16:21].any()
    assert_same(windows[:16], expected[:16])


def test_the_history_settles_the_order_of_day_and_month(readings, history, tmp_path):
    files = tmp_path / "r.csv", None, tmp_path / "h.csv"
    readings["time"] += pd.Timedelta(days=16)  # 2 April
    for spelling in ("%d/%m/%y %H:%M", "%m/%d/%y %H:%M"):
        readings.to_csv(files[0], index=False, date_format=spelling)
        history.to_csv(files[2], index=False, date_format=spelling)
        assert mcbench.detect(*files).windows.start[0] == readings.time[1]
    with pytest.raises(InputError, match="--day-first"):
        mcbench.detect(files[0], history=history)
    assert mcbench.detect(files[0], history=history, day_first=True).windows.start[0].month == 2


def test_a_short_history_is_refused_with_figures_that_work(readings, history):
    with pytest.raises(InputError, match="too short") as refusal:
        mcbench.detect(readings, history=history[:200])
    pfa, frames = re.search(r"supports is (0\.\d+).* least (\d+)", str(refusal.value)).groups()
    assert float(pfa) == pytest.approx(2 / (0.43 * 200 - 3 + 1), rel=0.05)
    assert mcbench.detect(readings, history=history[:200], pfa=float(pfa)).windows.alarm.any()
    assert mcbench.detect(readings, history=history[: int(frames)]).windows.alarm.any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: {"readings": r[:4]}, "4 frames .* needs 5"),
        (lambda r: {"readings": r[::2]}, "every 600 s .* every 300 s"),
        (lambda r: {"readings": r.set_index("time").add_prefix("x")}, "No column of the readings"),
        (lambda r: {"readings": r.iloc[:, 2:].to_numpy()}, "11 columns .* but 12"),
        (lambda r: {"readings": r.iloc[:, 1:].melt(var_name="TagName")}, "tells the time"),
        (lambda r: {"readings": pd.concat([r.assign(site="a"), r.assign(site="b")])}, "Pivot"),
        (lambda r: {"readings": r.iloc[:, 1:], "step": "5min"}, "has no times"),
        (lambda r: {"step": "often"}, "give a duration"),
        (lambda r: {"attack": "steady"}, "Unknown attack"),
        (lambda r: {"readings": r.set_index("time").T}, "are times .* Transpose"),
        (lambda r: {"graph": nx.path_graph(5)}, "12 columns .* but 5"),
        (lambda r: {"graph": nx.complete_graph(12), "constraint": "clustered"}, "No set"),
        (lambda r: {"exclude": "n1"}, "Unknown column to exclude 'n1'"),
        (lambda r: {"history": None}, "Give a clean history"),
        (lambda r: {"attack": "moving"}, "needs a known model"),
        (lambda r: {"sigma": 1}, "give one of them"),
        (lambda r: {"history": None, "sigma": 1, "phi": np.ones((2, 3))}, "no square matrix"),
        (lambda r: {"pfa": 5}, "pfa is 5"),
        (lambda r: {"max_cut": 2}, "max_cut=2 needs constraint=clustered"),
        (lambda r: {"exclude_times": "02.05.2024"}, "like 2024-05-02/2024-05-03"),
        (lambda r: {"exclude_times": "2000-01/2100-01"}, "leaves no row"),
        (lambda r: {"history": [r, r.set_index("time").add_prefix("x")]}, "same names in all"),
        (lambda r: {"history": [r, r[::2]]}, "every 600 s"),
    ],
)
def test_bad_input_is_refused_with_the_cause(readings, history, change, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        mcbench.detect(**{"readings": readings, "history": history} | change(readings))


def test_only_its_own_unchanged_files_are_replaced(demo, tmp_path):
    write_example(tmp_path, nodes=5, history=10, frames=10)
    write_example(tmp_path, nodes=6, history=10, frames=10)
    assert pd.read_csv(tmp_path / "history.csv").shape == (10, 7)
    for name in ("history.csv", "events.csv"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"already holds history\.csv,"):
        write_example(tmp_path)
    with pytest.raises(InputError, match=r"already holds events\.csv,"):
        mcbench.detect(demo / "readings.csv", history=demo / "history.csv", out=tmp_path)
    assert (tmp_path / "history.csv").read_text() == (tmp_path / "events.csv").read_text() == "mine"


def test_quiet_readings_give_a_page_and_a_refusal_leaves_no_folder(readings, history, tmp_path):
    result = mcbench.detect(readings[:10], history=history, out=tmp_path / "quiet")
    assert result.events.empty
    assert "No events" in result.page.read_text("utf-8")
    with pytest.raises(InputError):
        mcbench.detect(readings[:2], history=history, out=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_several_files_are_one_history_in_any_order(demo, history, expected, tmp_path, capsys):
    history[700:].iloc[:, ::-1].to_csv(tmp_path / "late.csv", index=False)
    history[:750].rename(columns=str.upper).to_csv(tmp_path / "early.csv", index=False)
    parts = [tmp_path / "late.csv", tmp_path / "early.csv"]
    windows = mcbench.detect(demo / "readings.csv", demo / "graph.csv", parts).windows
    assert_allclose(windows.score, expected.score, atol=1e-4)
    files = [demo / "readings.csv", "--history", parts[0], "--history", parts[1]]
    options = ["--graph", demo / "graph.csv", "--out", tmp_path / "out", "--json"]
    detect_command.main(list(map(str, files + options)))
    assert json.loads(capsys.readouterr().out)["score"] == pytest.approx(windows.score.max())


@pytest.mark.slow
def test_the_options_for_files_reach_the_readers(demo, readings, history, tmp_path, capsys):
    readings = readings.astype({"n01": object})
    readings.loc[[7, 8], "n01"] = "I/O Timeout"
    for name, table in (("r.csv", readings), ("h.csv", history)):
        table = table.assign(logged=table.time + pd.Timedelta(days=1))
        table.to_csv(tmp_path / name, index=False)
    edges = pd.read_csv(demo / "graph.csv").set_axis(["a", "b"], axis=1)
    edges.assign(source="x", target="y").to_csv(tmp_path / "g.csv", index=False)
    line = (
        f"{tmp_path}/r.csv --history {tmp_path}/h.csv --graph {tmp_path}/g.csv --out {tmp_path}/o"
    )
    options = "--graph-columns a b --time logged --constraint connected --json --missing"
    detect_command.main([*line.split(), *options.split(), "I/O Timeout"])
    events, graph = json.loads(capsys.readouterr().out)["events"], nx.Graph(edges.values.tolist())
    assert events and all(event["start"].startswith("2025-03-18") for event in events)
    assert all(nx.is_connected(graph.subgraph(event["suspects"])) for event in events)
    assert pd.read_csv(tmp_path / "o/nodes.csv", index_col=0).missing["n01"] == 2
