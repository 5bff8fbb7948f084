"""Check the thresholds that subset simulation gives.

truth     against closed forms and published test values, down to 1e-12
coverage  how often the 95% interval holds the truth, over many seeds
plain     against 1e8 plain trials at 1e-6, in the six cases and some harder ones
time      whole commands at 1e-9, with nothing compiled before
"""

import logging
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from common import SIX_CASES, parser, print_header, print_row
from scipy import stats

import mcbench
from mcbench.results.store import Store
from mcbench.studies.detection.nulls import null_of
from mcbench.studies.detection.series import Hypothesis, typed

PFAS = [1e-6, 1e-9, 1e-12]
QUICK = {"snr": 1, "trials": 100, "instances": 1}
ONE_NODE = {"detectors": "exact", "max_nodes": 1}


def largest_of(count, survival):
    """The survival function of the largest size among symmetric values."""
    return lambda level: -np.expm1(count * np.log1p(-2 * survival(level)))


def student(dof):
    return lambda level: stats.t.sf(level / np.sqrt(1 - 2 / dof), dof)


def top_five(level):
    """Between values from importance sampling, which are good to about 0.005."""
    known = np.polyfit([6.383, 7.131, 8.078, 8.906], np.log([1e-4, 1e-6, 1e-9, 1e-12]), 3)
    return np.exp(np.polyval(known, level))


KNOWN = {
    "topk, 50 nodes": ({"detectors": "topk"}, top_five),
    "energy, 50 nodes": ({"detectors": "energy"}, stats.chi2(200).sf),
    "energy, 100,000 nodes": ({"detectors": "energy", "nodes": 100_000}, stats.chi2(400_000).sf),
    "oracle, constant": ({"detectors": "oracle"}, largest_of(1, stats.norm.sf)),
    "oracle, varying": ({"detectors": "oracle", "attack": "varying"}, stats.chi2(20).sf),
    "one node of 100,000": (ONE_NODE | {"nodes": 100_000}, largest_of(100_000, stats.norm.sf)),
    "one node of 50, Student, 5 degrees": (
        ONE_NODE | {"noise": "student", "frames": 1},
        largest_of(50, student(5)),
    ),
    "one node's energy, Student, 2.5 degrees": (
        ONE_NODE | {"noise": "student", "dof": 2.5, "frames": 1, "attack": "varying"},
        lambda energy: largest_of(50, student(2.5))(np.sqrt(energy)),
    ),
}
HARDER = [
    {"noise": "student", "dof": 20},
    {"noise": "colored", "graph": "scale_free", "graph_correlation": 0.7},
]


def truth(arguments):
    print_header("Case", "P_fa", "Threshold (95%)", "Real P_fa / asked", "Covered")
    for name, (case, survival) in KNOWN.items():
        for row in mcbench.run(**QUICK, **case, pfa=PFAS).itertuples():
            real = f"{survival(row.threshold) / row.pfa:.2f}"
            print_row(name, f"{row.pfa:g}", interval(*thresholds(row)), real, covers(row, survival))


def coverage(arguments):
    print_header("Case", "P_fa", "Seeds", "Covered", "Real P_fa / asked")
    for name in arguments.cases:
        case, survival = KNOWN[name]
        runs = [mcbench.run(**QUICK, **case, pfa=PFAS, seed=s) for s in range(arguments.seeds)]
        for index, pfa in enumerate(PFAS):
            rows = [result.iloc[index] for result in runs]
            real = np.array([survival(row.threshold) / pfa for row in rows])
            covered = sum(covers(row, survival) for row in rows)
            print_row(name, f"{pfa:g}", len(rows), covered, f"{real.min():.2f}–{real.max():.2f}")


def plain(arguments):
    print_header("Case", "Subset simulation", "Plain trials", "Plain alarms at the first (95%)")
    for case in HARDER if arguments.harder else SIX_CASES:
        with tempfile.TemporaryDirectory() as out:
            settings = QUICK | case | {"detectors": "exact", "out": out}
            row = mcbench.run(**settings, pfa=1e-6).iloc[0]
            # The null alone is wanted, and a P_fa that it is extended for brings no attack along.
            null = plain_null(settings, int(arguments.trials))
        _, low, high = null.rate(row.threshold)
        alarms = f"{null.plain.reaching(row.threshold)} ({low * 1e8:.0f}–{high * 1e8:.0f} in 1e8)"
        name = ", ".join(map(str, case.values()))
        print_row(name, interval(*thresholds(row)), interval(*null.threshold(1e-6)), alarms)


def plain_null(settings, trials):
    mcbench.run(**settings | {"trials": trials}, pfa=0.5)
    series = map(typed, Store(settings["out"]).read())
    return null_of(next(one for one in series if one.key.hypothesis is Hypothesis.NULL), [])


def timing(arguments):
    print_header("Keys", "Seconds")
    cases = [[], ["graph.nodes=100000"]]
    if arguments.graph:
        cases.append([f"graph.path={arguments.graph}", "constraint=clustered"])
    for keys in cases:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "mcbench", "run", "pfa=[1e-9]", "detectors=[exact]"]
            cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
            start = time.perf_counter()
            subprocess.run([*command, *keys, f"out={folder}"], env=cold, check=True, capture_output=True)
            print_row(" ".join(keys) or "none", time.perf_counter() - start)


def thresholds(row):
    return row.threshold, row.threshold_low, row.threshold_high


def interval(value, low, high):
    return f"{value:.6g} ({low:.6g}–{high:.6g})"


def covers(row, survival):
    return bool(survival(row.threshold_high) <= row.pfa <= survival(row.threshold_low))


if __name__ == "__main__":
    checks = {"truth": truth, "coverage": coverage, "plain": plain, "time": timing}
    options = parser(__doc__)
    options.add_argument("check", choices=checks)
    options.add_argument("--seeds", type=int, default=100)
    options.add_argument("--cases", nargs="+", choices=KNOWN, default=["topk, 50 nodes"], metavar="NAME")
    options.add_argument("--trials", type=float, default=1e8)
    options.add_argument("--harder", action="store_true", help="in place of the six cases")
    options.add_argument("--graph", help="a file for `clustered`, such as case118.m")
    logging.disable(logging.INFO)
    arguments = options.parse_args()
    checks[arguments.check](arguments)
