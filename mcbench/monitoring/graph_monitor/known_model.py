"""Make a model from a known Φ and σ, in place of a history."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.notes import warn
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.behaviour import Behaviour, FrameResiduals
from mcbench.monitoring.graph_monitor.grid import time_kind
from mcbench.monitoring.graph_monitor.model import FittedTable, MonitorModel
from mcbench.monitoring.graph_monitor.network import Network, columns_of, place_on_graph
from mcbench.monitoring.graph_monitor.predictor import Predictor
from mcbench.monitoring.graph_monitor.promises import Stretches, measure_promises, stretch_count
from mcbench.monitoring.graph_monitor.recordings import Recording
from mcbench.monitoring.graph_monitor.scoring import is_alarm
from mcbench.monitoring.graph_monitor.sensors import SensorHabits
from mcbench.monitoring.graph_monitor.series import block_length
from mcbench.monitoring.graph_monitor.sets import SuspectSets
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.monitoring.graph_monitor.simulated_null import SimulatedNull
from mcbench.monitoring.graph_monitor.suspects import outstanding_strength


def from_known(
    settings: DetectSettings,
    graph: Graph | None,
    phi: sparse.csr_array,
    names: list[str] | None,
    readings: Recording | None,
) -> MonitorModel:
    """Return the model of Φ and σ. The readings, if given, name the rows of a Φ without names."""
    count, pairs = phi.shape[0], np.transpose(phi.nonzero())
    if names is None and readings is not None:
        if graph is not None and readings.values.shape[1] != count:
            readings.keep(np.flatnonzero(place_on_graph(graph, readings, settings)[1] >= 0))
        columns = columns_of(None, count, "Φ", readings)
        names = readings.names and [readings.names[column] for column in columns]
    if graph is None:
        network = Network(Graph.from_pairs(count, pairs, names), np.arange(count))
    elif names is None and readings is None:
        network = _in_order_of(graph, count, pairs)
        names = graph.names and [str(name) for name in graph.names]  # type: ignore[assignment]
    else:
        network = _on_graph(graph, names, count, pairs, settings)

    sets = SuspectSets(network, settings)
    behaviour = Behaviour(Predictor.known(phi, settings.sigma or 0))
    null, rng = SimulatedNull.simulate(sets), np.random.default_rng([settings.seed, 1])
    frames = int(np.clip(2**24 // count, 200, 50_000)) + settings.window
    z = rng.standard_normal((frames, count), np.float32)
    clean, block = FrameResiduals.of_z(z), 8 * block_length(count)
    starts = range(0, frames - settings.window + 1, block)
    scores = [
        null.scores(clean[start : start + block + settings.window - 1], sets) for start in starts
    ]
    false_alarms = is_alarm(null.p_values(np.concatenate(scores)), settings.pfa)
    stretches = _simulated_stretches(phi, settings, rng)
    visible = np.ones(count, bool)
    promises = measure_promises(false_alarms, stretches, visible, behaviour, null, sets)

    time_columns = readings.time_columns if readings else []
    day_first = readings.day_first if readings else settings.day_first
    return MonitorModel(
        settings.without_inputs(),
        FittedTable(
            "Φ", names, count, list(range(count)), time_columns, day_first, time_kind(None)
        ),
        None,
        network,
        SensorHabits.plain(count, settings.hold),
        behaviour,
        null,
        outstanding_strength(z, settings),
        promises,
    )


def _simulated_stretches(
    phi: sparse.csr_array, settings: DetectSettings, rng: np.random.Generator
) -> Stretches:
    """Simulate short runs of clean frames from Φ, on which to try made-up errors."""
    shape = stretch_count(settings.window, phi.shape[0]), settings.window + 1, phi.shape[0]
    signals = (settings.sigma or 0) * rng.standard_normal(shape)
    for frame in range(1, shape[1]):
        signals[:, frame] += (phi @ signals[:, frame - 1].T).T
    return Stretches(signals, np.zeros(shape[:2]))


def _on_graph(
    graph: Graph,
    names: Sequence[str] | None,
    count: int,
    pairs: np.ndarray,
    settings: DetectSettings,
) -> Network:
    """Return the network in which each of Φ's `count` rows is matched to a node of the graph.

    Refuse a row that has no node. `pairs` holds the row and column of each of Φ's entries; warn if
    most of those are no edges.
    """
    rows = Recording("Φ", np.empty((0, count)), None if names is None else list(names), None)
    graph, nodes = place_on_graph(graph, rows, settings)
    if (nodes < 0).any():
        raise InputError(
            f"The graph lacks {(nodes < 0).sum()} of Φ's nodes. Add them, or leave the graph out."
        )
    if _share_of_edges(graph, nodes[pairs]) < 0.5:
        warn(
            "Most of Φ's entries join nodes that the graph does not. A Φ without names is taken "
            "to be in the order of the columns; check that it is."
        )
    return Network(graph, nodes)


def _in_order_of(graph: Graph, count: int, pairs: np.ndarray) -> Network:
    """Return the network that takes Φ's `count` unnamed rows for the graph's nodes in order.

    Refuse that unless each of `pairs`, the row and column of an entry of Φ, is an edge or on the
    diagonal.
    """
    if graph.nodes != count or _share_of_edges(graph, pairs) < 1:
        raise InputError(
            "Φ has no names, and is not in the order of the graph's nodes. Give some readings too, "
            "whose columns are in Φ's order; or name Φ's rows, or leave the graph out."
        )
    return Network(graph, np.arange(count))


def _share_of_edges(graph: Graph, pairs: np.ndarray) -> float:
    """Return the share of the pairs of different nodes that the graph joins."""
    ends = pairs[pairs[:, 0] != pairs[:, 1]].T
    return float(graph.adjacency[ends[0], ends[1]].mean()) if ends.size else 1.0
