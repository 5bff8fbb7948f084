"""Random tables, as pandas and NumPy write them, read back equal or are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mcbench.errors import InputError
from mcbench.files.tables.readings import read_table

AWKWARD_NAMES = [
    *("level", "Flow rate", "a,b", 'say "x"', "p;q", "x|y", "Zürich", "温度", "NA", "nan", "#3"),
    *("007", "7", "101.0", "1e5", "V", "kW", "%RH", "T", "mm", "min", "10m", "R1-PA1:VH", "=1+1"),
    *("True", "-", "o'clock", "(m)", "a b c", "response time", "2.5"),
]


def random_frame(rng):
    rows, width = rng.choice([1, 2, 3, 12, 60]), rng.integers(1, 7)
    values = rng.normal(rng.choice([0, 60, 5000], width), rng.choice([1, 30], width), (rows, width))
    values = values.round(rng.choice([0, 2, 3, 12]))
    if rng.random() < 0.3 and rows > 3:  # an empty row without a time is skipped
        values[:, 1:][rng.random((rows, width - 1)) < 0.2] = np.nan
    names = rng.choice(AWKWARD_NAMES, width, replace=False).tolist()
    # With numbers for all its names, a header cannot be told from readings.
    names[rng.integers(width)] = "pump"
    start = pd.Timestamp("2024-01-13") + pd.Timedelta(minutes=int(rng.integers(500_000)))
    dates = pd.date_range(start, periods=rows, freq=rng.choice(["250ms", "1s", "10min", "1D"]))
    index = [None, dates, dates.tz_localize("UTC").tz_convert("Asia/Kolkata"), dates - dates[0]]
    frame = pd.DataFrame(values, index[rng.integers(4)], names)
    return frame.rename_axis("time") if has_times(frame) and rng.random() < 0.5 else frame


def has_times(frame):
    return not isinstance(frame.index, pd.RangeIndex)


def write_text(frame, folder, rng):
    path = folder / rng.choice(["r.csv", "r.csv.gz"])
    separator = rng.choice([",", ",", ";", "\t", "|"])
    frame.to_csv(
        path,
        sep=separator,
        decimal="," if separator == ";" and rng.random() < 0.5 else ".",
        index=has_times(frame) or rng.random() < 0.5,
        na_rep=rng.choice(["", "NaN", "NA"]),
        quoting=int(rng.choice([0, 0, 1, 2])),
        lineterminator=rng.choice(["\n", "\r\n"]),
        encoding=rng.choice(["utf-8", "utf-8-sig"]),
    )
    return path, frame


def write_parquet(frame, folder, rng):
    frame.to_parquet(folder / "r.parquet")
    return folder / "r.parquet", frame


def write_workbook(frame, folder, rng):
    if not isinstance(frame.index, pd.DatetimeIndex) or frame.index.tz:
        frame = frame.reset_index(drop=True)
    frame = frame.rename(columns={"=1+1": "1+1", "101.0": "101"})  # a formula, and a number
    frame.to_excel(folder / "r.xlsx", startrow=int(rng.integers(3)))
    return folder / "r.xlsx", frame


def write_numpy(frame, folder, rng):
    frame = frame.reset_index(drop=True)
    delimiter = rng.choice([" ", ",", "\t", ";"])
    names = [f"S{at}" for at in range(frame.shape[1])] if rng.random() < 0.6 else None
    np.savetxt(
        folder / "r.txt",
        frame,
        rng.choice(["%.18e", "%.12f"]),
        delimiter,
        header=delimiter.join(names or ()),
        comments=rng.choice(["# ", "# ", "#", ""]),
    )
    return folder / "r.txt", frame.set_axis(names or range(frame.shape[1]), axis=1)


def round_trip(seed, folder):
    """Whether the table was read. It fails if it was read as anything but itself."""
    rng = np.random.default_rng(seed)
    writers = [write_text] * 5 + [write_numpy] * 3 + [write_parquet, write_workbook]
    path, frame = rng.choice(writers)(random_frame(rng), folder, rng)
    try:
        table = read_table(path)
    except InputError:
        return False
    assert table.names == (None if frame.columns[0] == 0 else list(frame.columns)), seed
    assert_allclose(table.values, frame, rtol=1e-11, atol=1e-11, err_msg=str(seed))
    if has_times(frame):
        assert list(table.times) == list(frame.index), seed
    else:
        assert table.times is None, seed
    return True


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 600), marks=pytest.mark.slow)])
def test_random_tables_read_back_equal_or_are_refused(tmp_path, seeds):
    read = [round_trip(seed, tmp_path) for seed in seeds]
    assert np.mean(read) > 0.9
