"""`measurement=dc`: `glrt` beside NumPy, how often it is optimal, and the cost of a large grid.

python benchmarks/measurements.py FOLDER [--only speed optimum large]

FOLDER holds MATPOWER's case14.m, case118.m and case2869pegase.m.
"""

import itertools
import logging
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import common
import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import mcbench
from mcbench.engine.devices import cores
from mcbench.files.graphs import read_graph_file
from mcbench.simulation.measurements.grid import dc_matrix

FRAMES, SNR, BATCH = 4, 16, 1024


class DenseModel:
    """The DC model at a load noise of 1, as a script would write it out."""

    def __init__(self, H):
        self.H = H
        self.loads = H @ np.linalg.pinv(H[: H.shape[1]], rcond=1e-12)
        self.to_evidence = np.linalg.solve(np.eye(len(H)) + self.loads @ self.loads.T, H)
        self.precision = H.T @ self.to_evidence
        self.deviations = np.sqrt(np.diag(self.precision))


def numpy_peers(model, bus):
    """Return two functions that draw a batch of trials, and give the statistic and the named bus.

    The first draws the readings of every frame. The second draws only the buses' summed scores.
    """
    signal = model.H[:, bus] * np.sqrt(SNR) / np.linalg.norm(model.H[:, bus])
    to_scores = model.to_evidence / model.deviations / np.sqrt(FRAMES)
    values, vectors = np.linalg.eigh(model.precision / np.outer(model.deviations, model.deviations))
    root, shift = (vectors * np.sqrt(values.clip(0))).T, FRAMES * signal @ to_scores
    signal, to_scores, loads, root, shift = (
        np.ascontiguousarray(array, np.float32)
        for array in (signal, to_scores, model.loads.T, root, shift)
    )
    buses, meters = loads.shape

    def decided(scores):
        scores = np.abs(scores, out=scores)
        named = scores.argmax(axis=1)
        return scores[np.arange(BATCH), named], named

    def from_readings(rng, attacked):
        z = rng.standard_normal((BATCH * FRAMES, buses), np.float32) @ loads
        z += rng.standard_normal(z.shape, np.float32)
        z += attacked * signal
        return decided(z.reshape(BATCH, FRAMES, meters).sum(axis=1) @ to_scores)

    def from_scores(rng, attacked):
        return decided(rng.standard_normal((BATCH, buses), np.float32) @ root + attacked * shift)

    return {"NumPy, drawing the readings": from_readings, "NumPy, drawing the scores": from_scores}


def run_peer(batch, trials):
    """Run the null and the attack on all cores, and return the threshold and P_d."""

    def statistics(seed, attacked):
        return batch(np.random.Generator(np.random.SFC64([seed, attacked])), attacked)[0]

    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        null, attack = (
            np.concatenate([*pool.map(statistics, range(trials // BATCH), itertools.repeat(flag))])
            for flag in (False, True)
        )
    threshold = np.quantile(null, 0.99)
    return threshold, (attack > threshold).mean()


def speed(options):
    path = options.folder / "case118.m"
    graph = read_graph_file(path)
    bus = list(map(str, graph.labels)).index("30")
    settings = {"graph": path, "measurement": "dc", "targets": [30], "max_nodes": 1, "snr": SNR}

    def ours(trials):
        row = mcbench.run(**settings, detectors="glrt", trials=trials).iloc[0]
        return row.threshold, row.pd

    runs = {"mcbench": ours}
    for name, batch in numpy_peers(DenseModel(dc_matrix(graph).toarray()), bus).items():
        runs[name] = lambda trials, batch=batch: run_peer(batch, trials)
    common.print_header("One bus of case118", "Trials/s", "Trials/CPU s", "Threshold", "P_d")
    for name, run in runs.items():
        trials = options.trials // (8 if "readings" in name else 1) // BATCH * BATCH
        run(trials // 8)  # compiles
        clock, cpu = time.perf_counter(), time.process_time()
        threshold, pd = run(trials)
        seconds = time.perf_counter() - clock, time.process_time() - cpu
        common.print_row(name, *(2 * trials / s for s in seconds), float(threshold), float(pd))


def brute_force(z, H, graph, model="constant"):
    """A detector that scores every set of up to 3 buses with at most one edge inside."""
    dense, labels = DenseModel(H.toarray()), list(graph)
    linked = np.array([[graph.has_edge(u, v) for v in labels] for u in labels])
    b = z @ dense.to_evidence
    if model != "varying":
        b = b.sum(axis=1, keepdims=True) / np.sqrt(FRAMES)
    values = []
    for size in 1, 2, 3:
        sets = np.array(list(itertools.combinations(range(len(labels)), size)))
        sets = sets[linked[sets[:, :, None], sets[:, None]].sum(axis=(1, 2)) <= 2]
        blocks = dense.precision[sets[:, :, None], sets[:, None]]
        if model == "constant":
            whiteners = np.ones((1, size, 1)) / np.sqrt(blocks.sum(axis=(1, 2)))
        else:
            whiteners = np.linalg.inv(np.linalg.cholesky(blocks)).transpose(1, 2, 0).copy()
        fits = (np.einsum("ijs,tjs->its", whiteners, trial[:, sets.T]) for trial in b)
        values.append([np.square(fit).sum(axis=(0, 1)).max() for fit in fits])
    values = np.transpose(values)
    if model == "constant":
        return np.sqrt(values.max(axis=1))
    degrees = np.arange(1, 4) * b.shape[1]
    miss = stats.ncx2.cdf(stats.chi2.isf(0.01, degrees), degrees, np.minimum(values, 300))
    return values[np.arange(len(z)), miss.argmin(axis=1)]


def optimum(options):
    attacks = "constant", "steady", "varying"
    common.print_header("Up to 3 buses, % optimal", *attacks)
    for case in "case14", "case118":
        shares = []
        for attack in attacks:
            with tempfile.TemporaryDirectory() as out:
                mcbench.run(
                    graph=options.folder / f"{case}.m",
                    measurement="dc",
                    attack=attack,
                    max_nodes=3,
                    snr=4,
                    detectors=["glrt", brute_force],
                    params={"model": attack},
                    trials=500,
                    pfa=0.5,
                    out=out,
                    seed=2,
                )
                trials = mcbench.load_trials(out)
            ours, best = (trials.statistic[trials.detector == d] for d in ("glrt", "brute_force"))
            shares.append(100 * float(np.isclose(ours, best, rtol=2e-3).mean()))
        common.print_row(case, *shares)


def large(options):
    path = options.folder.resolve() / "case2869pegase.m"
    common.print_header("The default run on case2869pegase", "s", "CPU s", "GB")
    with tempfile.TemporaryDirectory() as folder:
        arguments = "run", f"graph.path={path}", "measurement=dc", "out=out"
        cost = common.cost_of_command(arguments, folder, folder)
    common.print_row("with compiling", cost.seconds, cost.cpu_seconds, cost.peak_bytes / 1e9)


def main():
    parts = {"speed": speed, "optimum": optimum, "large": large}
    parser = common.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--trials", type=int, default=2**22)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
