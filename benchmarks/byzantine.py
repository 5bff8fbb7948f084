"""Trials a second of `mcbench byzantine` and of NumPy, on 11 alphas by 5 noise levels.

A trial is one noise realisation at one alpha and sigma2, through the default estimators.

python benchmarks/byzantine.py               against NumPy, on the same cores
python benchmarks/byzantine.py --no-peer     without NumPy
python benchmarks/byzantine.py --all         also each estimator alone, and other sizes
"""

import time
from concurrent.futures import ThreadPoolExecutor

import common
import numpy as np
from threadpoolctl import threadpool_limits

import mcbench
from mcbench.engine.devices import cores
from mcbench.studies.byzantine.problem import Regression
from mcbench.studies.byzantine.settings import ByzantineSettings

GRID = {"alpha": np.linspace(0, 1, 11).tolist(), "sigma2": [2, 3, 4, 5, 6]}
ONE_CELL = {"alpha": [0.2], "sigma2": [5]}
CASES = {
    "one alpha and sigma2": ONE_CELL,
    **{f"`{name}` alone": {"estimators": name} for name in ("full_rank", "oracle_rank", "sure")},
    **{f"`{n}`, one cell": ONE_CELL | {"estimators": n} for n in ("huber", "em", "known_sensors")},
    "50 × 20": {"sensors": 50, "parameters": 20},
    "5,000 × 200": {"sensors": 5000},
    "5,000 × 2,000": {"sensors": 5000, "parameters": 2000},
}
PEER_BATCH = 256


def timed(run, seconds, trials):
    """Trials a second by the wall clock, in a call that lasts about so long, and its result."""
    while True:
        start = time.perf_counter()
        result = run(trials)
        elapsed = time.perf_counter() - start
        # A short call may be all preparation, however long it takes.
        if elapsed > (seconds / 2 if trials > 1000 else 4 * seconds):
            return trials / elapsed, result
        trials = int(trials * min(max(seconds / elapsed, 2), 50))


def measure(seconds=5.0, **case):
    """mcbench's trials a second over whole calls, with the null and the table; and the table."""
    case = GRID | {"pfa": 0.5} | case
    compiling = mcbench.byzantine(trials=20, **case).drop_duplicates(["alpha", "sigma2"])
    rate, table = timed(lambda trials: mcbench.byzantine(trials=trials, **case), seconds, 256)
    table["compile_seconds"] = compiling.compile_seconds.sum()
    return rate * len(compiling), table


def measure_numpy(seconds=5.0):
    """NumPy's trials a second on all cores, and its mean errors as [alphas, sigmas, estimators]."""
    basis, signal = Regression(ByzantineSettings()).projected

    def run(trials):
        seeds = range(-(-trials // (PEER_BATCH * cores())) * cores())
        with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
            errors = pool.map(lambda seed: numpy_batch(basis, signal, seed), seeds)
            return np.mean(list(errors), axis=0), len(seeds) * PEER_BATCH / trials

    rate, (errors, rounding) = timed(run, seconds, PEER_BATCH * cores())
    return rate * rounding * errors[..., 0].size, errors


def numpy_batch(basis, signal, seed):
    """The four estimators in float32, sharing the noise and the products as mcbench does.

    It is spared the two tests, their histograms and the standard errors.
    """
    random, parameters = np.random.default_rng(seed), len(signal)
    noise = random.standard_normal((PEER_BATCH, len(basis)), np.float32)
    identity = random.random(noise.shape, np.float32)
    honest, trial, bias = noise @ basis, np.arange(PEER_BATCH), signal**2
    above = np.arange(parameters - 1, -1, -1, dtype=np.float32)
    errors = np.empty((len(GRID["alpha"]), len(GRID["sigma2"]), 4))
    for row, alpha in zip(errors, GRID["alpha"], strict=True):
        attacked = (noise * (identity < alpha)) @ basis
        for cell, sigma2 in zip(row, GRID["sigma2"], strict=True):
            variance = 1 - alpha + alpha * sigma2**2
            error = honest + (sigma2 - 1) * attacked
            fit, squared = signal + error, error * error
            power, full, change = fit * fit, squared.sum(axis=1), bias - squared
            reduced = full + np.einsum("ij,ij->i", change, power <= 2 * variance)
            order = power.argsort(axis=1) + parameters * trial[:, None]
            oracle = full + np.minimum(change.take(order).cumsum(axis=1).min(axis=1), 0)
            power = power.take(order)
            risk = power.cumsum(axis=1) + above * (power + 2 * variance)
            best = risk.argmin(axis=1)
            shrinks = risk[trial, best] < 2 * variance * parameters
            threshold = np.sqrt(power[trial, best] * shrinks)[:, None]
            error -= np.clip(fit, -threshold, threshold)
            sure = np.einsum("ij,ij->i", error, error)
            cell[:] = full.mean(), reduced.mean(), oracle.mean(), sure.mean()
    return errors


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="for each case")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()

    common.print_header("Case", "Trials a second", "Compile, s")
    rate, table = measure(options.seconds)
    common.print_row("mcbench", rate, f"{table.compile_seconds[0]:.1f}")
    if not options.no_peer:
        peer, errors = measure_numpy(options.seconds)
        common.print_row(f"NumPy, {cores()} cores", peer, "")
    for name, case in CASES.items() if options.all else ():
        other, rows = measure(options.seconds, **case)
        common.print_row(f"mcbench, {name}", other, f"{rows.compile_seconds[0]:.1f}")
    print(f"\n{table.device[0]}; {table.versions[0]}")
    if not options.no_peer:
        gap = np.abs(table.mse.to_numpy() / errors.ravel() - 1).max()
        print(f"{rate / peer:.1f} times NumPy. The MSEs agree within {gap:.1%}.")


if __name__ == "__main__":
    main()
