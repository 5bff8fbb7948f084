"""GML and GraphML, through NetworkX."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import WEIGHT_NAMES, RawGraph, losses, require_distinct
from mcbench.files.tables.access import ENCODING, parsing

_STRING_COMMENT_OR_GRAPH = re.compile(r'"[^"]*"|#.*|\b(graph\s*\[)')


def read_gml(path: Path) -> RawGraph:
    # NetworkX refuses a repeated edge unless the graph declares that it has some.
    text = _STRING_COMMENT_OR_GRAPH.sub(
        lambda found: found[0] + (" multigraph 1 " if found[1] else ""), path.read_text(ENCODING)
    )
    with parsing("GML"):
        graph = nx.parse_gml(text, label=None)
    labels = _labels(graph)
    uses = Counter(labels)
    names = [
        str(node) if not label else label if uses[label] == 1 else f"{label}#{node}"
        for node, label in zip(graph, labels, strict=True)
    ]
    require_distinct(names)
    return replace(raw_graph(graph), names=names)


def read_graphml(path: Path) -> RawGraph:
    with parsing("GraphML"), warnings.catch_warnings(action="ignore"):  # of untyped attributes
        graphs = list(nx.GraphMLReader(force_multigraph=True)(path=path))
        if len(graphs) > 1:
            raise InputError(f"it holds {len(graphs)} graphs. Save each in a file of its own.")
        graph = graphs[0] if graphs else nx.read_graphml(path)  # this one needs no namespace
    labels = _labels(graph)
    # Editors number the nodes themselves, and keep the user's names as labels.
    numbered = all(node in (f"{at}", f"n{at}") for at, node in enumerate(graph))
    if numbered and all(labels) and len(set(labels)) == len(labels):
        return replace(raw_graph(graph), names=labels)
    return replace(raw_graph(graph), names=list(graph))


def _labels(graph: nx.MultiGraph) -> list[str]:
    return [str(data.get("label", data.get("name", ""))) for data in graph.nodes.values()]


def raw_graph(graph: nx.Graph) -> RawGraph:
    weighted = any(
        str(key).lower() in WEIGHT_NAMES and np.any(value != 1)
        for *_, data in graph.edges(data=True)
        for key, value in data.items()
    )
    position = {node: at for at, node in enumerate(graph)}
    pairs = np.array([(position[u], position[v]) for u, v in graph.edges()], np.int64)
    return RawGraph(len(graph), pairs.reshape(-1, 2), None, losses(graph.is_directed(), weighted))
