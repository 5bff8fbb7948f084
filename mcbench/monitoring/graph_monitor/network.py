"""Match the columns of a table to the nodes of a graph, or learn a graph from them."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from os import PathLike

import numpy as np

from mcbench.errors import InputError, listed
from mcbench.files.names import match_names
from mcbench.files.notes import note
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.recordings import Recording
from mcbench.monitoring.graph_monitor.settings import DetectSettings

log = logging.getLogger(__name__)

NEIGHBOURS = 4


@dataclass(frozen=True)
class Network:
    """A network is a graph, some of whose nodes have a sensor."""

    graph: Graph
    positions: np.ndarray  # [sensors] the node of each column that is kept

    @cached_property
    def names(self) -> np.ndarray:
        """Return the name of each sensor."""
        labels = self.graph.labels
        return np.fromiter((labels[position] for position in self.positions), object)

    @cached_property
    def among_sensors(self) -> Graph:
        """Return the graph of the sensors alone, in their order."""
        links = self.graph.adjacency[self.positions][:, self.positions]
        return Graph.from_pairs(len(self.positions), np.transpose(links.nonzero()))


def graph_of(settings: DetectSettings) -> Graph | None:
    """Read or convert the graph that the settings give, if they give one."""
    source = settings.graph
    if source is None or isinstance(source, Graph):
        return source
    import networkx as nx  # slow to import, and a saved monitor does without

    from mcbench.files.graphs import from_networkx, read_graph_file

    if isinstance(source, str | PathLike):
        return read_graph_file(source, settings.graph_columns or None, settings.graph_neighbours)
    if not isinstance(source, nx.Graph):
        raise InputError(f"graph is a {type(source).__name__}; give a path or a networkx graph.")
    return from_networkx(source)


def columns_of(
    nodes: Sequence[Hashable] | None, count: int, owner: str, recording: Recording
) -> np.ndarray:
    """Return, for each of the owner's nodes, its column in the recording, or −1."""
    names, width = recording.names, recording.values.shape[1]
    wanted = [str(node) for node in (range(count) if nodes is None else nodes)]
    columns = np.full(count, -1) if names is None else match_names(wanted, names)
    # networkx numbers the nodes of a graph that has no names.
    nameless = nodes is None or set(nodes) == set(range(count))
    if names is not None and not nameless and (columns < 0).all():
        raise InputError(
            f"No column of {recording.label} ({listed(names, 4)}) is named as in {owner} "
            f"({listed(wanted, 4)}). Use the same names in both."
        )
    if names is not None and not (nameless and (columns >= 0).sum() < width):
        return columns
    if width != count:
        raise InputError(
            f"There are {width} columns of readings in {recording.label} but {count} in {owner}, "
            "and without names on both sides they are matched by position. Name them in both, or "
            "exclude the columns that are no nodes."
        )
    for first in (0, 1):
        if set(wanted) == set(map(str, range(first, first + count))):
            return np.array(wanted, int) - first
    return np.arange(count)


def place_on_graph(
    graph: Graph, recording: Recording, settings: DetectSettings
) -> tuple[Graph, np.ndarray]:
    """Return the graph, named by the columns if it has no names, and each column's node or −1."""
    numbers = all(str(name).isdigit() and int(str(name)) <= graph.nodes for name in graph.labels)
    if isinstance(settings.graph, str | PathLike) and recording.names is None and not numbers:
        raise InputError(
            f"The graph's nodes have names ({listed(graph.labels, 4)}), but the columns of "
            f"{recording.label} have none. Add a header with the names."
        )
    columns = columns_of(graph.names, graph.nodes, "the graph", recording)
    nodes = np.full(recording.values.shape[1], -1)
    nodes[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
    names = recording.names
    if names and (columns >= 0).all() and set(graph.labels) == set(range(graph.nodes)):
        graph = replace(graph, names=[names[column] for column in columns])
        log.info("The graph has no names; its nodes are the columns of %s.", recording.label)
    note("Left out, as they are no nodes of the graph", np.array(names or nodes)[nodes < 0])
    note("Not watched, as they have no column", compress(graph.labels, columns < 0))
    return graph, nodes


def strongest_pairs(history: np.ndarray) -> np.ndarray:
    """Pair each sensor with the few that it is most correlated with, the strongest pair first."""
    centred, present = np.empty(history.shape, np.float32), ~np.isnan(history)
    mean = history.sum(axis=0, where=present) / np.maximum(present.sum(axis=0), 1)
    np.subtract(history, mean, out=centred, casting="same_kind")
    centred[~present] = 0
    length = np.sqrt(np.einsum("fs,fs->s", centred, centred, dtype=float))
    centred /= np.where(length > 0, length, 1).astype(np.float32)
    sensors, pairs, strengths = len(length), [], []
    for start in range(0, sensors, 1024):
        strength = np.abs(centred[:, start : start + 1024].T @ centred)
        rows = np.arange(len(strength))
        for _ in range(NEIGHBOURS):
            strength[rows, start + rows] = 0
            best = strength.argmax(axis=1)
            pairs.append(np.stack([start + rows, best], axis=1))
            strengths.append(strength[rows, best])
            strength[rows, best] = 0
    correlations = np.concatenate(strengths)
    return np.concatenate(pairs)[
        np.argsort(-correlations, kind="stable")[: (correlations > 1e-5).sum()]
    ]
