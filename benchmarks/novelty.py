"""Seconds to fit and predict one-class SVMs for 750 γ, beside scikit-learn on the same cores.

python benchmarks/novelty.py                          100 and 2,000 rows, and 8,000 on a GPU
python benchmarks/novelty.py --data readings.csv      your own rows in place of synthetic ones
python benchmarks/novelty.py --rows 8000 --no-peer
python benchmarks/novelty.py --command                the whole command without labels, instead
"""

import os
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version

import common
import numpy as np
import pandas as pd

import mcbench
from mcbench.engine.devices import Hardware, cores
from mcbench.files.tables.readings import read_table

GAMMAS = 0.002 * np.arange(1, 751)
NU, TOL = 0.05, 1e-3


def sample(rows, data=None):
    """Training rows from the start and as many test rows from the end, z-scored."""
    if data is None:  # 29 noisy signals of a plant with 5 hidden states and 3 operating modes
        random = np.random.default_rng(0)
        states = random.normal(size=(2 * rows, 5)) + 2 * random.integers(3, size=(2 * rows, 1))
        values = states @ random.normal(size=(5, 29)) + 0.3 * random.normal(size=(2 * rows, 29))
    else:
        values = read_table(data).values
        values = values[:, np.isfinite(values).all(axis=0)]
        if len(values) < rows:
            raise SystemExit(f"{data} has {len(values):,} rows; ask for no more than that.")
    values = values[:, np.ptp(values[:rows], axis=0) > 0]
    values = (values - values[:rows].mean(axis=0)) / values[:rows].std(axis=0)
    return values[:rows], values[-rows:]


def peer_sweep(train, test, gammas):
    from sklearn.svm import OneClassSVM

    models = (OneClassSVM(gamma=gamma, nu=NU, tol=TOL, cache_size=1000) for gamma in gammas)
    return np.array([model.fit(train).decision_function(test) for model in models])


def peer_on_all_cores(train, test, gammas):
    """One process for each core, each with an even share of the grid."""
    from joblib import Parallel, delayed

    jobs = min(cores(), len(gammas))
    parts = Parallel(jobs)(delayed(peer_sweep)(train, test, gammas[k::jobs]) for k in range(jobs))
    values = np.empty((len(gammas), len(test)))
    for k, part in enumerate(parts):
        values[k::jobs] = part
    return values


def timed(function, *arguments, repeats=1):
    """The best time of so many calls, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(rows, data=None, peer=True, peer_gammas=None):
    """One line of the table, as a dictionary. Both sides are warmed up first.

    The peer is timed on `peer_gammas` evenly spaced γ (all up to 500 rows, otherwise 15 for each
    core), and its time is scaled to the whole grid.
    """
    train, test = sample(rows, data)
    repeats = 5 if rows <= 500 else 1
    first, values = timed(mcbench.one_class_sweep, train, test, GAMMAS, NU, TOL)
    seconds, _ = timed(mcbench.one_class_sweep, train, test, GAMMAS, NU, TOL, repeats=repeats + 1)
    line = {"rows": rows, "columns": train.shape[1], "seconds": seconds, "first_call": first}
    if peer:
        count = min(peer_gammas or (len(GAMMAS) if rows <= 500 else 15 * cores()), len(GAMMAS))
        subset = ((np.arange(count) + 0.5) * len(GAMMAS) / count).astype(int)
        peer_on_all_cores(train[:20], test[:20], GAMMAS[subset])
        taken, truth = timed(peer_on_all_cores, train, test, GAMMAS[subset], repeats=repeats)
        taken *= len(GAMMAS) / count
        line |= {"peer_seconds": taken, "peer_gammas": count, "speedup": taken / seconds}
        line["difference"] = np.abs(values[subset] - truth).max()
    return line


def time_command(rows):
    """Seconds to train on random rows of 50 columns, first and again, and to score one row."""
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 50))).add_prefix("s")
        table.round(4).to_csv(f"{folder}/clean.csv", index=False)
        table[:1].to_csv(f"{folder}/row.csv", index=False)
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/kernels"}

        def call(arguments):
            line = [sys.executable, "-m", "mcbench", "novelty", *arguments.split()]
            subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True)

        training = [timed(call, "--train clean.csv --out fit")[0] for _ in range(2)]
        return *training, timed(call, "row.csv --detector fit/detector.npz", repeats=2)[0]


COLUMNS = {
    "rows": "Training and test rows",
    "columns": "Columns",
    "seconds": "mcbench, s",
    "first_call": "First call, with compiling, s",
    "peer_seconds": "scikit-learn, s",
    "peer_gammas": "γ timed in scikit-learn",
    "speedup": "Ratio",
    "difference": "Largest difference",
}


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--data", help="a table of readings; synthetic rows by default")
    parser.add_argument("--no-peer", action="store_true", help="skip scikit-learn")
    parser.add_argument("--peer-gammas", type=int, help="how many γ scikit-learn is timed on")
    parser.add_argument("--command", action="store_true", help="time the whole command")
    options = parser.parse_args()
    hardware = Hardware.choose()
    if options.command:
        common.print_header("Clean rows", "First training, s", "Again, s", "Scoring one row, s")
        for rows in options.rows or [100_000]:
            common.print_row(f"{rows:,}", *time_command(rows))
    else:
        common.print_header(*COLUMNS.values())
        for rows in options.rows or [100, 2000, *[8000] * (hardware.platform == "gpu")]:
            line = measure(rows, options.data, not options.no_peer, options.peer_gammas)
            common.print_row(*(line.get(name, "–") for name in COLUMNS))
    print(f"\n{hardware}; JAX {version('jax')}; scikit-learn {version('scikit-learn')}")


if __name__ == "__main__":
    main()
