"""Tables of tag, value and time are read as a column for each tag."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mcbench.errors import InputError
from mcbench.files.tables.readings import read_table

TIMES = pd.date_range("2024-05-31 20:00", periods=12, freq="5min")
WIDE = pd.DataFrame(np.random.default_rng(0).normal(60, 1, (12, 3)).round(2), TIMES, list("abc"))
LONG = WIDE.rename_axis("time").reset_index().melt("time", var_name="tag")


@pytest.fixture
def read(tmp_path):
    def read(frame, header=True, **options):
        frame.to_csv(tmp_path / "long.csv", index=False, header=header)
        return read_table(tmp_path / "long.csv", **options)

    return read


def as_frame(table):
    return pd.DataFrame(table.values, table.times, table.names).sort_index(axis=1)


def assert_wide(table, names="abc"):
    assert (sorted(table.names), list(table.times)) == (list(names), list(TIMES))
    assert_array_equal(as_frame(table), WIDE)


@pytest.mark.parametrize(
    "names",
    [
        ("time", "tag", "value"),
        ("last_changed", "entity_id", "state"),
        ("_time", "_field", "_value"),
        ("DateTime", "TagName", "Value"),
        ("date", "station", "temperature"),
        ("Zeit", "Messstelle", "Pegel"),
    ],
    ids="+".join,
)
def test_rows_and_columns_may_come_in_any_order(read, names):
    orders = [LONG, LONG[::-1], LONG.sort_values("time"), LONG.sample(frac=1, random_state=0)]
    for rows, columns in zip(itertools.cycle(orders), itertools.permutations(names)):
        frame = rows.set_axis(names, axis=1)[list(columns)]
        assert_wide(read(frame))
        assert_wide(read_table(frame))
    assert_wide(read(frame, header=False))


@pytest.mark.parametrize("tags", [("007", "12", "7"), ("1", "1A", "x"), ("10m", "20m", "30m")])
def test_tags_stay_as_written(read, tags):
    assert_wide(read(LONG.assign(tag=LONG.tag.map(dict(zip("abc", tags, strict=True))))), tags)


def test_numbered_sensors_are_tags_under_any_value_name(read):
    frame = pd.DataFrame({"time": LONG.time, "id": np.repeat([1, 2, 3], 12), "kW": LONG.value})
    assert_wide(read(frame), "123")


def test_other_columns_beside_the_value_are_left_out(read):
    table = read(
        LONG.assign(id=range(36), unit=LONG.tag + "/s", status=0, label=LONG.time.dt.minute)
    )
    assert_wide(table)
    assert list(table.text["label"]) == list(map(str, TIMES.minute))
    assert set(table.text["unit"]) == {""}
    assert "a signal for each tag, read from value" in table.summary
    assert read(LONG, text=["b"]).names == ["a", "c"]


@pytest.mark.parametrize("name", ["variable", "room"])
def test_two_columns_may_name_a_sensor_together(read, name):
    frame = LONG.assign(tag=np.repeat(list("ppq"), 12), **{name: np.repeat(list("xyx"), 12)})
    assert_wide(read(frame), ["p.x", "p.y", "q.x"])


def test_a_few_new_rows_get_the_same_names(read):
    assert_array_equal(read(LONG[LONG.time == TIMES[3]]).values, WIDE[3:4])
    assert read(LONG[:1]).names == ["a"]
    assert read(LONG[:1].set_axis(["time", "wo", "kW"], axis=1), signals=WIDE).names == ["a"]


@pytest.mark.parametrize("seed", range(5))
def test_no_value_is_lost(read, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "tag": rng.choice(list("abcd"), 60),
            "value": rng.random(60),
            "time": rng.choice(TIMES, 60),
        }
    )
    cells = as_frame(read_table(frame)).stack().dropna()
    assert cells.index.get_level_values(0).is_monotonic_increasing
    assert sorted((tag, value, time) for (time, tag), value in cells.items()) == sorted(
        frame.itertuples(index=False, name=None)
    )


def test_a_log_keeps_its_order_when_the_clocks_go_back(read):
    local = pd.date_range("2023-10-29 01:00", periods=12, freq="15min", tz="Europe/Berlin")
    log = LONG.assign(time=np.tile(local.tz_localize(None), 3), row=np.tile(range(12), 3))
    assert_array_equal(read(log.sort_values(["row", "tag"]).drop(columns="row")).values, WIDE)


def test_one_sensor_with_a_state_or_a_site_is_no_long_table(read):
    frame = pd.DataFrame({"time": TIMES, "level": WIDE.a, "site": "x", "pump": "on"})
    frame.loc[TIMES[4:8], "pump"] = "off"
    assert read(frame.assign(status=["ok", "bad"] * 6)).names == ["level"]
    assert read(frame.assign(wind=list("NNSWNNESSWNS"))).names == ["level"]
    assert read(frame.assign(note=list("abcdefghijkl"))).names == ["level"]
    assert read(frame.assign(signal=[-70, -71] * 6)).names == ["level", "signal"]


def test_the_caller_may_say_that_a_table_is_wide(read):
    for options in ({"text": ["tag"]}, {"signals": ["value"]}, {"time": "none"}, {"matrix": True}):
        assert read(LONG, **options).names == ["value"]


def test_an_empty_column_does_not_hide_the_tags_and_further_numbers_are_refused(read):
    assert_wide(read(LONG.assign(comment="", name="")))
    with pytest.raises(InputError, match="also numbers in height"):
        read(LONG.assign(height=1.5))
    assert_wide(read(LONG.assign(height=1.5), text=["height"]))


def test_two_spellings_of_a_tag_are_merged_or_refused(read):
    assert_wide(read(LONG.assign(tag=LONG.tag.mask(LONG.index == 3, "\uff41"))))
    with pytest.raises(InputError, match="'a' and 'A' may be one sensor or two"):
        read(LONG.assign(tag=LONG.tag.mask(LONG.index == 3, "A")))


def test_a_row_needs_its_tag_and_its_time(read):
    with pytest.raises(InputError, match="line 5 has no tag"):
        read(LONG.assign(tag=LONG.tag.mask(LONG.index == 3)))
    with pytest.raises(InputError, match="no column tells the time"):
        read(LONG.drop(columns="time"))


def test_a_home_automation_export(shared_data):
    path = shared_data / "feeds" / "long_readings.csv.gz"
    rows = pd.read_csv(path, parse_dates=["last_changed"])
    expected = rows.pivot(index="last_changed", columns="entity_id", values="state")
    table = read_table(path)
    assert (table.names, list(table.times)) == (list(expected), list(expected.index))
    assert_array_equal(table.values, expected)
