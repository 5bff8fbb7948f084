"""A monitor in service: rows as they come, files that overlap, and its saved state."""

import json
import logging
import subprocess
import sys
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from pandas.testing import assert_frame_equal

import mcbench
from mcbench import Monitor
from mcbench.errors import InputError
from tests.helpers.paths import STORED
from tests.helpers.sensor_ring import (
    HISTORY,
    NAMES,
    PHI,
    RING,
    UNITS,
    recording,
    scheduled_call,
    states,
)


def plant(table, start):
    """With a daily cycle, a meter and a constant valve."""
    hours = start + np.arange(len(table))
    meter = 2 * hours + np.sin(hours**2.0) / 2
    return table.assign(s1=table.s1 + 30 * np.sin(2 * np.pi * hours / 24), meter=meter, valve=1.0)


PLANT = plant(HISTORY[:2400], 0)


@pytest.fixture(scope="module")
def readings():
    """Something of all that a monitor carries from row to row."""
    table = plant(recording(220, 1, {7: 6}), 2400).round(1)
    table.iloc[20:45, 2] = table.iloc[20, 2]
    table.iloc[30:90, 3] = np.nan
    table.iloc[150:160] = table.iloc[150].to_numpy()
    table.iloc[180, -1] = 0
    return table.drop(table.index[195:200])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    file = tmp_path_factory.mktemp("monitor") / "plant.npz"
    Monitor.fit(PLANT).save(file)
    return file


@pytest.fixture(scope="module")
def expected(readings):
    windows = mcbench.detect(readings, history=PLANT).windows
    assert {"offset", "stuck", "dead", "frozen"} <= set(windows.kind)
    return windows


def assert_same(parts, expected):
    found = pd.concat([part for part in parts if len(part)], ignore_index=True)
    assert_frame_equal(found, expected, rtol=1e-6)


ONE_ROW = {
    "frame": lambda table, at: table[at : at + 1],
    "series": lambda table, at: table.iloc[at],
    "dictionary": lambda table, at: {"time": table.index[at], **table.iloc[at, ::-1]},
    "JSON": lambda table, at: {"time": table.index[at].isoformat(), **table.iloc[at]},
}


@pytest.mark.parametrize("row", ONE_ROW.values(), ids=ONE_ROW)
def test_one_row_at_a_time_gives_the_windows_of_one_call(saved, readings, expected, row):
    monitor = Monitor.load(saved)
    assert_same([monitor.update(row(readings, at)) for at in range(len(readings))], expected)


def test_chunks_that_overlap_and_saves_between_them_change_nothing(
    saved, readings, expected, tmp_path
):
    rng, monitor, parts = np.random.default_rng(0), Monitor.load(saved), []
    for start, stop in pairwise([0, 1, 3, *np.sort(rng.integers(4, 215, 14)), 215, 215]):
        parts.append(monitor.update(readings[max(start - rng.integers(30), 0) : stop]))
        monitor.save(tmp_path / "plant.npz")
        monitor = Monitor.load(tmp_path / "plant.npz")
    assert_same(parts, expected)
    assert monitor.update(readings[:50]).empty


@pytest.mark.parametrize("window", [1, 7])
def test_rows_without_times_may_overlap_too(window):
    x, history = recording(130, 1, {7: 6}).to_numpy(), HISTORY[:1000].to_numpy()
    monitor = Monitor.fit(history, window=window)
    parts = [monitor.update(rows) for rows in (x[0], x[1:40], x[30:70], x[70], x[:130])]
    assert_same(parts, mcbench.detect(x, history=history, window=window).windows)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_the_night_when_clocks_go_back_is_judged_once(zone, tmp_path):
    times = pd.date_range(end="2023-10-29 06:00", periods=1060, freq="10min", tz="Europe/Berlin")
    table = HISTORY[:1060].set_axis(times if zone else times.tz_localize(None))
    monitor, parts = Monitor.fit(table[:1000]), []
    for at in range(1000, 1060):
        parts.append(monitor.update(table[max(at - at % 2, 1000) : at + 1]))
    monitor.save(tmp_path / "plant.npz")
    assert Monitor.load(tmp_path / "plant.npz").update(table[1000:]).empty
    assert_same(parts, mcbench.detect(table[1000:], history=table[:1000]).windows)


def test_a_known_model_is_saved_and_takes_the_names_of_its_first_rows(tmp_path):
    noise = np.random.default_rng(0).standard_normal((60, 12))
    noise[30:, 4] += 5
    table = pd.DataFrame(states(noise), columns=NAMES)
    monitor = Monitor.fit(phi=PHI, sigma=1, pfa=0.02)
    first = monitor.update(table[:20])
    monitor.save(tmp_path / "known.npz")
    second = Monitor.load(tmp_path / "known.npz").update(table.iloc[20:, ::-1])
    assert_same([first, second], mcbench.detect(table, phi=PHI, sigma=1, pfa=0.02).windows)


def test_many_sensors_in_blocks_and_groups_with_any_names(tmp_path, monkeypatch):
    graph, rng = nx.grid_2d_graph(10, 10), np.random.default_rng(0)
    history, x = rng.standard_normal((600, 100)), rng.standard_normal((100, 100))
    x[50:, 23] += 8
    expected = mcbench.detect(x, graph, history)
    assert expected.strongest_events(1).suspects.item() == [(2, 3)]
    Monitor.fit(history, graph).save(tmp_path / "grid.npz")
    monkeypatch.setattr("mcbench.monitoring.graph_monitor.series.block_length", lambda _: 7)
    assert_same([Monitor.load(tmp_path / "grid.npz").update(x)], expected.windows)


def test_a_refused_call_leaves_the_monitor_as_it_was(saved, readings, expected):
    monitor = Monitor.load(saved)
    first = monitor.update(readings[:100])
    for rows, cause in [
        (readings[100:].to_numpy(), "no times .* earlier rows had dates"),
        (readings[100::2], "every 7200 s"),
        (readings[100:].add_prefix("x"), "No column"),
    ]:
        with pytest.raises(InputError, match=cause):
            monitor.update(rows)
    assert_same([first, monitor.update(readings[100:])], expected)


def test_the_file_has_a_version_and_no_pickle_and_replaces_no_other(saved, tmp_path):
    with np.load(saved, allow_pickle=False) as file:
        arrays = dict(file)
    assert arrays["version"] == 2
    np.savez(tmp_path / "newer.npz", **arrays | {"version": 3})
    np.savez(tmp_path / "other.npz", x=1)
    (tmp_path / "cut.npz").write_bytes(saved.read_bytes()[:9000])
    causes = {"newer": "version 3", "other": "no monitor", "cut": "damaged", "none": "no file"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Monitor.load(tmp_path / f"{name}.npz")
    with pytest.raises(InputError, match="is no monitor"):
        Monitor.load(saved).save(tmp_path / "other.npz")
    assert list(np.load(tmp_path / "other.npz")) == ["x"]


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: scheduled_call(capsys, *line.split())


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%Y%m%d%H%M"])
def test_a_scheduled_job_gives_one_row_a_call(call, spelling, tmp_path):
    def write(table, name):
        table.set_axis(table.index.strftime(spelling)).to_csv(name, index_label="stamp")

    write(HISTORY[:1500], "history.csv")
    assert call("--history history.csv --save plant.npz")[0] == 0
    table, statuses = recording(8, 1), []
    table.iloc[7, 4] += 50 * UNITS[4]
    for at in range(8):
        write(table[at : at + 1], "row.csv")
        status, answer = call("row.csv --monitor plant.npz")
        statuses.append((status, answer["rows"], answer["windows"]))
    assert statuses == [(4, 1, 0)] * 4 + [(0, 1, 1)] * 3 + [(3, 1, 1)]
    assert [(e["suspects"], e["end"]) for e in answer["events"]] == [
        (["s4"], "2001-03-01T07:00:00")
    ]
    status, answer = call("row.csv --monitor plant.npz")
    assert (status, answer["rows"], answer["events"]) == (4, 0, [])
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == [
        "history.csv",
        "plant.npz",
        "row.csv",
    ]


def test_a_call_that_is_killed_reports_its_alarm_again(call, saved, readings, monkeypatch, capsys):
    def killed(*arguments, **keywords):
        raise KeyboardInterrupt

    readings.to_csv("new.csv")
    Monitor.load(saved).save("plant.npz")
    for step in ("mcbench.cli.terminal.echo", "mcbench.files.writing.move_into_place"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(step, killed)
            call("new.csv --monitor plant.npz")
    printed = json.loads(capsys.readouterr().out)
    assert call("new.csv --monitor plant.npz") == (3, printed)
    with pytest.raises(InputError, match="--pfa was settled"):
        call("new.csv --monitor plant.npz --pfa 0.1")


def test_a_scheduled_call_loads_no_slow_library(saved, readings, tmp_path):
    readings[:10].to_csv(tmp_path / "new.csv")
    line = [f"{tmp_path}/new.csv", "--monitor", str(saved), "--save", f"{tmp_path}/next.npz"]
    code = f"import sys, mcbench.cli.detect as d; d.main({line}); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"jax", b"matplotlib", b"networkx", b"sklearn", b"scipy.stats"} & {*printed.split()}


def test_a_graph_is_kept_with_its_constraint(tmp_path):
    Monitor.fit(HISTORY[:1500], RING, constraint="connected", max_nodes=3).save(tmp_path / "m.npz")
    result = Monitor.load(tmp_path / "m.npz").detect(recording(200, 1, {2: 6, 3: 6, 8: 5}))
    assert all(nx.is_connected(RING.subgraph(nodes)) for nodes in result.events.suspects)
    assert {"s2", "s3"} <= set(result.strongest_events(1).suspects.item())


def test_a_file_of_version_1_goes_on_as_it_did():
    stored = STORED / "monitor-1"
    windows = Monitor.load(stored / "plant.npz").update(stored / "readings.csv")
    expected = pd.read_csv(stored / "windows.csv", keep_default_na=False)
    columns = ["alarm", "event", "kind"]
    assert_frame_equal(windows[columns], expected[columns], check_dtype=False)
    # Version 1 had one view more, which set the score of two of these windows.
    assert np.isclose(windows.score, expected.score, rtol=1e-4).sum() == len(expected) - 2
    assert (windows.score <= expected.score + 1e-4).all()


def test_a_file_of_version_1_is_saved_anew_and_knows_its_rows(tmp_path):
    stored = STORED / "monitor-1"
    readings = pd.read_csv(stored / "readings.csv", index_col="time", parse_dates=True)
    monitor = Monitor.load(stored / "plant.npz")
    first = monitor.update(readings[:20])
    monitor.save(tmp_path / "plant.npz")
    second = Monitor.load(tmp_path / "plant.npz").update(readings)
    assert_same([first, second], Monitor.load(stored / "plant.npz").update(readings))


@pytest.mark.slow
def test_a_refit_on_the_last_file_repeats_no_alarm(call, readings):
    PLANT.to_csv("history.csv")
    readings[:140].to_csv("last.csv")
    readings[100:141].to_csv("new.csv")
    assert call("last.csv --history history.csv --save plant.npz")[0] == 3
    status, answer = call("new.csv --monitor plant.npz")
    assert (status, answer["rows"], answer["windows"]) == (0, 1, 1)


def test_a_call_waits_for_another_on_the_same_file(call, saved, readings, monkeypatch):
    monkeypatch.setattr("mcbench.cli.detect.LOCK_SECONDS", 0.1)
    readings.to_csv("new.csv")
    Monitor.load(saved).save("plant.npz")
    with FileLock(".plant.npz.lock"), pytest.raises(InputError, match="Another call"):
        call("new.csv --monitor plant.npz")
    assert call("new.csv --monitor plant.npz")[1]["rows"] == len(readings)


def test_notes_are_kept_when_the_log_is_silenced(saved, readings, caplog):
    caplog.set_level(logging.ERROR, "mcbench")
    notes = Monitor.load(saved).detect(readings.rename(columns={"s4": "new"})).notes
    assert "Gaps, as they have no column in the readings: s4." in notes


def test_a_monitor_that_version_1_fitted_wrongly_says_so(caplog):
    single, plant = (Monitor.load(STORED / f"monitor-1/{name}.npz") for name in ("single", "plant"))
    assert "Fit it again" in single.notes[-1] and caplog.messages == single.notes[-1:]
    assert "Fit it again" not in str(plant.notes)
