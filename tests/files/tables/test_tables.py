import gzip
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mcbench.errors import InputError
from mcbench.files.tables import delimited
from mcbench.files.tables.readings import read_table

VALUES = [[1.5, -20.0], [np.nan, np.nan], [np.inf, 0.25]]
TIMES = pd.to_datetime(["2024-03-04 22:00", "2024-03-04 23:00", "2024-03-05 00:00"])
CLEAN = (
    "time,level,flow,state\n2024-03-04 22:00,1.5,-20,ok\n"
    "2024-03-04 23:00,,,\n2024-03-05 00:00,Inf,0.25,bad\n"
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="readings.csv", **options):
        (tmp_path / name).write_bytes(content.encode())
        return read_table(tmp_path / name, **options)

    return read


def assert_clean(table):
    assert_array_equal(table.values, VALUES)
    assert table.names == ["level", "flow"]
    assert list(table.times) == list(TIMES)
    assert {name: list(cells) for name, cells in table.text.items()} == {"state": ["ok", "", "bad"]}


def with_times(*stamps):
    return "when;a\n" + "".join(f"{stamp};1.5\n" for stamp in stamps)


@pytest.mark.parametrize("block", [1 << 20, 110])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace(",", ", ").replace("-20", "−2E1"),
        CLEAN.replace(",,,", ",NA,#N/A,"),
        CLEAN.replace(",,,", ",#DIV/0!,#VALUE!,"),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
        CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
        "\ufeffPlant 3, March\r\n\r\n# exported\n" + CLEAN.replace("\n", "\n,,,\n"),
        "Exported:,2024-04-01,,\n" + CLEAN,
        CLEAN.replace("state\n", "state\n,[m],[l/s],\n"),
        CLEAN.replace("ok\n", "ok\ntime,level,flow,state\n"),
        "".join(f",{line},\n" for line in CLEAN.splitlines()),
        CLEAN.replace("time", "day,clock").replace(" ", ","),
        CLEAN.replace("time", ""),
        "\n".join(CLEAN.splitlines()[:1] + CLEAN.splitlines()[:0:-1]),
    ],
)
def test_every_spelling_gives_the_same_table(read, monkeypatch, text, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    assert_clean(read(text))


def test_frames_and_typed_files_give_the_same_table(tmp_path):
    frame = pd.DataFrame(VALUES, TIMES, ["level", "flow"]).assign(state=["ok", None, "bad"])
    frame.to_parquet(tmp_path / "r.parquet")
    frame.to_excel(tmp_path / "r.xlsx", startrow=2, startcol=1)
    for source in (frame, frame.reset_index(), tmp_path / "r.parquet", tmp_path / "r.xlsx"):
        assert_clean(read_table(source))


def test_arff(read):
    head = (
        "% note\n@RELATION r\n@attribute time date\n@attribute 'level' real\n"
        "@ATTRIBUTE flow numeric\n@attribute state{ok,bad}\n@data\n"
    )
    rows = CLEAN.split("\n", 1)[1].replace(",,,", ",?,?,").replace("ok", "'ok'")
    assert_clean(read(head + rows, "r.arff"))


def test_arrays_have_only_values():
    table = read_table(np.array(VALUES))
    assert_array_equal(table.values, VALUES)
    assert (table.names, table.times, table.text) == (None, None, {})
    with pytest.raises(InputError, match=r"shape is \(3,\)"):
        read_table(np.zeros(3))


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1.5,2\n2.5,3\n", None, 2),
        ("3,5\n4,6\n2,5\n3,4\n", None, 4),
        ("7731,7675\n64.5,67.1\n62.5,68.2\n63.1,66.0\n", ["7731", "7675"], 3),
        ("7731,7675\n64,67\n62,68\n63,66\n", ["7731", "7675"], 3),
        ("7731,7675,label\n64.5,67.1,x\n62.5,68.2,y\n63.1,66.3,x\n", ["7731", "7675"], 3),
        (",0,1\n" + "".join(f"{row},0.5,1.5\n" for row in range(40)), ["0", "1"], 40),
        (",a,b\n0,1.5,2\n1,2.5,3\n", ["a", "b"], 2),
        ("time,11,12\n0,1.5,2\n1,2.5,3\n", ["11", "12"], 2),
        ("2024-01-01,1,2\n2024-01-02,2,3\n", None, 2),
        ("level\n1.5\n2.5\n", ["level"], 2),
        ("Tank level\n1.5\n2.5\n", ["Tank level"], 2),
        ("a b\n1.5 2\n2.5 3\n", ["a", "b"], 2),
        ("a\xa01 b\n1\xa0234 2\n2.5 3\n", ["a\xa01", "b"], 2),
    ],
)
def test_headers(read, text, names, rows):
    table = read(text)
    assert (table.names, len(table.values)) == (names, rows)


def test_an_empty_column_keeps_the_others_in_their_positions(read):
    assert_array_equal(read("1.5,,2\n2.5,,3\n").values, [[1.5, np.nan, 2], [2.5, np.nan, 3]])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.000",
        "%Y/%m/%d %H:%M",
        "%d/%m/%y %H",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%y-%m-%d %H:%M",
        "%d-%b-%y %H:%M",
        "%a, %B %d, %Y %H:%M",
        "%Y%m%dT%H%M%S",
    ],
)
def test_date_spellings(read, form):
    assert list(read(with_times(*TIMES.strftime(form))).times) == list(TIMES)


def test_zones_numbers_and_times_of_day(read):
    zoned = read(with_times("2024-03-31T01:30+01:00", "2024-03-31T03:30+02:00")).times
    assert list(zoned) == list(pd.to_datetime(["2024-03-31 00:30Z", "2024-03-31 01:30Z"]))
    for numbers in (["1709589600"], ["1709589600000"], ["202403042200"], ["45355.9166667"]):
        assert read(with_times(*numbers).replace("when", "Date time")).times[0] == TIMES[0]
    assert list(read("t,a\n0,1\n0.5,2\n").times) == [0, 0.5]
    assert read(with_times("08:30")).times[0] == pd.Timedelta(hours=8.5)


def test_options_settle_what_the_data_cannot(read):
    assert read(with_times("01/02/2024"), day_first=True).times[0].month == 2
    assert read(with_times("01/02/2024"), day_first=False).times[0].month == 1
    assert read("1,2,3\n4,2,1\n", header=True).names == ["1", "2", "3"]
    assert read("1,2,3\n4,2,1\n", header=False).values.shape == (2, 3)
    assert list(read("a,y\n1,07\n2,hit\n", text=["y"]).text["y"]) == ["07", "hit"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1.5,2\n2.5,offline\n3,4\n", r"'b' .* 'offline' \(line 3\)"),
        ("a,b\n1.5,offline\n2.5,3\n3,4\n", r"'b' .* 'offline' \(line 2\)"),
        ("a,b\n1,offline\n2,3\n3,4\n", "lines 1 and 2|'offline'"),
        ("1.5,oops\n2.5,3\n3,4\n", r"'oops' \(line 1\)"),
        ("oops,1.5\n2.5,3\n3,4\n", r"'oops' \(line 1\)"),
        ("a,b\n1,0x10\n2,3\n3,4\n", "0x10"),
        ("a,b\n1,5 kW\n2,600 W\n", r"'600 W' \(line 3\), which is no plain number"),
        ("a;b\n1,5;2.5\n", "mixes numbers"),
        ('a,b\n"1,234",2\n', "decimals or thousands"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        ("a,b\n1,2\n1,5,2\n3,4\n", "column 3 .* no name"),
        ("a b c\n1 2 3\n1 3\n4 5 6\n", "line 3 has another number of cells"),
        ("a,b\n", "no row of numbers"),
        ("1,2,3\n4,2,1\n3,3,2\n", "sensor ids or readings"),
        ("7731.0,7675.0\n64.5,67.1\n62.5,68.2\n", "sensor ids or readings"),
        (with_times("01/02/2024", "01/03/2024"), "01 February 2024 or 02 January 2024"),
        (with_times("13/02/2024", "02/14/2024"), "line 3 .* order"),
        (with_times("2024-01-01", "2024-01-02", "Total"), "line 4 has 'Total'"),
        (with_times("2024-01-01", "", "2024-01-03"), "line 3 has ''"),
        (with_times("", "2024-01-02", "2024-01-03"), "line 2 has ''"),
        (with_times("2024-01-01 00:00Z", "2024-01-01 01:00"), "zone"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=f"readings.csv: .*({cause})"):
        read(text)


@pytest.mark.slow
def test_a_large_table_keeps_its_cells_around_columns_that_are_no_signals():
    values = np.random.default_rng(0).random((200_000, 3))
    frame = pd.DataFrame(values, columns=["a", "b", "c"])
    frame.insert(1, "time", frame.index / 2)
    table = read_table(frame)
    assert_array_equal(table.values, values)
    assert_array_equal(table.times, frame.time)


def test_a_refusal_leaves_no_thread_behind(read):
    before = set(threading.enumerate())
    with pytest.raises(InputError) as refusal:
        read("a,a\n1,2\n")
    assert refusal.value and set(threading.enumerate()) <= before


def test_true_and_false_are_numbers_in_text_as_in_a_frame(read):
    frame = pd.DataFrame({"level": [1.5, 2.5, 3.5], "pump": [True, False, None]})
    for table in (read_table(frame), read(frame.to_csv(index=False).upper())):
        assert_array_equal(table.values[:, 1], [1, 0, np.nan])


def test_a_column_t_is_a_temperature_if_it_goes_up_and_down(read):
    table = read("t,p\n20.5,1\n19.5,2\n21.5,3\n20.1,4\n")
    assert table.times is None
    assert_array_equal(table.values.T, [[20.5, 19.5, 21.5, 20.1], [1, 2, 3, 4]])
    assert read("ts,p\n1709589600,1\n1709593200,2\n").times[1] == TIMES[1]


def test_a_word_is_found_in_a_later_block(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    with pytest.raises(InputError, match=r"'off' \(line 42\)"):
        read("a,b\n" + "1.5,2\n" * 40 + "1.5,off\n" * 40)


def test_a_quoted_cell_may_span_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20)
    table = read("a,note\n" + '1.5,"first, line\nsecond"\n' * 9)
    assert list(table.text["note"]) == ["first, line\nsecond"] * 9


@pytest.mark.parametrize(
    ("name", "shape", "first_name", "start", "blanks"),
    [
        ("readings/los_speed.csv", (2016, 207), "773869", None, 0),
        ("readings/molene_temperature.csv", (744, 55), "22016001", "2014-01-01", 3350),
        ("ics/BATADAL_dataset03.csv", (8761, 43), "L_T1", "2014-01-06", 0),
        ("ics/BATADAL_dataset04.csv", (4177, 43), "L_T1", "2016-07-04", 0),
        ("ics/msu_ornl_excerpt.csv", (527, 128), "R1-PA1:VH", None, 0),
    ],
)
def test_public_readings(shared_data, name, shape, first_name, start, blanks):
    table = read_table(shared_data / name)
    assert (table.values.shape, table.names[0]) == (shape, first_name)
    assert np.isnan(table.values).sum() == blanks
    if start is None:
        assert table.times is None
    else:
        assert list(table.times) == list(pd.date_range(start, periods=shape[0], freq="h"))


@pytest.mark.parametrize(
    ("stamps", "order"),
    [
        (["2024-01-02", "2024-01-03", "2024-01-01"], [2, 0, 1]),
        (["2024-01-03", "2024-01-02", "2024-01-02", "2024-01-01"], [3, 2, 1, 0]),
        ([f"2024-10-27 02:{minute}" for minute in ("00", "30", "00", "30")], [0, 1, 2, 3]),
        (["23:58", "23:59", "00:00"], [0, 1, 2]),
        (["00:00", "23:59", "23:58"], [2, 1, 0]),
    ],
)
def test_rows_come_oldest_first_unless_sorting_would_mix_them(read, stamps, order):
    table = read("when,a\n" + "".join(f"{stamp},{row}\n" for row, stamp in enumerate(stamps)))
    assert list(table.values[:, 0]) == order


@pytest.mark.parametrize(
    ("stamp", "day_first"),
    [("31/03/24", True), ("03/31/24", False), ("2024-03-31", None), ("31-Mar-24", None)],
)
def test_the_order_of_day_and_month_is_told(read, stamp, day_first):
    assert read(with_times(stamp)).day_first is day_first


def test_the_user_names_the_time_and_the_missing_marks_of_a_packed_file(tmp_path):
    path = tmp_path / "a.CSV.gz"
    path.write_bytes(gzip.compress(b"a,tick,b\n1.5,10,Bad\n-9999.0,20,2\n"))
    table = read_table(path, time="Tick", missing=["bad", -9999])
    assert (table.names, list(table.times)) == (["a", "b"], [10, 20])
    np.testing.assert_array_equal(table.values, [[1.5, np.nan], [np.nan, 2]])


@pytest.mark.parametrize("step", ["10s", "5min", "1h"])
def test_a_spreadsheets_day_counts_are_dates_or_are_refused(read, step):
    dates = pd.date_range("2024-03-04 22:00", periods=9, freq=step)
    days = (dates - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    assert list(read(with_times(*days.round(8)).replace("when", "Time")).times) == list(dates)
    whole = with_times(45355, 45356).replace("when", "time")
    with pytest.raises(InputError, match="spreadsheet's days or plain numbers"):
        read(whole)
    assert read(whole, day_counts=True).times[0] == pd.Timestamp("2024-03-04")
    for text in (whole.replace("time", "time [s]"), whole.replace("356", "415")):
        assert read(text).times[0] == read(whole, day_counts=False).times[0] == 45355
