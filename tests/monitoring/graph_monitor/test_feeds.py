"""Readings as they reach a service: late, twice, in parts, at uneven times, or with stray dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import mcbench
from mcbench import Monitor
from tests.helpers.sensor_ring import HISTORY, NAMES, PHI, UNITS, recording, states

SLOW_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6)]
FEED = "mcbench.monitoring.graph_monitor.feed"


@pytest.fixture(scope="module")
def model():
    return Monitor.fit(HISTORY[:2000]).model


@pytest.fixture(scope="module")
def readings():
    return recording(160, 1, {7: 6})


def latest(parts):
    """The last word on each window."""
    windows = pd.concat([part for part in parts if len(part)])
    return windows.drop_duplicates("end", keep="last").sort_values("end", ignore_index=True)


def delivery(table, rng):
    """Cut a table into pieces that overlap, and delay some pieces, some rows and some values."""
    arrival = np.arange(len(table)) // rng.integers(3, 12)
    arrival += (rng.integers(15, size=len(table)) * (rng.random(len(table)) < 0.2))[arrival]
    arrival += rng.integers(8, size=len(table)) * (rng.random(len(table)) < 0.1)
    cells = arrival[:, None] + rng.integers(4, size=table.shape) * (rng.random(table.shape) < 0.02)
    for call in np.unique(cells):
        rows = (cells <= call) & (cells >= call - rng.integers(3))
        yield table.where(cells <= call)[rows.any(axis=1)].sample(frac=1, random_state=rng)


@pytest.mark.parametrize("seed", [0, *SLOW_SEEDS])
def test_any_delivery_gives_the_alarms_of_the_whole_file(model, readings, seed):
    rng, monitor, parts, unjudged = np.random.default_rng(seed), Monitor(model, []), [], []
    pieces = list(delivery(readings, rng))
    stray = rng.integers(1, len(pieces))
    pieces[stray] = pd.concat([pieces[stray], readings[:1].shift(freq="20000D")])
    for piece in pieces:
        parts.append(monitor.update(piece))
        unjudged += monitor.unjudged.items()
    assert unjudged == [("far_ahead", 1)]
    whole = Monitor(model, []).update(readings)
    assert whole.alarm.sum() > 25
    assert_frame_equal(latest(parts)[["end", "alarm"]], whole[["end", "alarm"]])


@pytest.mark.parametrize("seed", [0, *SLOW_SEEDS])
def test_rows_that_come_too_late_are_counted_and_the_rest_judged(
    model, readings, seed, monkeypatch
):
    monkeypatch.setattr(f"{FEED}.KEPT_ROWS", (20, 20))
    monkeypatch.setattr("mcbench.monitoring.graph_monitor.series.block_length", lambda _: 10)
    rng, monitor, parts, too_late = np.random.default_rng(seed), Monitor(model, []), [], 0
    arrival = np.arange(160) // 5 + rng.integers(25, size=160) * (rng.random(160) < 0.2)
    arrival[:5], arrival[20] = 0, 30
    for call in np.unique(arrival):
        parts.append(monitor.update(readings[(arrival == call) | (arrival == call - 1)]))
        too_late += monitor.unjudged.get("too_late", 0)
    windows = latest(parts)
    judged = readings.index.isin(windows.end) | (np.arange(160) < 4)
    assert too_late == (~judged).sum() > 0
    assert_array_equal(windows.alarm, Monitor(model, []).update(readings[judged]).alarm)


def test_a_late_row_returns_only_its_windows_and_keeps_the_numbers_of_events(model, readings):
    readings, monitor = readings.copy(), Monitor(model, [])
    readings.iloc[50, 2] += 50 * UNITS[2]
    first = monitor.update(readings.drop(readings.index[50]))
    late = monitor.update(readings[50:51])
    assert list(late.end) == list(readings.index[50:55])
    assert set(late.event) == {first.event.max() + 1}
    assert monitor.update(readings).empty


def test_rows_after_a_long_outage_are_judged_once_a_window_bears_out_their_date(model, readings):
    monitor, later = Monitor(model, []), readings[20:30].shift(freq="400D")
    monitor.update(readings[:20])
    results = [monitor.detect(later[row : row + 1]) for row in range(6)]
    assert [result.waiting for result in results] == [1, 2, 3, 4, 0, 0]
    assert [len(result.windows) for result in results] == [0, 0, 0, 0, 5, 1]
    assert "far ahead" in results[0].as_json()["reasons"][0]


def test_a_clock_that_is_wrong_for_a_while_does_not_stop_the_monitor(model, readings):
    monitor = Monitor(model, [])
    monitor.update(readings[:20])
    assert monitor.detect(readings[20:60].shift(freq="60000D")).unjudged == {"far_ahead": 40}
    monitor.update(readings[60:80].shift(freq="900D"))
    assert readings.index[84:].isin(monitor.update(readings[80:]).end).all()


def as_tags(table, seed):
    """A row for each tag, value and time, with each time somewhere within its hour."""
    rows = table.rename_axis("time").reset_index().melt("time", var_name="tag")
    rows["time"] += pd.to_timedelta(np.random.default_rng(seed).integers(3600, size=len(rows)), "s")
    return rows.sort_values("time", ignore_index=True)


def test_rows_of_tag_value_and_time_give_the_windows_of_the_wide_table(readings):
    wide = mcbench.detect(readings, history=HISTORY[:600]).windows
    monitor, rows = Monitor.fit(as_tags(HISTORY[:600], 0)), as_tags(readings, 1)
    parts = [monitor.update(rows[start : start + 100]) for start in range(0, len(rows), 100)]
    windows = pd.concat(parts)
    assert list(windows.end) == list(wide.end)
    assert_allclose(windows.score, wide.score, atol=1e-4)


def test_a_step_averages_the_rows_within_it():
    history, table = HISTORY, recording(400, 1, {7: 6})
    windows = mcbench.detect(table, history=history, step="4h").windows
    by_pandas = mcbench.detect(table.resample("4h").mean(), history=history.resample("4h").mean())
    assert_frame_equal(windows, by_pandas.windows, check_dtype=False)


def test_under_hold_a_blank_is_the_last_reading(readings):
    def logged(table):
        return table.mask((table.diff().abs() < 0.7 * UNITS).to_numpy())

    history, table = logged(HISTORY[:1000]), logged(readings)
    monitor = Monitor.fit(history, hold=True)
    windows = pd.concat([monitor.update(table[:75]), monitor.update(table[75:])])
    assert_allclose(
        windows.score, mcbench.detect(table.ffill(), history=history.ffill()).windows.score
    )
    assert "--hold" in " ".join(Monitor.fit(history).notes)


def test_a_slower_sensor_is_watched_and_named(readings):
    def slow(table):
        return table.assign(s7=table.s7.where(np.arange(len(table)) % 3 == 0))

    result = mcbench.detect(slow(readings), history=slow(HISTORY[:2000]))
    assert result.strongest_events(1).suspects.item()[0] == "s7"
    assert not result.nodes.missing.any()


def test_lost_rows_raise_no_more_alarms_and_hide_no_fault(model, readings):
    clean = recording(4000, 2)
    lossy = Monitor(model, []).update(clean[np.arange(4000) % 4 > 0])
    assert lossy.p_value.notna().all()
    assert lossy.alarm.mean() <= Monitor(model, []).update(clean).alarm.mean()
    windows = Monitor(model, []).update(readings[np.arange(160) % 4 > 0]).set_index("end")
    assert windows.alarm[readings.index[103] : readings.index[129]].all()


def test_a_known_model_finds_its_step_in_rows_that_come_one_by_one():
    x = states(np.random.default_rng(0).standard_normal((40, 12)))
    table = pd.DataFrame(x, pd.date_range("2024-05-01 00:02", periods=40, freq="5min"), NAMES)
    monitor = Monitor.fit(phi=PHI, sigma=1, pfa=0.02)
    whole = Monitor(monitor.model, []).update(table)
    order = [0, 2, 1, *range(3, 30), 31, 30, *range(32, 40)]
    windows = latest(monitor.update(table[row : row + 1]) for row in order)
    assert_frame_equal(windows, whole)


def test_a_clock_that_starts_again_in_each_file_loses_no_row(readings):
    def counted(table):
        return table.set_axis(pd.Index(0.5 * np.arange(len(table)), name="elapsed"))

    monitor = Monitor.fit(counted(HISTORY[:1000]))
    lengths = [len(monitor.update(counted(part))) for part in (readings[:50], readings[50:])]
    assert lengths == [46, 110]
    assert monitor.update(counted(readings[50:])).empty
