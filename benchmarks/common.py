"""What the benchmark scripts share."""

import argparse
import os
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

import mcbench
from mcbench.engine.random import generator
from mcbench.files.graphs import read_graph_file
from mcbench.graphs.generators import generate

ATTACKS = ("constant", "varying", "moving")
CONSTRAINTS = ("spread", "clustered")
SIX_CASES = [{"attack": a, "constraint": c} for a in ATTACKS for c in CONSTRAINTS]

# A child's peak memory starts from its parent's, so a small process starts the command.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)
"""


class Cost(NamedTuple):
    """Holds what a whole command took."""

    seconds: float
    cpu_seconds: float
    peak_bytes: float


def cost_of_command(arguments, folder, cache):
    """Run `mcbench` in a new process in `folder`, with its compiled kernels in `cache`."""
    command = [sys.executable, "-m", "mcbench", *map(str, arguments)]
    ended = subprocess.run(
        [sys.executable, "-S", "-c", _WATCHER, *command],
        cwd=folder,
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
    )
    if ended.returncode:
        raise SystemExit(f"{command} failed:\n{ended.stderr}")
    return Cost(*map(float, ended.stdout.split()))


def parser(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )


def graph_of(name, nodes=50):
    """A file, or the graph that `mcbench run` draws from seed 0."""
    if "." in str(name):
        return read_graph_file(name)
    return generate(name, nodes, generator(0, "graph"))


def attacked_weights(nodes, draws, rng):
    """A third each of the three attack models' weights; half of the draws have 5 raised nodes."""
    z = rng.normal(size=(draws, 4, nodes))
    z[::2, :, :5] += 1
    kinds = np.stack([z.sum(axis=1) / 2, (z**2).sum(axis=1), z[:, 0] ** 2])
    return kinds[np.arange(draws) % 3, np.arange(draws)]


def end_to_end(seconds, detector="exact", **case):
    """The row of a run of about so long, and the seconds spent compiling for it."""
    trials, compiling = 32, 0.0
    case = {"snr": 1, "pfa": 0.5} | case
    while True:
        row = mcbench.run(detectors=detector, trials=trials, **case).iloc[0]
        compiling += row.compile_seconds
        if row.seconds > seconds / 2:
            return row, compiling
        trials = int(trials * min(seconds / row.seconds, 1000))


def calls_a_second(function, seconds):
    """After one untimed call."""
    function()
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        function()
        calls += 1
    return calls / elapsed


def figure(value):
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def print_header(*names):
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names))


def print_row(*cells):
    print(
        "| " + " | ".join(figure(c) if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )
