"""Everything that judges readings, built from a history or from a known model."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.graphs import read_sparse_matrix
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.judges import (
    Conformal,
    Judge,
    Simulated,
    smallest_conformal_p,
)
from mcbench.monitoring.graph_monitor.network import (
    NEIGHBOURS,
    Network,
    columns_of,
    drop_labels,
    graph_of,
    learned,
    note,
    placed,
)
from mcbench.monitoring.graph_monitor.predictor import Predictor
from mcbench.monitoring.graph_monitor.recordings import Recording
from mcbench.monitoring.graph_monitor.search import Search
from mcbench.monitoring.graph_monitor.sensors import (
    Constants,
    blank_stuck,
    blank_wild,
    find_counters,
    stuck_limits,
    take_increments,
)
from mcbench.monitoring.graph_monitor.settings import Settings

log = logging.getLogger(__name__)

FIT_SHARE = 0.57  # of the history; the rest sets the threshold
FEWEST_FRAMES = 10  # that a sensor needs in each of the two parts


@dataclass(frozen=True)
class Monitor:
    """Its sensors are the columns that building it has left in the readings."""

    network: Network
    predictor: Predictor
    judge: Judge
    constants: Constants
    stuck: np.ndarray  # [sensors] the readings that were turned into gaps

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        """[sensors, sensors]: linked in the graph, or in the prediction."""
        return self.network.among_sensors.adjacency + (self.predictor.phi.T != 0)


def from_history(settings: Settings, readings: Recording, history: Recording) -> Monitor:
    split = round(FIT_SHARE * len(history.values))
    clean_windows = len(history.values) - split - settings.window + 1
    _require_rate(settings, history, clean_windows if split > FEWEST_FRAMES else 0)
    graph = graph_of(settings.graph)
    drop_labels([readings, history], graph.labels if graph else ())
    history.names = history.names or _lend_names(readings, history)
    names = np.array(history.names or range(history.values.shape[1]), object)
    nodes = np.arange(len(names))
    if graph is not None:
        graph, nodes = placed(graph, history, isinstance(settings.graph, str | PathLike))

    columns = columns_of(readings.names and history.names, len(names), history.label, readings)
    note(
        "Left out, as the history lacks them",
        np.delete(readings.names or [], columns[columns >= 0]) if readings.names else (),
    )
    wild, counters = blank_wild(history.values), find_counters(history.values)
    take_increments(history.values, counters, history.breaks)
    limits = stuck_limits(history.values)
    stuck = blank_stuck(history.values, limits)
    empty = (columns < 0) | np.isnan(readings.values).all(axis=0)[columns]
    scarce = _too_scarce(history, split)
    note("Not watched, as they have no readings", names[(nodes >= 0) & empty])
    note("Not watched, as the history has too few of them", names[(nodes >= 0) & ~empty & scarce])
    kept = np.flatnonzero((nodes >= 0) & ~empty & ~scarce)
    if not len(kept):
        raise InputError(
            f"No node has readings in both {readings.label} and {history.label}, with "
            f"{FEWEST_FRAMES} or more early and late in the history. Give fuller files."
        )
    note("Stuck in the history, and left out while stuck", names[kept][stuck[kept] > 0])
    note("Wild values in the history, taken as gaps", names[kept][wild[kept]])
    note("Judged by their increments, as they only count up", names[kept][counters[kept]])
    history.keep(kept)
    readings.keep(columns[kept])
    take_increments(readings.values, counters[kept], readings.breaks)

    if graph is None:
        network = Network(learned(history.values[:split], list(names[kept])), np.arange(len(kept)))
        log.warning(
            "No graph is given, so one was learned: each sensor is linked to the %d that it is "
            "most correlated with in the history.",
            NEIGHBOURS,
        )
    else:
        network = Network(graph, nodes[kept])
    constants = Constants.of(history.values)
    note("Constant in the history, so any change is an alarm", names[kept][constants.sensors])
    predictor = _fitted(history, split, network, constants)
    # Widened as for one frame only: more would shrink the clean scores and the threshold.
    z = predictor.residuals(history.values, history.breaks, 1)
    history.keep(np.empty(0, int))  # frees its readings
    judge = Conformal(Search(network, settings, "power"), z[:split], z[split:])
    _require_rate(settings, history, len(judge.clean_p))
    return Monitor(network, predictor, judge, constants, blank_stuck(readings.values, limits[kept]))


def _lend_names(readings: Recording, history: Recording) -> list[str] | None:
    """A history without a header has the columns of the readings."""
    return readings.names if readings.values.shape[1] == history.values.shape[1] else None


def _too_scarce(history: Recording, split: int) -> np.ndarray:
    present = ~np.isnan(history.values)
    pairs = present[1:] & present[:-1] & ~history.breaks[1:, None]
    return np.minimum(pairs[: split - 1].sum(axis=0), pairs[split:].sum(axis=0)) < FEWEST_FRAMES


def _fitted(history: Recording, split: int, network: Network, constants: Constants) -> Predictor:
    fit = Predictor.fit(history.values[:split], history.breaks[:split], network.among_sensors)
    deviation = fit.deviation.copy()
    still = np.flatnonzero(deviation <= 1e-9 * fit.spread)  # some move only later in the history
    deviation[still] = np.nanstd(history.values[:, still], axis=0)
    deviation[constants.sensors] = np.nan
    if np.isnan(deviation).all():
        raise InputError(
            f"No sensor ever moves in {history.label}. Give a history of real readings."
        )
    return replace(fit, deviation=deviation)


def _require_rate(settings: Settings, history: Recording, clean_windows: int) -> None:
    smallest = smallest_conformal_p(max(clean_windows, 0))
    if smallest <= settings.pfa * (1 + 1e-9):
        return
    needed = math.ceil((math.ceil(2 / settings.pfa) + settings.window - 1) / (1 - FIT_SHARE))
    digits = 1 - math.floor(math.log10(smallest))
    supported = math.ceil(smallest * 10**digits) / 10**digits
    offer = f"the smallest P_fa that it supports is {supported:g}. Raise pfa, or give"
    raise InputError(
        f"The history is too short for P_fa {settings.pfa:g}: with {len(history.values):,} frames "
        f"in {history.label}, {offer if supported < 1 else 'it supports no P_fa at all. Give'} "
        f"at least {max(needed, 3 * FEWEST_FRAMES):,} frames without gaps."
    )


def from_model(settings: Settings, readings: Recording) -> Monitor:
    phi, names = _transition(settings.phi)
    graph = graph_of(settings.graph)
    drop_labels([readings], [*(names or ()), *(graph.labels if graph else ())])
    if names is None and graph is not None and readings.values.shape[1] != phi.shape[0]:
        _, nodes = placed(graph, readings, isinstance(settings.graph, str | PathLike))
        readings.keep(np.flatnonzero(nodes >= 0))
    columns = columns_of(names, phi.shape[0], "Φ", readings)
    if readings.names:
        note(
            "Left out, as they are no nodes of Φ", np.delete(readings.names, columns[columns >= 0])
        )
    readings.keep(columns)
    readings.names = names or readings.names
    labels = np.array(readings.names or range(len(columns)), object)
    empty = np.isnan(readings.values).all(axis=0)
    note("Not watched, as they have no readings, which also dulls their neighbours", labels[empty])

    pairs = np.transpose(phi.nonzero())
    network = Network(Graph.from_pairs(len(labels), pairs, list(labels)), np.arange(len(labels)))
    if graph is not None:
        network = _on_graph(graph, readings, pairs, isinstance(settings.graph, str | PathLike))
    stuck = blank_stuck(readings.values, stuck_limits(readings.values))
    predictor = Predictor.known(phi, settings.sigma or 0, readings.values)
    judge = Simulated(Search(network, settings, "penalised"))
    return Monitor(network, predictor, judge, Constants(np.empty(0, int), np.empty(0)), stuck)


def _on_graph(graph: Graph, readings: Recording, pairs: np.ndarray, from_file: bool) -> Network:
    graph, nodes = placed(graph, readings, from_file)
    if (nodes < 0).any():
        raise InputError(
            f"The graph lacks {(nodes < 0).sum()} of Φ's nodes. Add them, or leave the graph out."
        )
    ends = nodes[pairs[pairs[:, 0] != pairs[:, 1]]].T
    if ends.size and graph.adjacency[ends[0], ends[1]].mean() < 0.5:
        log.warning(
            "Most of Φ's entries join nodes that the graph does not. A Φ without names is taken "
            "to be in the order of the columns; check that it is."
        )
    return Network(graph, nodes)


def _transition(source: Any) -> tuple[sparse.csr_array, list[str] | None]:
    if isinstance(source, str | PathLike):
        return read_sparse_matrix(source)
    names = None
    if isinstance(source, pd.DataFrame) and not isinstance(source.columns, pd.RangeIndex):
        names = [str(name) for name in source.columns]
        source = source.loc[source.columns] if set(source.index) == set(source.columns) else source
    try:
        phi = sparse.csr_array(
            source if sparse.issparse(source) else np.asarray(source), dtype=float
        )
    except (TypeError, ValueError):
        phi = None
    if phi is None or phi.shape != phi.shape[:1] * 2 or not np.isfinite(phi.data).all():
        raise InputError("phi is no square matrix of finite numbers; give one, or a file's path.")
    return phi, names
