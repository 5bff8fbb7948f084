"""Which column is which node."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np

from mcbench.errors import InputError, listed
from mcbench.files.graphs import read_graph_file
from mcbench.files.tables.readings import TIME_NAME, folded
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.recordings import Recording

log = logging.getLogger(__name__)

NEIGHBOURS = 4
_LABEL = re.compile(
    r"(is|att|attack|anomaly|normal)?[\W_]*(flag|labels?|attack(ed)?|anomaly|class|marker)"
    r"|id|index|row|record|year|month|week|weekday|day|hour|minute|second"
)


@dataclass(frozen=True)
class Network:
    graph: Graph
    positions: np.ndarray  # [sensors] the node of each column that is kept

    @property
    def names(self) -> list[Hashable]:
        return [self.graph.labels[position] for position in self.positions]

    @cached_property
    def among_sensors(self) -> Graph:
        links = self.graph.adjacency[self.positions][:, self.positions]
        return Graph.from_pairs(len(self.positions), np.transpose(links.nonzero()), self.names)


def note(what: str, names: Iterable[object]) -> None:
    if names := list(names):
        log.warning("%s: %s.", what, listed(names))


def graph_of(source: Any) -> Graph | None:
    if source is None or isinstance(source, Graph):
        return source
    if isinstance(source, str | PathLike):
        return read_graph_file(source)
    if not isinstance(source, nx.Graph):
        raise InputError(f"graph is a {type(source).__name__}; give a path or a networkx graph.")
    return Graph.from_networkx(source)


def drop_labels(recordings: Sequence[Recording], nodes: Iterable[Hashable]) -> None:
    """Leave out labels, row numbers and further columns of times, unless they are nodes."""
    known = {folded(str(node)) for node in nodes}
    dropped = {name: None for one in recordings for name in one.text}
    for one in recordings:
        names, first = one.names or [], one.values[:50]
        counts = (np.diff(first, axis=0) == 1).all(axis=0) & (len(first) > 4)
        labels = [
            at
            for at, name in enumerate(names)
            if folded(name) not in known and (_is_label(name) or (counts[at] and at == 0))
        ]
        dropped |= dict.fromkeys(names[at] for at in labels)
        one.keep(np.delete(np.arange(one.values.shape[1]), labels))
    note("Left out as labels", dropped)


def _is_label(name: str) -> bool:
    time = TIME_NAME.fullmatch(name)
    return bool(_LABEL.fullmatch(folded(name)) or (time and not time["short"]))


def columns_of(
    nodes: Sequence[Hashable] | None, count: int, owner: str, recording: Recording
) -> np.ndarray:
    """For each of the owner's nodes, its column in the recording, or −1."""
    names, width = recording.names, recording.values.shape[1]
    wanted = [str(node) for node in (range(count) if nodes is None else nodes)]
    found = np.full(count, -1) if names is None else _by_name(wanted, names)
    # networkx numbers the nodes of a graph that has no names.
    nameless = nodes is None or set(nodes) == set(range(count))
    if names is not None and not nameless and (found < 0).all():
        raise InputError(
            f"No column of {recording.label} ({listed(names, 4)}) is named as in {owner} "
            f"({listed(wanted, 4)}). Use the same names in both."
        )
    if names is not None and not (nameless and (found >= 0).sum() < width):
        return found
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


def _by_name(wanted: list[str], names: list[str]) -> np.ndarray:
    """Letter case counts only where it alone tells two names apart."""
    exact = {name: at for at, name in enumerate(names)}
    alike = Counter(map(folded, wanted)) | Counter(map(folded, names))
    loose = {folded(name): at for at, name in enumerate(names) if alike[folded(name)] == 1}
    return np.array([exact.get(name, loose.get(folded(name), -1)) for name in wanted])


def placed(graph: Graph, recording: Recording, from_file: bool) -> tuple[Graph, np.ndarray]:
    """The graph, named by the columns if it has no names, and the node of each column or −1."""
    numbers = all(str(name).isdigit() and int(str(name)) <= graph.nodes for name in graph.labels)
    if from_file and recording.names is None and not numbers:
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


def learned(history: np.ndarray, names: Sequence[Hashable] | None) -> Graph:
    """Link each sensor to the few that it is most correlated with."""
    centred = np.empty(history.shape, np.float32)
    np.subtract(history, np.nanmean(history, axis=0), out=centred, casting="same_kind")
    centred[np.isnan(centred)] = 0
    length = np.sqrt(np.einsum("fs,fs->s", centred, centred, dtype=float))
    centred /= np.where(length > 0, length, 1).astype(np.float32)
    sensors, pairs = len(length), []
    for start in range(0, sensors, 1024):
        strength = np.abs(centred[:, start : start + 1024].T @ centred)
        rows = np.arange(len(strength))
        for _ in range(NEIGHBOURS):
            strength[rows, start + rows] = 0
            best = strength.argmax(axis=1)
            pairs.append(np.stack([start + rows, best], axis=1)[strength[rows, best] > 1e-5])
            strength[rows, best] = 0
    return Graph.from_pairs(sensors, np.concatenate(pairs), names)
