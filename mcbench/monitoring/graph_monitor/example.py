"""Example files for `mcbench detect`: a graph, a clean history, and readings with an attack."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy import io, sparse

from mcbench.constraints.constraint import MAX_SET
from mcbench.constraints.family import Family
from mcbench.constraints.spread import Spread
from mcbench.engine.random import generator
from mcbench.errors import InputError, require_between, require_whole
from mcbench.files.graphs import read_graph_file
from mcbench.files.tables.cells import MAX_COLUMNS
from mcbench.graphs.generators import generate
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.folder import reserved
from mcbench.reports.exports import write_csv
from mcbench.simulation import dynamics

FILES = ("graph.csv", "history.csv", "readings.csv", "attack.csv", "phi.mtx")
MAX_CELLS = 400_000_000
DAMPING = 0.8  # the thesis's Φ has an eigenvalue of 1, along which the readings would drift away
FIRST_READING = pd.Timestamp("2025-03-17")
STEP = pd.Timedelta(minutes=5)
_SETTLING = 50  # frames


def write_example(
    out: str | os.PathLike[str],
    graph: str | Path = "sensor",
    nodes: int = 50,
    history: int = 4032,
    frames: int = 288,
    attacked: int = 3,
    offset: float = 3.0,
    duration: int = 24,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate x_t = Φ x_{t−1} + o_t + n_t with σ = 1, and return the planted attack."""
    seed = require_whole("seed", seed, 0, 2**63 - 1)
    history = require_whole("history", history, 1, 10**7)
    frames = require_whole("frames", frames, 2, 10**7)
    duration = min(require_whole("duration", duration, 1, 10**7), frames - frames // 2)
    attacked = require_whole("attacked", attacked, 0, MAX_SET)
    offset = require_between("offset", offset, -1e6, 1e6)
    if isinstance(graph, Path):
        network = read_graph_file(graph)
    else:
        network = generate(graph, nodes, generator(seed, "graph"))
    if network.nodes >= MAX_COLUMNS or network.nodes * (history + frames) > MAX_CELLS:
        raise InputError(
            f"{network.nodes:,} nodes by {history + frames:,} frames is too large. Stay below "
            f"{MAX_COLUMNS:,} nodes and {MAX_CELLS:,} readings."
        )
    digits = len(str(network.nodes))
    names = np.array(network.names or [f"n{at + 1:0{digits}}" for at in range(network.nodes)])
    members = np.empty(0, int)
    if attacked:
        members = Family(network, Spread(max_nodes=attacked)).draw(
            1, generator(seed, "attacked set")
        )[0]
    phi = DAMPING * _transition(network, seed)

    with reserved(out, FILES) as folder:
        states = generator(seed, "noise").standard_normal(
            (_SETTLING + history + frames, network.nodes), np.float32
        )
        first = _SETTLING + history
        start = first + frames // 2
        states[start : start + duration, members] += offset
        for frame in range(1, len(states)):
            states[frame] += phi @ states[frame - 1]
        times = pd.date_range(FIRST_READING - first * STEP, periods=len(states), freq=STEP)
        for name, rows in (("history", slice(_SETTLING, first)), ("readings", slice(first, None))):
            columns = [times[rows].as_unit("s"), *states[rows].round(4).T.copy()]
            csv.write_csv(pa.table(columns, ["time", *names]), folder / f"{name}.csv")
        lonely = np.flatnonzero(network.degrees == 0).repeat(2).reshape(-1, 2)
        ends = names[np.vstack([network.edges, lonely])]
        csv.write_csv(pa.table(list(ends.T), ["source", "target"]), folder / "graph.csv")
        io.mmwrite(folder / "phi.mtx", phi)
        truth = pd.DataFrame({"node": names[members]}).assign(
            start=times[start], end=times[start + duration - 1], offset=offset
        )
        write_csv(truth, folder / "attack.csv")
    return truth


def _transition(graph: Graph, seed: int) -> sparse.csr_array:
    alive = np.ones((1, len(graph.edges)), bool)
    (weights,) = dynamics.edge_weights("thesis", graph, alive, generator(seed, "dynamics"))
    return dynamics.transition(graph, weights)
