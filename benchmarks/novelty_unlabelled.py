"""False alarms and detection of `novelty` without labels, on public data.

python benchmarks/novelty_unlabelled.py DATA
python benchmarks/novelty_unlabelled.py DATA --only "Tennessee Eastman"

Rates are pooled over the rows of each set. "Boundary" is an SVM with ν = pfa and no threshold.
"""

import logging
from pathlib import Path

import common
import numpy as np
import pandas as pd

import mcbench


def labelled_faults(folder, *names):
    for name in names:
        readings = pd.read_parquet(folder / f"faults/{name}_readings.parquet")
        history = pd.read_parquet(folder / f"faults/{name}_history.parquet")
        yield history, readings, readings.label.to_numpy() == 1


def batadal(folder):
    def read(name):
        return pd.read_csv(folder / f"ics/BATADAL_{name}.csv", skipinitialspace=True)

    history, readings = read("dataset03").iloc[:, 1:-1], read("dataset04")
    times = pd.to_datetime(readings.DATETIME, format="%d/%m/%y %H")
    attacked = np.zeros(len(times), bool)
    for period in read("dataset04_attacks").itertuples():
        attacked |= times.between(pd.Timestamp(period.start), pd.Timestamp(period.end)).to_numpy()
    yield history, readings, attacked


def skab(folder):
    rows = pd.read_csv(folder / "faults/skab_anomaly_free.csv", sep=";").iloc[:, 1:]
    half = len(rows) // 2
    yield rows[:half], rows[half:], np.zeros(len(rows) - half, bool)


SETS = {
    "Tennessee Eastman": lambda folder: labelled_faults(folder, "tep"),
    "BATADAL": batadal,
    "Server machines": lambda folder: labelled_faults(
        folder, "machine-1-7", "machine-2-1", "machine-2-2"
    ),
    "Application servers": lambda folder: labelled_faults(
        folder, *(f"omi-{k}" for k in range(1, 7))
    ),
    "SKAB without faults": skab,
}


def rates(cases, **options):
    """The false-alarm rate, the share of faulty rows flagged, and the detectors."""
    detectors = [mcbench.NoveltyDetector(**options).fit(history) for history, _, _ in cases]
    pairs = zip(detectors, cases, strict=True)
    alarms = np.concatenate([one.predict(readings) < 0 for one, (_, readings, _) in pairs])
    faulty = np.concatenate([truth for _, _, truth in cases])
    found = f"{alarms[faulty].mean():.1%}" if faulty.any() else "–"
    return f"{alarms[~faulty].mean():.2%}", found, detectors


def main():
    parser = common.parser(__doc__)
    parser.add_argument("folder", type=Path, help="holds faults/ and ics/")
    parser.add_argument("--pfa", type=float, default=0.01)
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    options = parser.parse_args()
    logging.getLogger("mcbench").setLevel(logging.ERROR)
    common.print_header(
        "Data",
        "False alarms",
        "Faulty rows flagged",
        "Pass their own test",
        "Boundary: false alarms",
        "Boundary: flagged",
    )
    for name in options.only:
        cases = list(SETS[name](options.folder))
        *tuned, detectors = rates(cases, pfa=options.pfa)
        *boundary, _ = rates(cases, nu=options.pfa)
        passed = sum(detector.verdict.passed for detector in detectors)
        common.print_row(name, *tuned, f"{passed} of {len(cases)}", *boundary)


if __name__ == "__main__":
    main()
