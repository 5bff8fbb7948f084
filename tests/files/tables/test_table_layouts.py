"""Tables as loggers, databases and libraries write them."""

import io
import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcbench.errors import InputError
from mcbench.files.tables import delimited
from mcbench.files.tables.readings import read_table

ROWS = 40
NAMES = ["TA", "RH", "WS"]
T = pd.date_range("2024-05-31 20:00", periods=ROWS, freq="70min")
UNIX = T.as_unit("s").asi8
SECONDS = UNIX - UNIX[0]
SIGNALS = pd.DataFrame(np.random.default_rng(0).normal(60, 1, (ROWS, 3)).round(2), columns=NAMES)
JITTER = np.random.default_rng(1).integers(0, 900, ROWS)
spelled = T.strftime


def csv(front, **options):
    table = pd.concat([pd.DataFrame(front, index=range(ROWS)), SIGNALS], axis=1)
    return table.to_csv(index=False, **options)


CLEAN = csv({"time": T}, float_format="%.2f")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "readings.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def assert_signals(table, names=NAMES):
    assert table.names == names
    assert_array_equal(table.values, SIGNALS)


def assert_dated(table):
    assert_signals(table)
    assert list(table.times.tz_localize(None)) == list(T)


DATED = [
    {"result": "", "table": 0, "_start": T[0], "_stop": T[-1], "_time": spelled("%FT%TZ")},
    {"TIMESTAMP_START": spelled("%Y%m%d%H%M"), "TIMESTAMP_END": T.shift().strftime("%Y%m%d%H%M")},
    {"last_updated_ts": UNIX},
    {"name": "cpu", "time": UNIX * 10**9},
    {"Timestamp": UNIX / 86_400 + 25_569},
    {"#": range(1, ROWS + 1), "Date Time, GMT-05:00": spelled("%m/%d/%y %I:%M:%S %p")},
    {"Time": spelled("%I:%M %p"), "Date": spelled("%F")},
    {"Date": spelled("%F 00:00:00"), "Time": spelled("%T")},
    {"Date": spelled("%Y%m%d"), "Time": spelled("%T")},
    {"Date": UNIX // 86_400 + 25_569, "Time": spelled("%T")},
    {"Date": spelled("%F"), "HH": T.hour, "MM": T.minute},
    {"Date": spelled("%F"), "Hour": (T.hour + T.minute / 60).round(4)},
    {"YY": T.year, "MM": T.month, "DD": T.day, "hh": T.hour, "mm": T.minute},
    {"DD": T.day, "MM": T.month, "YYYY": T.year, "HH": T.hour, "MI": T.minute},
    {"Year": T.year, "Month": spelled("%B"), "Day": T.day, "Time": spelled("%H:%M")},
    {"Year": T.year, "DoY": T.day_of_year, "Hour": T.hour + T.minute / 60},
    {"Year_RTM": T.year, "Day_RTM": T.day_of_year, "Hour_Minute_RTM": spelled("%H%M")},
    {"time": T, "ms": UNIX * 1000, "mjd": (UNIX / 86_400 + 40_587).round(3), "weekday": 3},
    {"time": T, "is_anomaly": 0, "changepoint": 1, "TA_QC": 2, "ATT_FLAG": -999, "RECORD": 5},
]
DATED_GIVEN_MANY_ROWS = [
    {"exported": "2024-07-01 10:00", "when": T},
    {"calibrated": np.random.default_rng(2).permutation(T), "when": T},
    {"device": "a", "rx": UNIX},
    {"DATE": spelled("%Y%m%d"), "TIME": spelled("%H%M%S")},
    {"Date": spelled("%F"), "Time": spelled("%H%M")},
    {"year": T.year, "doy": T.day_of_year, "time": spelled("%H%M")},
    {"when": T, "serial": UNIX / 86_400 + 25_569, "up": SECONDS + 77, "sod": UNIX % 86_400},
    *(
        {"when": spelled(form)}
        for form in [
            "%a %b %d %T %Y",
            "%d/%b/%Y:%T +0000",
            "%Y%m%d_%H%M%S",
            "%Y-%m-%d_%H-%M-%S",
            "%y%m%d%H%M",
            "%Y年%m月%d日 %H:%M",
            "%F %T CEST",
            "%F %T.000000001Z",
            "%T %d/%m/%Y",
            "%m/%d/%Y %T:000",
            "%b %d, %Y @ %T.000",
        ]
    ),
]


@pytest.mark.parametrize("known", [(), NAMES])
@pytest.mark.parametrize("front", DATED + DATED_GIVEN_MANY_ROWS, ids="+".join)
def test_what_tells_the_time_or_labels_a_row_is_no_signal(read, front, known):
    table = read(csv(front), signals=known)
    assert_dated(table)
    assert {*table.time_columns, *table.text} == set(front)


@pytest.mark.parametrize("front", DATED, ids="+".join)
def test_one_row_reads_like_the_whole_file(read, front):
    lines = csv(front).splitlines(keepends=True)
    whole = read("".join(lines))
    for options in ({}, {"time": whole.time_columns, "signals": whole.names}):
        table = read(lines[0] + lines[9], day_first=whole.day_first, **options)
        assert (table.names, table.times[0].tz_localize(None)) == (NAMES, T[8])
        assert_array_equal(table.values, SIGNALS[8:9])


def test_a_new_row_may_have_no_reading_or_numbered_sensors(read):
    assert np.isnan(read("time,a,b\n2024-01-01 10:00,,\n").values).tolist() == [[True, True]]
    assert read("7731,7675\n64.5,67.1\n", signals=[7675, 7731]).names == ["7731", "7675"]
    assert read("t,flag\n20.5,1\n", signals=["t", "flag"]).names == ["t", "flag"]


def test_a_split_time_is_known_by_its_values(read):
    hours = pd.date_range("2024-05-31 20:00", periods=ROWS, freq="h")
    front = {"año": hours.year, "mes": hours.month, "día": hours.day, "hora": hours.hour}
    for header in (True, False):
        table = read(csv(front, header=header))
        assert_signals(table, NAMES if header else None)
        assert list(table.times) == list(hours)


@pytest.mark.parametrize("known", [(), NAMES])
@pytest.mark.parametrize(
    ("front", "seconds"),
    [
        ({"run": [f"{s // 3600}:{s // 60 % 60:02}:00" for s in SECONDS]}, SECONDS),
        ({"run": [f"{s // 3600}:{s // 60 % 60:02}" for s in SECONDS]}, SECONDS),
        ({"t": pd.to_timedelta(SECONDS, unit="s")}, SECONDS),
        ({"t": list(map(str, pd.to_timedelta(SECONDS, unit="s").to_pytimedelta()))}, SECONDS),
        ({"": SECONDS}, SECONDS),
        (
            {"Date": "5/13/24", "Time": [f"{5 * row % 60:02}:00.0" for row in range(ROWS)]},
            300 * np.arange(ROWS),
        ),
    ],
)
def test_elapsed_times(read, front, seconds, known):
    table = read(csv(front), signals=known)
    assert_signals(table)
    assert_array_equal(table.times.total_seconds(), seconds)


@pytest.mark.parametrize(
    "front", [{"millis": SECONDS + JITTER}, {"run": "a", "SimTime": SECONDS}, {"x": SECONDS / 8}]
)
def test_plain_numbers_that_advance_are_the_time(read, front):
    table = read(csv(front))
    assert_signals(table)
    assert_array_equal(table.times, list(front.values())[-1])


def test_signals_that_resemble_times_or_labels_stay_signals(read):
    front = {
        "time": T,
        "energy": 1.3e9 + np.cumsum(5000 + JITTER),
        "memory": 1.7e9 + JITTER,
        "response_time": JITTER,
        "t": np.linspace(20, 21, ROWS) ** 2,
        "min": JITTER % 60,
        "mm": JITTER % 12,
        "HR": JITTER % 24,
        "Id": JITTER / 7,
        "temp_anomaly": JITTER / 7,
        "target": 50,
    }
    assert read(csv(front)).names == [*list(front)[1:], *NAMES]


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("2024-05-13_20-10-05", "2024-05-13 20:10:05"),
        ("2024-05-13_20-10", "2024-05-13 20:10"),
        ("13.05.2024 20:10-05", "2024-05-14 01:10Z"),
    ],
)
def test_a_dash_splits_the_clock_or_starts_an_offset(read, stamp, time):
    assert read(f"when,a\n{stamp},1.5\n").times[0] == pd.Timestamp(time)


def test_one_column_with_decimal_commas_is_not_taken_for_two(read):
    with pytest.raises(InputError, match="two numbers, or one with a decimal comma"):
        read("pump\n55,2\n83,57\n21,81\n")


def test_a_date_without_a_year_is_not_misread(read):
    with pytest.raises(InputError, match="'05/31 20:00:00' for its time"):
        read(csv({"Date/Time": spelled("%m/%d %H:00:00")}))


def test_the_user_names_the_time(read):
    parts = dict(zip("abcde", (T.year, T.month, T.day, T.hour, T.minute), strict=True))
    assert_dated(read(csv(parts), time=list("abcde")))
    assert_dated(read(csv({"a": T.shift(), "b": T}), time="B"))
    assert_dated(read(CLEAN, time="column 1"))
    assert_dated(read(csv({"a": spelled("%T"), "b": spelled("%F")}), time="1,2"))
    assert read(csv({"time": SECONDS}), time="none").names == ["time", *NAMES]
    with pytest.raises(InputError, match=r"no column 'stamp' .* one of: time, TA"):
        read(CLEAN, time="stamp")
    with pytest.raises(InputError, match="TA, RH give no time together"):
        read(CLEAN, time=["TA", "RH"])


def test_a_matrix_keeps_every_column_of_numbers(read):
    front = {"x": range(ROWS), "class": -9999, "day": SECONDS}
    table = read(csv({"row": [f"{row}A" for row in range(ROWS)], **front}), matrix=True)
    assert (table.names, table.times) == ([*front, *NAMES], None)
    assert (table.values[:, 1] == -9999).all()


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{HEADER}\n{units}\n{BODY}"
            for units in ["s,°C,%,m s-1", "UTC,1,-,kW", "TS,Volts,unitless,meters/second"]
        ),
        f",TA,RH,WS\ntime,degC,%,m/s\n{BODY}",
        f"TOA5,Mast,CR1000,1,Std.05,CPU:m,2,Ten\n{HEADER}\nTS,odd,odder,x\n,Avg,Smp,Avg\n{BODY}",
        f"# Site: x\n# a, b\n# {CLEAN}",
        f"#{HEADER}\n#s,K,%,m/s\n{BODY}",
        f"% {HEADER}\ns,K,%,m/s\n{BODY}",
        f"#group,false,false,true\n#datatype,dateTime,double,long\n{CLEAN}",
        f"Source,Id,City,Zone\nNSRDB,123,39.7,-7\n{CLEAN}",
        f"Süd, März\n# é\n{HEADER}\n,°C,%,m/s\n{BODY}".encode("cp1252"),
        CLEAN.rstrip(),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_stands_round_the_header_does_not_matter(read, text):
    assert_dated(read(text))


@pytest.mark.parametrize(
    ("header", "delimiter", "names"),
    [
        ("TA,RH,WS", ",", NAMES),
        ("TA RH WS", " ", NAMES),
        ("made today\nTA, RH, WS", " ", NAMES),
        ("TA [C]  RH [%]  WS", " ", ["TA [C]", "RH [%]", "WS"]),
        ("101,102,103", ",", ["101", "102", "103"]),
        ("my sensor data", " ", None),
        ("59.5,60.5,61.5", ",", None),
    ],
)
def test_numpy_puts_the_header_in_a_comment(read, header, delimiter, names):
    text = io.StringIO()
    np.savetxt(text, SIGNALS, delimiter=delimiter, header=header)
    assert_signals(read(text.getvalue()), names)


@pytest.mark.parametrize(
    ("text", "place"),
    [(CLEAN.replace("TA", "°C"), "its header"), ("a,b\n1,x\n2,é\n", "line 3")],
    ids=["name", "cell"],
)
def test_a_name_or_cell_that_is_not_utf8_is_refused(read, text, place):
    with pytest.raises(InputError, match=f"{place} is not UTF-8"):
        read(text.encode("cp1252"))


@pytest.mark.parametrize("form", ["{}kW", "{} deg C", "{}m3/h", "{}%", "${}"])
def test_a_unit_beside_each_number_is_taken_off(read, form):
    assert_signals(read(SIGNALS.assign(RH=SIGNALS.RH.map(form.format)).to_csv()))
    assert_signals(read(SIGNALS.map(form.format).to_csv(index=False)))


@pytest.mark.parametrize("form", ["np.float64({})", "<{}", "RH={}", "{}D+00"])
def test_numbers_in_other_dress_are_refused_and_not_dropped(read, form):
    with pytest.raises(InputError, match=r"'RH' holds .* \(line 2\)"):
        read(SIGNALS.assign(RH=SIGNALS.RH.map(form.format)).to_csv())


@pytest.mark.parametrize("block", [1 << 20, 30])
@pytest.mark.parametrize("marks", [",.", ".,", "\u202f,", "'."])
def test_thousands_separators(read, monkeypatch, marks, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    text = "a;b\n" + "1,234;12\n" * 9 + "987;6,280.85\n-1,234,567;0.5\n"
    table = read(text.translate(str.maketrans(",.", marks)))
    assert_array_equal(table.values[-3:], [[1234, 12], [987, 6280.85], [-1234567, 0.5]])


def test_thousands_are_read_only_where_the_whole_file_agrees(read):
    assert_array_equal(read('a,b\n"5,987",60.13\n').values, [[5987, 60.13]])
    for text in ('a,b\n"5,987",1\n1.5,2\n', "a;b\n6.280,85;1.5\n", "a;b\n6.280,85;6,280.85\n"):
        with pytest.raises(InputError, match=r"one decimal mark|plain number"):
            read(text)


def test_marks_for_no_reading(read):
    table = read("t,a,b,c\n0,-9999,-999,MM\n1,2.5,-800,0\n2,-9999.0,3,Bad\n", missing=["bad", 0])
    assert_array_equal(table.values.T, [[np.nan, 2.5, np.nan], [-999, -800, 3], [np.nan] * 3])
    assert list(table.times) == [0, 1, 2]
    assert "-9999 taken as missing (2×)" in table.summary


@pytest.mark.parametrize(
    "text",
    [
        SIGNALS.set_axis(T).T.to_csv(),
        SIGNALS.set_axis(UNIX).T.to_csv(),
        SIGNALS.T.to_csv(),
        SIGNALS.T.to_csv(header=False),
    ],
    ids=["dates", "unix", "numbers", "bare"],
)
def test_a_transposed_table_is_refused_with_that_hint(read, text):
    with pytest.raises(InputError, match="Transpose it"):
        read(text)


def test_dashes_below_the_header_are_units_unless_they_mark_gaps(read):
    assert len(read("a,b\n-,-\n1.5,2\n").values) == 1
    assert len(read("a,b\n-,-\n1.5,-\n").values) == 2


def test_a_wide_table_without_names_gets_the_hint(read):
    assert "transpose" in read(SIGNALS.T.to_csv(header=False, index=False)).summary


def test_a_file_cut_anywhere_in_its_last_line_gives_no_wrong_number(read, caplog):
    for cut in range(2, len(CLEAN.splitlines()[-1]) + 1):
        caplog.clear()
        values = read(CLEAN[:-cut]).values
        assert len(values) >= ROWS - 1
        assert ((values == SIGNALS[: len(values)]) | np.isnan(values)).all(axis=None)
        assert f"ends within line {ROWS + 1}" in caplog.text or CLEAN[-cut - 1] == ","


def test_rows_of_a_repeated_hour_keep_their_order_but_late_rows_are_sorted(read):
    local = pd.date_range("2023-10-29", periods=ROWS, freq="10min", tz="Europe/Berlin")
    stamps = local.tz_localize(None) + pd.to_timedelta(JITTER, unit="ms")
    lines = csv({"time": stamps}).splitlines(keepends=True)
    assert_signals(read("".join(lines)))
    assert_signals(read("".join(lines[:1] + lines[:0:-1])))
    lines = CLEAN.splitlines(keepends=True)
    assert_dated(read("".join(lines[:5] + lines[8:] + lines[5:8])))


def test_one_line_says_how_a_file_was_read(read, caplog):
    with caplog.at_level(logging.INFO, "mcbench"):
        read(csv({"time": T, "unix": UNIX, "state\x1b[2J": "ok", "label": 0}))
    assert caplog.messages == [
        "readings.csv: 40 rows; time from time (2024-05-31 20:00:00 to 2024-06-02 17:30:00); "
        "3 signals (TA, RH, WS); left out as times: unix; left out as words: state\\x1b[2J; "
        "left out as labels: label."
    ]


def test_names_hold_no_control_characters(read):
    assert read('"Level\n(m)",a\x1b]0;x\x07\n1.5,2\n').names == ["Level (m)", "a\\x1b]0;x\\x07"]


@pytest.mark.parametrize(
    ("name", "signals", "step"),
    [
        ("toa5_three_signals.dat", NAMES, 600),
        ("units_row_taken_as_header.csv", NAMES, 600),
        ("zone_abbreviation.csv", NAMES, 600),
        ("wadi_minutes_seconds_time.csv", NAMES, 1),
        ("wntr_unnamed_seconds_index.csv", ["J10", "J11", "J12"], 3600),
    ],
)
def test_public_layouts(shared_data, name, signals, step):
    table = read_table(shared_data / "typed" / name)
    assert table.names == signals
    assert_allclose(table.values[0], [20.35, 50.82, 7.33])
    assert_array_equal((table.times - table.times[0]).total_seconds(), step * np.arange(48))


def test_a_status_word_is_refused_until_it_is_declared(shared_data):
    path = shared_data / "typed" / "status_word_io_timeout.csv"
    with pytest.raises(InputError, match="--missing 'I/O Timeout'"):
        read_table(path)
    assert np.isnan(read_table(path, missing="I/O Timeout").values).sum(0).tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    "late",
    [
        "NA,NA,x",
        ",2,x",
        " 1.5 ,2e3,07",
        "nan,inf,1.0",
        '"1,5",2,x',
        "Bad,2,x",
        "1,2",
        "a,b,c",
        "0x1,2,",
    ],
)
def test_a_late_row_reads_as_it_would_near_the_top(read, monkeypatch, late):
    def outcome():
        try:
            table = read("a,b,c\n" + "1,2,x\n" * 30 + f"2.5,3,x\n{late}\n", text=["c"])
        except InputError as error:
            return str(error)
        return repr(table.values.tolist()), list(table.text["c"])

    in_one_block = outcome()
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20)
    assert outcome() == in_one_block
