"""Check the thresholds that subset simulation gives.

truth     against closed forms and published test values, down to 1e-12
coverage  how often the 95% interval holds the truth, over many seeds
plain     against 1e8 plain trials at 1e-6, in the six cases
time      whole commands at 1e-9, with nothing compiled before
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from functools import cache

import numpy as np
from common import ATTACKS, SIX_CASES, parser, print_header, print_row
from scipy import stats

import mcbench
from mcbench.detectors.registry import DETECTORS
from mcbench.engine.binning import Binning
from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job, complete
from mcbench.engine.runner import Runner
from mcbench.results import metrics
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings
from mcbench.studies.detection.trial import passes

PFAS = [1e-6, 1e-9, 1e-12]
QUICK = {"snr": 1, "trials": 100, "instances": 1, "tail_seconds": 1e5}
ONE_NODE = {"detectors": "exact", "max_nodes": 1}


def largest_of(count, survival):
    """The survival function of the largest size among symmetric values."""
    return lambda level: -np.expm1(count * np.log1p(-2 * survival(level)))


def student(dof):
    return lambda level: stats.t.sf(level / np.sqrt(1 - 2 / dof), dof)


def sum_of(count, dof, step=0.05, top=400):
    """The survival function of a sum of Student values, by convolution on a grid."""
    half = round(top / step)

    def added(a, b):
        both = np.convolve(a, b)
        return np.r_[both[: half + 1].sum(), both[half + 1 : -half - 1], both[-half - 1 :].sum()]

    @cache
    def masses(count):
        if count > 1:
            return added(masses(count // 2), masses(count - count // 2))
        above = -np.diff(student(dof)((np.arange(half) + 0.5) * step), append=0)
        return np.r_[above[::-1], 1 - 2 * above.sum(), above]

    def survival(level):
        edges = (np.arange(-half, half + 1) - 0.5) * step
        return np.exp(np.interp(level, edges, np.log(masses(count)[::-1].cumsum()[::-1])))

    return survival


def total(z):
    return z.sum(axis=(1, 2))


def with_range_check(z):
    return np.maximum(z.sum(axis=(1, 2)) / z[0].size ** 0.5, 30 * (np.abs(z).max(axis=(1, 2)) - 6))


def with_step_of_a_node(z):
    step = (z[:, 1, 3] - z[:, 0, 3]) / 2**0.5
    return np.maximum((z**2).sum(axis=(1, 2)), 300 + 100 * (step - 5.5))


def with_tilt_of_a_frame(z):
    half = z.shape[2] // 2
    tilt = (z[:, 0, :half] - z[:, 0, half:]).sum(axis=1) / z.shape[2] ** 0.5
    return np.maximum(z.sum(axis=(1, 2)) / z[0].size ** 0.5, 30 * (tilt - 5.5))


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
    "a sum of 200 readings, Student, 8 degrees": (
        {"detectors": total, "noise": "student", "dof": 8},
        sum_of(200, 8),
    ),
    "a sum, or any reading of 40": (
        {"detectors": with_range_check, "nodes": 10, "max_nodes": 2},
        lambda level: stats.norm.sf(level) + 80 * stats.norm.sf(6 + level / 30),
    ),
    "the energy, or one node's step, 50 nodes": (
        {"detectors": with_step_of_a_node},
        lambda level: stats.chi2.sf(level, 200) + stats.norm.sf(5.5 + (level - 300) / 100),
    ),
    "a sum, or one frame's tilt, 50 nodes": (
        {"detectors": with_tilt_of_a_frame},
        lambda level: stats.norm.sf(level) + stats.norm.sf(5.5 + level / 30),
    ),
}


def truth(arguments):
    print_header("Case", "P_fa", "Threshold (95%)", "Real P_fa / asked", "Covered")
    for name in arguments.cases or KNOWN:
        case, survival = KNOWN[name]
        for row in mcbench.run(**QUICK, **case, pfa=PFAS).itertuples():
            real = f"{survival(row.threshold) / row.pfa:.2f}"
            print_row(name, f"{row.pfa:g}", interval(*thresholds(row)), real, covers(row, survival))


def coverage(arguments):
    print_header("Case", "P_fa", "Seeds", "Covered", "Real P_fa / asked")
    for name in arguments.cases or ["oracle, constant"]:
        case, survival = KNOWN[name]
        runs = [mcbench.run(**QUICK, **case, pfa=PFAS, seed=s) for s in range(arguments.seeds)]
        for index, pfa in enumerate(PFAS):
            rows = [result.iloc[index] for result in runs]
            real = np.array([survival(row.threshold) / pfa for row in rows])
            covered = sum(covers(row, survival) for row in rows)
            print_row(name, f"{pfa:g}", len(rows), covered, f"{real.min():.2f}–{real.max():.2f}")


def plain(arguments):
    print_header("Case", "Subset simulation", "Plain trials", "Their P_fa at the former, in 1e-6")
    for case in (case for case in SIX_CASES if case["attack"] in arguments.attacks):
        row = mcbench.run(**QUICK, **case, detectors="exact", pfa=1e-6).iloc[0]
        null = plain_null(Settings(**QUICK, **case), row.threshold, int(arguments.trials))
        found = thresholds(row), metrics.threshold(null, 1e-6)
        rate = "{:.2f} ({:.2f}–{:.2f})".format(*np.multiply(null.rate(row.threshold), 1e6))
        print_row(", ".join(map(str, case.values())), *(interval(*one) for one in found), rate)


def plain_null(settings, threshold, trials):
    """Of `exact`, with no attack beside it, in bins that have an edge at the threshold."""
    scenario, detector = Scenario(settings), DETECTORS["exact"]
    stages = detector.stages(scenario.context(detector, settings.options_of(detector, "exact")))
    binning = Binning.of(threshold, threshold / 16)
    job = Job("", passes(stages, scenario.null(), binning), settings.seed, "null", trials)
    complete([job], Runner(Hardware.choose()), save=lambda: None)
    return metrics.Distribution.of(job.tally.histograms["statistic"], binning)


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
            subprocess.run(
                [*command, *keys, f"out={folder}"], env=cold, check=True, capture_output=True
            )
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
    options.add_argument("--cases", nargs="+", choices=KNOWN, metavar="NAME")
    options.add_argument("--attacks", nargs="+", choices=ATTACKS, default=ATTACKS)
    options.add_argument("--trials", type=float, default=1e8)
    options.add_argument("--graph", help="a file for `clustered`, such as case118.m")
    logging.disable(logging.INFO)
    arguments = options.parse_args()
    checks[arguments.check](arguments)
