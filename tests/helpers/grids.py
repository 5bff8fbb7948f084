"""A small power grid, and the maths of its DC measurement written out with dense matrices."""

import itertools

import jax
import numpy as np

from mcbench.detectors.registry import DETECTORS
from mcbench.engine.binning import Binning
from mcbench.engine.devices import Hardware
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.studies.detection.trial import passes
from tests.helpers.draws import trials

# From, to, reactance, tap and status. Bus 40 is an island, and two branches are parallel.
BUSES = [10, 2, 3, 7, 5, 6, 40]
BRANCHES = [
    (10, 2, 0.06, 0, 1),
    (2, 10, 0.2, 0, 1),
    (2, 3, 0.0005, 0, 1),
    (3, 7, 0.17, 0.95, 1),
    (7, 5, 0.4, 0, 1),
    (5, 6, 0.25, 0, 1),
    (6, 10, 0.1, 0, 1),
    (3, 6, 0.3, 0, 1),
    (5, 40, 0.1, 0, 0),
]


def write_case(folder):
    """Write the grid as a MATPOWER case, and return the file's path."""
    buses = "".join(f"{bus} 1 0 0 0 0 1 1 0 0 1 1.1 0.9;\n" for bus in BUSES)
    branches = "".join(
        f"{a} {b} 0.01 {x} 0 0 0 0 {tap} 0 {status} -360 360;\n"
        for a, b, x, tap, status in BRANCHES
    )
    path = folder / "small.m"
    path.write_text(
        f"function mpc = small\nmpc.version = '2';\nmpc.baseMVA = 100;\n"
        f"mpc.bus = [\n{buses}];\nmpc.branch = [\n{branches}];\n"
    )
    return path


def dense_matrix():
    """H of the grid, a branch at a time."""
    injections, flows = np.zeros((len(BUSES),) * 2), []
    for a, b, x, tap, status in BRANCHES:
        if status:
            start, end, flow = BUSES.index(a), BUSES.index(b), np.zeros(len(BUSES))
            flow[[start, end]] = np.array([1, -1]) / (x * (tap or 1))
            injections[start] += flow
            injections[end] -= flow
            flows.append(flow)
    return np.vstack([injections, flows])


def covariance(H, load_noise):
    """Σ of one frame of the meters."""
    loads = load_noise * H @ np.linalg.pinv(H[: H.shape[1]], rcond=1e-13)
    return np.eye(len(H)) + loads @ loads.T


def best_values(z, H, sigma, sets, attack):
    """The highest likelihood ratio among sets of one size, for each of [trials, frames, meters]."""
    weighted = np.linalg.solve(sigma, H)
    b, Q, sets = np.asarray(z, float) @ weighted, H.T @ weighted, np.array(sets)
    if attack != "varying":
        b = b.sum(axis=1, keepdims=True) / np.sqrt(b.shape[1])
    blocks = Q[sets[:, :, None], sets[:, None]]
    if attack == "constant":
        norms = np.sqrt(blocks.sum(axis=(1, 2)) + 1e-30)
        return np.array([(np.abs(sum(trial[0][sets.T])) / norms).max() for trial in b])
    whiteners = np.linalg.inv(np.linalg.cholesky(blocks)).transpose(1, 2, 0).copy()
    fits = (np.einsum("ijs,tjs->its", whiteners, trial[:, sets.T]) for trial in b)
    return np.array([np.square(fit).sum(axis=(0, 1)).max() for fit in fits])


def spread_sets(graph, size):
    """The positions of all sets of this size with at most one edge inside."""
    labels = list(graph)
    linked = np.array([[graph.has_edge(u, v) for v in labels] for u in labels])
    sets = np.array(list(itertools.combinations(range(len(labels)), size)))
    return sets[linked[sets[:, :, None], sets[:, None]].sum(axis=(1, 2)) <= 2]


def readings_and_statistics(scenario, source, name, count):
    """The [trials, frames, meters] readings of some trials, and a detector's statistic for each."""
    detector = DETECTORS[name]
    stages = detector.stages(scenario.context(detector, {}))
    runner, key = Runner(Hardware.choose("cpu")), noise_key(0, "test")
    rows = runner.run(passes(stages, source, Binning.of(0, 1)), key, range(count), keep=count).rows
    z = jax.jit(lambda source: source(trials(count)).readings())(source)
    return np.array(z).T, rows["statistic"]
