"""False alarms and detection of `novelty` without labels, and how well its verdict foretells them.

python benchmarks/novelty_unlabelled.py DATA
python benchmarks/novelty_unlabelled.py DATA --only "Tennessee Eastman"

The first table pools the rows of each set. "Boundary" is an SVM with ν = pfa and no threshold.
The second sorts the detectors by their verdict. Besides those of the first table, it has detectors
trained on short stretches of each history, which score the stretch that follows. Its last lines
are of the whole histories that have columns which drift, trained again without those columns.
"""

import logging
from pathlib import Path
from typing import NamedTuple

import common
import numpy as np
import pandas as pd

import mcbench
from mcbench.monitoring.one_class.calibration import BLOCKS
from mcbench.monitoring.one_class.drift import MAX_SHARE, share_between_blocks
from mcbench.monitoring.one_class.verdict import tolerated_rate

STRETCH_ROWS, MAX_STRETCHES = (400, 2000), 8


class Case(NamedTuple):
    history: pd.DataFrame
    readings: pd.DataFrame
    faulty: np.ndarray  # for each row of the readings


def labelled_faults(*names):
    def cases(folder):
        for name in names:
            readings = pd.read_parquet(folder / f"faults/{name}_readings.parquet")
            history = pd.read_parquet(folder / f"faults/{name}_history.parquet")
            yield Case(history, readings, readings.label.to_numpy() == 1)

    return cases


def skab_runs(valve):
    def cases(folder):
        for name, run in pd.read_parquet(folder / "faults/skab_valves.parquet").groupby("run"):
            if name.startswith(valve):
                rows = run.drop(columns=["run", "label"])
                yield Case(rows[:400], rows[400:], run.label.to_numpy()[400:] == 1)

    return cases


def halved(file, **reading):
    """For a file without faults: its first half is the history."""

    def cases(folder):
        rows = pd.read_csv(folder / file, **reading).select_dtypes("number")
        yield clean_case(rows, 0, len(rows) // 2)

    return cases


def batadal(folder):
    def read(name):
        return pd.read_csv(folder / f"ics/BATADAL_{name}.csv", skipinitialspace=True)

    history, readings = read("dataset03").iloc[:, 1:-1], read("dataset04")
    times = pd.to_datetime(readings.DATETIME, format="%d/%m/%y %H")
    attacked = np.zeros(len(times), bool)
    for period in read("dataset04_attacks").itertuples():
        attacked |= times.between(pd.Timestamp(period.start), pd.Timestamp(period.end)).to_numpy()
    yield Case(history, readings, attacked)


# The test for drift was chosen on the first of these, and fixed before it met the second.
TUNED_ON = {
    "Tennessee Eastman": labelled_faults("tep"),
    "GECCO drinking water": labelled_faults("gecco"),
    "SKAB, valve 1": skab_runs("valve1"),
    "Server machines 1-7, 2-1": labelled_faults("machine-1-7", "machine-2-1"),
    "Application servers 1 to 3": labelled_faults("omi-1", "omi-2", "omi-3"),
}
LEFT_OUT = {
    "BATADAL": batadal,
    "SKAB, valve 2": skab_runs("valve2"),
    "SKAB without faults": halved("faults/skab_anomaly_free.csv", sep=";"),
    "Server machines 2-2, 2-7": labelled_faults("machine-2-2", "machine-2-7"),
    "Application servers 4 to 6": labelled_faults("omi-4", "omi-5", "omi-6"),
    "Los Angeles road speeds": halved("readings/los_speed.csv"),
    "Molène temperatures": halved("readings/molene_temperature.csv"),
}
SETS = TUNED_ON | LEFT_OUT


def clean_case(rows, start, length):
    """`length` clean rows as the history, and as many after them as the readings."""
    middle = start + length
    return Case(rows[start:middle], rows[middle : middle + length], np.zeros(length, bool))


def stretches(history):
    """Cases from evenly spaced stretches of a clean history."""
    for length in STRETCH_ROWS:
        count = min(MAX_STRETCHES, max(len(history) // length - 1, 0))
        for start in np.linspace(0, len(history) - 2 * length, count).astype(int):
            yield clean_case(history, start, length)


def without_drift(cases):
    """The cases in which some columns drift, without those columns."""
    for case in cases:
        rows = case.history.dropna(axis=1, how="all")
        blocks = np.arange(len(rows)) * BLOCKS // len(rows)
        drifts = share_between_blocks(rows.fillna(rows.mean()).to_numpy(float), blocks) > MAX_SHARE
        if 0 < drifts.sum() < len(drifts):
            yield case._replace(history=rows.loc[:, ~drifts])


def outcomes(cases, **options):
    """A row for each case: whether its detector passed, and its counts of rows and alarms."""
    lines = []
    for history, readings, faulty in cases:
        detector = mcbench.NoveltyDetector(**options).fit(history)
        alarms = detector.predict(readings) < 0
        passed = detector.verdict and detector.verdict.passed
        lines.append(
            [passed, (~faulty).sum(), alarms[~faulty].sum(), faulty.sum(), alarms[faulty].sum()]
        )
    return pd.DataFrame(lines, columns=["passed", "clean", "false_alarms", "faulty", "found"])


def pooled_rates(table):
    """The false-alarm rate and the share of faulty rows flagged, as text."""
    total = table.drop(columns="passed").sum()
    found = f"{total.found / total.faulty:.0%}" if total.faulty else "–"
    return f"{total.false_alarms / total.clean:.1%}", found


def print_by_verdict(table, pfa):
    table = table.assign(rate=table.false_alarms / table.clean)
    table["too_many"] = table.rate > tolerated_rate(pfa, table.clean)
    common.print_header(
        "Sets", "Verdict", "Detectors", "With too many false alarms", "Mean rate", "Highest rate"
    )
    for (sets, failed), part in table.groupby(["sets", ~table.passed.astype(bool)]):
        common.print_row(
            sets,
            "fails" if failed else "no fault found",
            str(len(part)),
            str(part.too_many.sum()),
            f"{part.rate.mean():.1%}",
            f"{part.rate.max():.1%}",
        )


def main():
    parser = common.parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds faults/, ics/ and readings/")
    parser.add_argument("--pfa", type=float, default=0.01)
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    options = parser.parse_args()
    logging.getLogger("mcbench").setLevel(logging.ERROR)
    common.print_header(
        "Data",
        "No fault found",
        "False alarms",
        "Faulty rows flagged",
        "Boundary: false alarms",
        "Boundary: flagged",
    )
    tables = []
    for name in options.only:
        cases = list(SETS[name](options.folder))
        whole = outcomes(cases, pfa=options.pfa)
        boundary = outcomes(cases, nu=options.pfa)
        passed = f"{whole.passed.sum()} of {len(cases)}"
        common.print_row(name, passed, *pooled_rates(whole), *pooled_rates(boundary))
        short = [part for case in cases for part in stretches(case.history)]
        sets = "left out" if name in LEFT_OUT else "tuned on"
        tables += [
            whole.assign(sets=sets),
            outcomes(short, pfa=options.pfa).assign(sets=sets),
            outcomes(without_drift(cases), pfa=options.pfa).assign(sets="without what drifts"),
        ]
    print_by_verdict(pd.concat(filter(len, tables), ignore_index=True), options.pfa)


if __name__ == "__main__":
    main()
