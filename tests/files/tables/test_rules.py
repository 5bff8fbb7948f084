"""Each case needs one of the reader's rules. In a text, `|` stands for a line break."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mcbench.errors import InputError
from mcbench.files.tables.readings import read_table

NAN = np.nan
NOISE = [2.5, 1.5, 3.5, 0.5, 4.5, 2.5, 3.5, 1.5, 0.5]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "r.csv").write_text(text.replace("|", "\n") + "\n", encoding="utf-8")
        return read_table(tmp_path / "r.csv", **options)

    return read


def beside_noise(header, cells):
    return f"{header},a|" + "|".join(f"{c},{v}" for c, v in zip(cells, NOISE, strict=False))


@pytest.mark.parametrize(
    ("text", "names", "first_row"),
    [
        ("a,b|Unit,odd|1.5,2", ["a", "b"], [1.5, 2]),
        ("V,A|mV,mA|1.5,2", ["V", "A"], [1.5, 2]),
        ("a,b,c|1,1,m|1.5,2,3", ["a", "b", "c"], [1.5, 2, 3]),
        ("a,b|-,2|1.5,3", ["a", "b"], [NAN, 2]),
        ("#1,2|1.5,2.5|1.6,2.6|1.7,2.4", ["1", "2"], [1.5, 2.5]),
        ("#a,#b|1.5,2", ["#a", "#b"], [1.5, 2]),
        ("time,1.0,2.0|0,1.5,2|1,2.5,3", ["1.0", "2.0"], [1.5, 2]),
        ("Exported:,2024-04-01|b,time,a|7,2024-01-01,1.5", ["b", "a"], [7, 1.5]),
        ("Unnamed: 0,a|0,1.5|1,2.5", ["a"], [1.5]),
        # Comments
        ("# a,b|# m,s|1.5,2", ["a", "b"], [1.5, 2]),
        ("# rate = 5|1.5 2 3", None, [1.5, 2, 3]),
        ("# x x|1.5 2", None, [1.5, 2]),
        ("# some words|1.5|2.5", None, [1.5]),
        ("# started 2024-01-01|1.5 2", None, [1.5, 2]),
        ("1.5,2|# a,b|2.5,3", None, [1.5, 2]),
        # A first row of whole numbers
        (",4,5|0,4,6|1,3,5", ["4", "5"], [4, 6]),
        ("1,2,3,4|" + "1.5,2.5,3.5,4.5|" * 3, ["1", "2", "3", "4"], [1.5, 2.5, 3.5, 4.5]),
        ("40,90|1.5,2.5|1.6,2.4", ["40", "90"], [1.5, 2.5]),
        ("0,1,2|50,60,70|51,61,71", ["0", "1", "2"], [50, 60, 70]),
        ("2,3|1.5,2.5|2.5,3.5", None, [2, 3]),
        ("900,900|1.5,2.5|1.6,2.4", None, [900, 900]),
        ("1,5,3|4,2,1|3,3,2", None, [1, 5, 3]),
        ("2024-01-01,700,900|2024-01-02,1.5,2.5|2024-01-03,1.6,2.4", None, [700, 900]),
        (",1.5,2,|,2.5,3,", None, [1.5, 2]),
    ],
)
def test_where_the_header_is(read, text, names, first_row):
    table = read(text)
    assert table.names == names
    assert_array_equal(table.values[0], first_row)


def test_a_declared_word_in_the_first_row_makes_no_header(read):
    assert_array_equal(read("a,b|off,off|1.5,2", missing="off").values, [[NAN, NAN], [1.5, 2]])


def test_a_skipped_line_is_named(read, caplog):
    assert read("time,a,b|,sensor,sensor|2024-01-01,1.5,2").names == ["a", "b"]
    assert "Skipped line 2" in caplog.text


@pytest.mark.parametrize(
    ("header", "cells", "phrase"),
    [
        ("y", [0, 1, 1], "as labels: y"),
        ("y", [0, 2, 1], "2 signals"),
        ("anomaly", [0.2, 0.9, 0.1], "as labels: anomaly"),
        ("b,sample", [f"1.5,{n}" for n in range(9)], "as row numbers: sample"),
        ("b,c", [f"{NOISE[n]},{n}" for n in range(9)], "3 signals"),
        ("", [4, 0, 9, 2], "as row numbers: column 1"),
        ("", [0, 1, 2, 0, 1], "as row numbers: column 1"),
        ("serial", [1_700_000_000] * 9, "no time column; 2 signals"),
        ("b,meter", ["1.5,1700000000", "2.5,1700000900"], "no time column; 3 signals"),
        ("time,meter", [f"{n},{1_700_000_000 + n**3}" for n in range(9)], "2 signals (meter, a)"),
        ("time,elapsed", [f"2024-01-1{n} 10:00,{n**2}" for n in range(3)], "as times: elapsed"),
        ("elapsed,when", [f"{n},2024-01-1{n}" for n in range(3)], "time from when"),
        ("time,created", [f"2024-01-1{n},1700000000" for n in range(3)], "as times: created"),
        ("when,x", [f"2024-01-01,{n}" for n in NOISE], "no time column"),
        ("b,x", [f"on,{5 * n}" for n in range(9)], "no time column; 2 signals"),
        ("year,b", ["2024,1.5", "2025,2.5"], "no time column; 2 signals"),
        ("year,month,day", ["2024,13,1", "2024,13,2"], "no time column"),
        ("year,month,day", ["2024,2,29", "2024,2,30"], "no time column"),
        ("y,m,d", ["512,3,4", "513,3,5"], "no time column; 4 signals"),
        ("p,q,r", ["5,3,4", "5,3,5", "5,3,6"], "no time column; 4 signals"),
        ("b", ["1.5kW", "2kW"], "b in kW"),
        ("b", ['"1,234.5"', "2"], "',' between thousands"),
    ],
)
def test_the_role_of_a_column(read, header, cells, phrase):
    assert phrase in read(beside_noise(header, cells)).summary


def test_the_summary_tells_how_the_table_is_written(read):
    assert read("1,5;2|2,5;3").summary.endswith("; decimal comma; no header.")
    assert read("t,a,b|s,m,K|01:00,1,2|00:00,1,2").summary == (
        "2 rows; time from t (0 s to 3,600 s); 2 signals (a, b); units on line 2; "
        "rows put oldest first."
    )


@pytest.mark.parametrize(
    ("header", "cells", "first", "last"),
    [
        ("time", ["2024-03-31 00:30 GMT", "2024-03-31 02:30 BST"], "03-31 00:30", "03-31 02:30"),
        ("time", ["2024-03-31T14:00+02:00[Europe/Paris]"], "03-31 12:00Z", "03-31 12:00Z"),
        ("time", ["01.02.2024", "01.03.2024"], "02-01", "03-01"),
        ("date,time", ["2024-05-01,14:00+02:00"], "05-01 12:00Z", "05-01 12:00Z"),
        ("date,time", ["45413,0.25", "45413,0.5", "45413,0.75", "45414,0"], "05-01 06:00", "05-02"),
        ("year,month,day,hour,min,s,ms", ["2024,5,1,2,3,4,500"], *["05-01 02:03:04.5"] * 2),
    ],
)
def test_rarer_dates(read, header, cells, first, last):
    times = read(beside_noise(header, cells)).times
    assert (times[0], times[-1]) == (pd.Timestamp(f"2024-{first}"), pd.Timestamp(f"2024-{last}"))


def test_many_bare_dates_are_daily(read):
    days = [f"{day:02}/{month:02}/2024,1.5" for month in (1, 2) for day in range(1, 9)]
    assert read("|".join(["date,a", *days])).times[1] == pd.Timestamp("2024-01-02")


@pytest.mark.parametrize(
    ("header", "cells", "times"),
    [
        ("time", ["11:30 AM", "1:30 PM"], pd.to_timedelta(["11.5h", "13.5h"])),
        ("time", ["0:00:00", "40:00:00", "20:00:00"], pd.to_timedelta(["0h", "20h", "40h"])),
        ("date,time", ["2024-05-01,0.5", "2024-05-01,1", "2024-05-01,1.5"], [0.5, 1, 1.5]),
        ("", [0, 0.5, 2], [0, 0.5, 2]),
        ("time", [20249999, 20250000], [20249999, 20250000]),
    ],
)
def test_times_that_are_no_dates(read, header, cells, times):
    assert list(read(beside_noise(header, cells)).times) == list(times)


def test_the_user_names_a_date_and_what_completes_it(read):
    days = ["2024-05-01,22,30,2230", "2024-05-01,23,30,2330", "2024-05-02,0,30,30"]
    for time in ("p,q,r", "p,u"):
        times = read(beside_noise("p,q,r,u", days), time=time).times
        assert list(times) == list(pd.date_range("2024-05-01 22:30", periods=3, freq="h"))


def test_shuffled_rows_are_sorted_but_a_count_that_starts_again_is_not(read):
    shuffled = np.random.default_rng(0).permutation(40)
    restarted = [*np.arange(20.0), *np.arange(0.5, 20)]
    for times, expected in ((shuffled, range(40)), (restarted, restarted)):
        assert list(read("time,a|" + "|".join(f"{t},1.5" for t in times)).times) == list(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b|p,q|1.5,2", "lines 1 and 2 both hold words"),
        ("time,label|0,1|1,0", "no column of numbers besides time, label"),
        ("time,a|0,1.5|,2.5|2,3", "line 3 has no time"),
        ("1.5,2|2.5|3.5,4", "line 2 has another number of cells"),
        (",a|0.5,1|0.2,2|0.7,3", "column 1 .* no name"),
        ("x,08:00,09:00|p,1.5,2|q,2.5,3", "its columns are times"),
        ("a;b|6.280,85;1|1;2.50", "one decimal mark"),
        ("40,90|4,6|5,7", "sensor ids or readings"),
    ],
)
def test_doubtful_tables_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("above", "last", "expected"),
    [
        (["0,1,2.25", "0,1,2.5"] * 6, "0,1,2", [0, 1, NAN]),
        (["0,1,2.25"] * 12, "0,1,-", [0, 1, NAN]),
        (["0,1,2.25", "0,1,2.125"] * 6, "0,1,2.5", [0, 1, 2.5]),
        (["0,1,2.25"] * 3, "0,1,2", [0, 1, 2]),
        (["0,1,2.25", "0,1"], "0,3", [0, 3, NAN]),
    ],
)
def test_a_last_line_without_a_break_is_cut_only_on_evidence(tmp_path, above, last, expected):
    (tmp_path / "r.csv").write_text("\n".join(["a,b,c", *above, last]))
    assert_array_equal(read_table(tmp_path / "r.csv").values[-1], expected)
