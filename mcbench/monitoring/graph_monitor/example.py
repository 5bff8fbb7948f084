"""Write example files for `mcbench detect`: a graph, a clean history, and attacked readings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy import io, sparse

from mcbench.constraints.family import Family
from mcbench.constraints.spread import Spread
from mcbench.engine.random import generator
from mcbench.errors import InputError
from mcbench.files.graphs import read_graph_file
from mcbench.files.tables.cells import MAX_COLUMNS
from mcbench.files.writing import reserved
from mcbench.graphs.generators import generate
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.example_settings import ExampleSettings
from mcbench.reports.exports import write_csv
from mcbench.settings import command
from mcbench.simulation import dynamics

FILES = ("graph.csv", "history.csv", "readings.csv", "attack.csv", "phi.mtx")
MAX_CELLS = 400_000_000
DAMPING = 0.8  # the thesis's Φ has an eigenvalue of 1, along which the readings would drift away
FIRST_READING = pd.Timestamp("2025-03-17")
STEP = pd.Timedelta(minutes=5)
_SETTLING = 50  # frames


def _write_example(settings: ExampleSettings) -> pd.DataFrame:
    """Simulate x_t = Φ x_{t−1} + o_t + n_t with σ = 1, and return the planted attack."""
    seed, history, frames = settings.seed, settings.history, settings.frames
    attacked, offset, duration = settings.attacked, settings.offset, settings.duration
    if isinstance(settings.graph, Path):
        network = read_graph_file(settings.graph, settings.columns, settings.neighbours)
    else:
        network = generate(settings.graph, settings.nodes, generator(seed, "graph"))
    if network.nodes >= MAX_COLUMNS or network.nodes * (history + frames) > MAX_CELLS:
        raise InputError(
            f"{network.nodes:,} nodes by {history + frames:,} frames is too large. Stay below "
            f"{MAX_COLUMNS:,} nodes and {MAX_CELLS:,} readings."
        )
    digits = len(str(network.nodes))
    names = np.array(network.names or [f"n{node + 1:0{digits}}" for node in range(network.nodes)])
    members = np.empty(0, int)
    if attacked:
        members = Family(network, Spread(max_nodes=attacked)).draw(
            1, generator(seed, "attacked set")
        )[0]
    phi = DAMPING * _transition(network, seed)

    with reserved(settings.out, FILES) as folder:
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


write_example = command(ExampleSettings, _write_example)


def _transition(graph: Graph, seed: int) -> sparse.csr_array:
    """Draw the Φ of the thesis for this graph."""
    alive = np.ones((1, len(graph.edges)), bool)
    (weights,) = dynamics.edge_weights("thesis", graph, alive, generator(seed, "dynamics"))
    return dynamics.transition(graph, weights)
