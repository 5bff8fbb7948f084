"""Whether sweeps survive, and what they cost beside their trials.

kills     a run killed with SIGKILL at random moments, against an undisturbed one
same      a run that is extended, has another batch, or is on 4 host devices, against a plain one
overhead  200 small points, and the same command again
requeue   a job that runs out of time in submitit's local mode, against a plain run
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import common
import numpy as np

import mcbench
from mcbench.results.store import Store

EXACT = ["run", "attack=varying", "onr=[0.2]", "detectors=[exact,lasso,energy]"]
DEGREE_LIMIT = ["run", "graph.nodes=1000", "constraint.max_degree=30"]
STUDIES = {
    "exact, lasso, energy": (EXACT, 10**6),
    # A tenth of these trials is too few for the knapsack, so the extended run takes two routes.
    "a degree limit": ([*DEGREE_LIMIT, "attack=varying", "snr=2", "detectors=exact"], 10**6),
    "delay": (["delay", "graph.nodes=20", "arl=100", "snr=1"], 10**4),
    "relaxed": (["run", "detectors=[relaxed]", "onr=[0.2]"], 2000),
    "byzantine": (["byzantine", "sensors=100", "parameters=30"], 10**6),
}
FOUR_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}


def run(arguments, out, environment=None, kill_after=None):
    """The seconds that the command took."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "mcbench", *arguments, f"out={out}"],
        env=os.environ | (environment or {}),
        timeout=kill_after,  # sends SIGKILL
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - start


def verdict(first, second):
    """Compares every series' trials, histograms and kept rows, bit by bit."""

    def counts(out):
        return {
            series.name: (
                series.tally.trials,
                {name: np.stack(h).tobytes() for name, h in series.tally.histograms.items()},
                {name: rows.tobytes() for name, rows in series.tally.rows.items()},
            )
            for series in Store(out).read()
        }

    return "same" if counts(first) and counts(first) == counts(second) else "DIFFERENT"


def kills(folder, options):
    arguments = [*EXACT, "-m", "seed=0,1", f"trials={options.trials}"]
    seconds = run(arguments, folder / "calm")
    moments, stored = random.Random(0), [0]
    for _ in range(options.kills):
        with suppress(subprocess.TimeoutExpired):
            run(arguments, folder / "killed", kill_after=moments.uniform(0.5, 20))
            break
        stored.append(sum(s.tally.trials for s in Store(folder / "killed").read(rows=False)))
    run(arguments, folder / "killed")
    common.print_header("undisturbed, s", "kills", "after a new checkpoint", "counts")
    advanced = sum(later > earlier for earlier, later in pairwise(stored))
    common.print_row(
        seconds, len(stored) - 1, advanced, verdict(folder / "calm", folder / "killed")
    )


def same(folder, options):
    common.print_header("study", "trials", "extended from a tenth", "batch=1", "4 devices")
    for name, (arguments, trials) in STUDIES.items():
        whole = [*arguments, f"trials={trials}", "device=cpu"]
        plain, *others = (folder / name / way for way in ("plain", "extended", "batch", "devices"))
        run(whole, plain)
        run([*whole, f"trials={trials // 10}"], others[0])
        run(whole, others[0])
        run([*whole, "batch=1"], others[1])
        run(whole, others[2], FOUR_DEVICES)
        common.print_row(name, f"{trials:,}", *(verdict(plain, other) for other in others))


def overhead(folder, options):
    arguments = ["run", "-m", "seed=range(200)", "trials=1000"]
    first, again = run(arguments, folder), run(arguments, folder)
    tallies = [series.tally for series in Store(folder).read(rows=False)]
    trials, compiling = (
        sum(getattr(t, n) for t in tallies) for n in ("seconds", "compile_seconds")
    )
    points = mcbench.load(folder).point.nunique()
    common.print_header("points", "in all, s", "trials", "compiling", "rest, s a point", "again, s")
    common.print_row(points, first, trials, compiling, (first - trials - compiling) / points, again)


def requeue(folder, options):
    arguments = [*EXACT, f"trials={options.trials}", "device=cpu"]
    run(arguments, folder / "plain")
    # The local launcher gives notice 30 s before the time is up, and allows three time-outs.
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=1"]
    run([*arguments, *launcher], folder / "launched")
    logs = "".join(path.read_text() for path in (folder / "launched").rglob("*_log.out"))
    common.print_header("times requeued", "counts")
    common.print_row(logs.count("Requeued job"), verdict(folder / "plain", folder / "launched"))


def main():
    parts = {part.__name__: part for part in (kills, same, overhead, requeue)}
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--trials", type=int, default=5 * 10**7, help="of `kills` and `requeue`")
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
