"""The kinds of fault that `detect` tells apart, and the flaws that a history may have."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mcbench
from tests.helpers.sensor_ring import HISTORY, NAMES, PHI, RING, UNITS, recording, states


@pytest.fixture(scope="module")
def model():
    return mcbench.Monitor.fit(HISTORY, RING, pfa=0.002).model


def detected(model, readings):
    return mcbench.Monitor(model, []).detect(readings)


def longest(result):
    event = result.events.nlargest(1, "windows").iloc[0]
    return event.kind, event.suspects


@pytest.mark.parametrize("period", [2, 3, 4, 12])
def test_an_oscillation_is_noise(model, period):
    readings = recording(200, 1)
    readings["s5"] += 10 * UNITS[5] * np.cos(2 * np.pi * np.arange(200) / period)
    result = detected(model, readings)
    assert result.windows.alarm.mean() >= 0.95
    assert longest(result) == ("noise", ["s5"])


def test_a_known_model_sees_an_oscillation_too():
    x = states(np.random.default_rng(0).standard_normal((200, 12)))
    x[:, 5] += 10 * (-1) ** np.arange(200)
    result = mcbench.detect(x, phi=PHI, sigma=1, pfa=0.02)
    assert result.windows.alarm.all()
    assert longest(result) == ("noise", [5])


def test_raised_noise_and_an_offset_are_told_apart(model):
    readings = recording(200, 1)
    readings.loc[np.arange(200) >= 100, "s2"] += np.random.default_rng(0).normal(0, 80, 100)
    assert longest(detected(model, readings)) == ("noise", ["s2"])
    assert longest(detected(model, recording(200, 1, {7: 6}))) == ("offset", ["s7"])


@pytest.mark.parametrize("wild", [1e7, 3.4e38, -1e300])
def test_a_wild_reading_is_blamed_on_its_sensor_alone(model, wild):
    readings = recording(60, 1)
    readings.iloc[30, 5] = wild
    x = states(np.random.default_rng(0).standard_normal((60, 12)))
    x[30, 5] = wild
    known = mcbench.detect(x, phi=PHI, sigma=1, pfa=0.02)
    for result, name in ((detected(model, readings), "s5"), (known, 5)):
        assert result.windows.suspects[26:31].tolist() == [[name]] * 5


def test_a_single_sensor_is_watched():
    readings = recording(2000, 1)[["s5"]]
    readings.iloc[1000:1100] += 20 * UNITS[5]
    alarm = mcbench.detect(readings, history=HISTORY[["s5"]]).windows.alarm
    assert alarm[996:1096].all()
    assert 0.002 < alarm[:996].mean() < 0.03


def test_twins_that_part_within_their_ranges_are_a_broken_relation():
    def twins(frames, seed):
        noise = np.random.default_rng(seed).standard_normal((frames, 6))
        return pd.DataFrame(noise, columns=list("abcdef")).eval("b = a + 0.05 * b")

    readings = twins(200, 1)
    readings.loc[100:, "b"] = twins(200, 2).b[100:]
    result = mcbench.detect(readings, history=twins(2000, 0))
    assert result.windows.alarm[100:].mean() > 0.95
    kind, suspects = longest(result)
    assert (kind, set(suspects)) == ("relation", {"a", "b"})


def test_a_slow_drift_out_of_range_is_found():
    def slow(frames, seed):
        noise = pd.DataFrame(np.random.default_rng(seed).standard_normal((frames + 200, 6)))
        return 30 * noise.ewm(alpha=0.03).mean()[200:].to_numpy()

    readings = slow(1000, 1)
    readings[:, 3] += 0.03 * np.arange(1000)
    result = mcbench.detect(readings, history=slow(8000, 0))
    assert result.windows.alarm[-100:].all()
    kind, suspects = longest(result)
    assert (kind, suspects[0]) == ("drift", 3)


def test_stuck_dead_and_frozen_are_events_beside_an_attack(model):
    readings = recording(400, 1, {7: 6})
    readings.iloc[50:200, 0] = readings.iloc[50, 0]
    readings.iloc[220:300, 3] = np.nan
    readings.iloc[330:360] = readings.iloc[330].to_numpy()
    result = detected(model, readings)
    events = result.events[result.events.windows > 10].set_index("kind")
    assert events.suspects.to_dict() == {
        "stuck": ["s0"],
        "offset": ["s7"],
        "dead": ["s3"],
        "frozen": NAMES,
    }
    assert list(events.end[["stuck", "dead", "frozen"]]) == list(readings.index[[199, 299, 359]])
    assert list(events.windows[["stuck", "dead", "frozen"]]) == [150 - 9, 80 - 39, 30 - 4]
    assert list(result.nodes.stuck) == [149 + 29] + [29] * 11


def test_sensors_that_often_stick_in_the_history_do_so_without_an_event():
    history, readings = HISTORY.copy(), recording(200, 1)
    for sensor in range(4):
        history.iloc[500 * sensor : 500 * sensor + 30, sensor] = history.iloc[500 * sensor, sensor]
    readings.iloc[50:90, 8] = readings.iloc[50, 8]
    readings.iloc[100:, 9] = readings.iloc[100, 9]
    result = mcbench.detect(readings, RING, history)
    assert list(result.events.query("kind == 'stuck'").suspects) == [["s9"]]


def test_coarser_rounding_than_in_the_history_raises_no_alarms():
    def with_copy(table):
        return table.assign(
            copy=table.s0 + 1e-3 * np.sin(np.arange(len(table))), fine=table.s2 / 1e3
        )

    readings = with_copy(recording(1000, 1)).round(1)
    assert mcbench.detect(readings, history=with_copy(HISTORY)).windows.alarm.mean() < 0.02


def test_faulty_rows_are_listed_and_do_not_set_the_threshold(model):
    history, rows = HISTORY.copy(), np.arange(300, 5000, 450)
    history.iloc[rows] += 30 * UNITS * (-1) ** np.arange(12)
    result = mcbench.detect(recording(200, 1), RING, history, 0.002)
    (listed,) = (note for note in result.notes if "Faulty rows" in note)
    assert re.findall(r"\d{4}-\d\d-\d\d \d\d:00:00", listed) == list(map(str, history.index[rows]))
    assert result.smallest_offset[1] == pytest.approx(model.promises.offsets[0][1], rel=0.1)


@pytest.mark.parametrize(
    ("dated", "span"),
    [(True, "2000-07-04/2000-07-28"), (False, "3000/3599")],
    ids=["dates", "rows"],
)
def test_excluded_times_play_no_part(dated, span):
    history = HISTORY.copy() if dated else HISTORY.reset_index(drop=True)
    expected = mcbench.detect(recording(100, 1), RING, history, exclude_times=span).windows
    history.iloc[3000:3600] *= 2
    result = mcbench.detect(recording(100, 1), RING, history, exclude_times=span)
    assert_allclose(result.windows.score, expected.score)
    assert f"{history.index[3000]} to {history.index[3599]}" in " ".join(result.notes)


def glitched(glitch):
    meter = 5000 + np.random.default_rng(0).normal(2, 0.2, 2200).cumsum()
    meter[2100:] += 3 * np.arange(100).clip(max=10)
    glitch(meter)
    return HISTORY[:2200].assign(kWh=meter)


@pytest.mark.parametrize(
    "glitch",
    [
        lambda meter: meter[400:403].fill(0),
        lambda meter: np.subtract(meter[1500:], meter[1500], out=meter[1500:]),
        lambda meter: np.subtract(meter[700:701], 50, out=meter[700:701]),
    ],
    ids=["drops to 0", "restarts", "steps back"],
)
def test_a_glitch_of_a_meter_is_listed_and_changes_little(glitch):
    table = glitched(glitch)
    result = mcbench.detect(table[2000:], history=table[:2000])
    assert longest(result) == ("offset", ["kWh"])
    assert result.nodes.sigma.iloc[-1] == pytest.approx(0.2, rel=0.1)
    assert result.windows.alarm.sum() < 22
    assert "kWh at 2000-0" in " ".join(result.notes)


@pytest.mark.parametrize("columns", [slice(None), slice(2, 3)], ids=["all sensors", "one"])
def test_outages_written_as_0_are_gaps(columns):
    zeros, readings = HISTORY[:2000].copy(), recording(100, 1)
    for start in (200, 950, 1300, 1800):
        zeros.iloc[start : start + 5, columns] = 0
    readings.iloc[50:53, columns] = 0
    result = mcbench.detect(readings, RING, zeros)
    blank = mcbench.detect(readings.replace(0, np.nan), RING, zeros.replace(0, np.nan))
    assert_allclose(result.windows.score, blank.windows.score)
    assert str(zeros.index[950]) in " ".join(result.notes)


def test_a_sensor_that_drifts_in_the_history_raises_no_alarms():
    table = HISTORY.assign(s1=HISTORY.s1 + 0.02 * np.arange(5000))
    result = mcbench.detect(table[3000:], RING, table[:3000])
    assert result.windows.alarm.mean() < 0.025
    assert np.isnan(result.nodes.smallest_offset[1])


def test_no_hour_of_a_daily_cycle_has_more_false_alarms():
    times = pd.date_range("2024-01-01", periods=144 * 100, freq="10min")
    phase = np.sin(2 * np.pi * np.arange(len(times)) / 144)[:, None]
    noise = np.random.default_rng(0).standard_normal((len(times), 12))
    table = pd.DataFrame(states((2 + phase) * noise) + 30 * phase, times)
    windows = mcbench.detect(table[3000:], history=table[:3000]).windows
    assert windows.alarm.groupby(windows.end.dt.hour).mean().max() <= 0.035
    assert windows.alarm.mean() > 0.003


def test_a_weekday_level_on_a_sunday_is_an_event():
    table = recording(24 * 7 * 9, 1)
    table["s1"] += 30 * (table.index.day_of_week < 5)
    history, readings = table[: 24 * 7 * 8], table[24 * 7 * 8 :].copy()
    sunday = readings.index.day_of_week == 6
    readings.loc[sunday, "s1"] += 30
    alarms = mcbench.detect(readings, RING, history).windows.alarm
    assert alarms[sunday[4:]].all()
    assert alarms.sum() < 24 + 12


def test_a_step_that_is_sometimes_twice_as_long_leaves_no_window_unjudged():
    steps = 1 + (np.random.default_rng(0).random(3000) < 0.06)
    table = HISTORY[:3000].set_axis(pd.to_datetime(steps.cumsum(), unit="s"))
    assert mcbench.detect(table[2000:], RING, table[:2000]).windows.p_value.notna().all()


def test_a_cycle_that_follows_the_sun_raises_no_alarms_once_the_clocks_go_back():
    times = pd.date_range(end="2023-10-30 02:00", periods=1800, freq="10min", tz="Europe/Berlin")
    sun = 40 * np.sin(2 * np.pi * np.arange(1800) / 144 + 2.2)[:, None]
    noise = np.random.default_rng(0).standard_normal((1800, 12))
    table = pd.DataFrame(states(noise) + sun, times.tz_localize(None))
    assert mcbench.detect(table[1500:], history=table[:1500]).windows.alarm.mean() < 0.04


def test_a_sensor_that_drifts_in_the_history_still_has_limits():
    table = HISTORY.assign(s1=HISTORY.s1 + 0.02 * np.arange(5000))
    readings = table[3000:3600].copy()
    readings["s1"] -= 0.3 * np.arange(600).clip(100) - 30  # too slow to show in an increment
    assert longest(mcbench.detect(readings, RING, table[:3000])) == ("drift", ["s1"])


def test_the_offset_is_the_departure_from_the_level_before():
    def sluggish(frames, seed):
        noise = pd.DataFrame(np.random.default_rng(seed).standard_normal((frames + 300, 6)))
        return noise.ewm(alpha=0.02).mean()[300:].reset_index(drop=True)

    readings = sluggish(200, 1)
    readings.loc[100:129, 2] += 2
    suspect = mcbench.detect(readings, history=sluggish(3000, 0)).suspects.nlargest(1, "windows")
    assert suspect.node.item() == 2
    assert suspect.offset.item() == pytest.approx(2, rel=0.1)
    assert suspect.level.item() == pytest.approx(readings.loc[90:99, 2].mean(), abs=0.05)


@pytest.mark.parametrize("other", [4, 9], ids=["a neighbour", "far off"])
def test_a_new_fault_during_a_lasting_one_is_a_new_event(model, other):
    readings = recording(400, 1)
    readings.iloc[50:, 3] += 40 * UNITS[3]
    for start in (150, 280):
        readings.iloc[start : start + 20, other] -= 20 * UNITS[other]
    events = detected(model, readings).events.query("windows > 10")
    assert list(events.suspects) == [["s3"], [f"s{other}"], [f"s{other}"]]
    assert list(events.start) == list(readings.index[[47, 147, 277]])
    assert list(events.windows) == [350, 23, 23]
    assert_allclose(events.offsets.str[0] / UNITS[[3, other, other]], [40, -20, -20], rtol=0.1)


def test_a_second_sensor_that_sticks_is_a_new_event(model):
    readings = recording(200, 1)
    for sensor, start in ((0, 20), (6, 100)):
        readings.iloc[start:, sensor] = readings.iloc[start, sensor]
    events = detected(model, readings).events.query("kind == 'stuck'")
    assert list(events.suspects) == [["s0"], ["s6"]]


def test_a_sensor_that_rests_longer_than_in_its_history_alarms_once_and_weakly():
    def resting(table):
        return table.assign(s0=table.s0.mask(np.arange(len(table)) % 50 >= 35).ffill())

    readings = resting(recording(400, 1, {7: 6}))
    readings.iloc[200:, 0] = 1000
    windows = mcbench.detect(readings, RING, resting(HISTORY)).windows
    (stuck,) = windows.query("kind == 'stuck'").itertuples()
    assert stuck.score == windows.score[windows.alarm].min()


def test_a_lasting_level_is_accepted_and_a_creeping_one_is_reported(model):
    readings = recording(6000, 1)
    readings.iloc[100:, 3] += 20 * UNITS[3]
    readings["s8"] += 10 * UNITS[8] * np.arange(6000) / 6000
    result = detected(model, readings)
    assert result.windows.alarm[100:1000].all()
    assert result.windows.alarm[1300:].mean() < 0.02
    assert ["s8"] in list(result.events.query("kind == 'drift'").suspects)
    (note,) = (note for note in result.notes if "new level" in note)
    assert float(re.search(r"s3 (\S+),", note)[1]) == pytest.approx(20 * UNITS[3], rel=0.02)
    monitor = mcbench.Monitor(model, [])
    parts = [monitor.update(readings[start : start + 777]) for start in range(0, 6000, 777)]
    assert_allclose(pd.concat(parts).score, result.windows.score, atol=1e-4)
