"""GML and GraphML, through NetworkX."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import networkx as nx

from mcbench.errors import InputError
from mcbench.files.graph_formats.links import WEIGHT_NAMES, Links, losses, require_distinct
from mcbench.files.tables.access import ENCODING, parsing

_STRING_COMMENT_OR_GRAPH = re.compile(r'"[^"]*"|#.*|\b(graph\s*\[)')


def read_gml(path: Path) -> Links:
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
    return replace(_links(graph), names=names)


def read_graphml(path: Path) -> Links:
    with parsing("GraphML"), warnings.catch_warnings(action="ignore"):  # of untyped attributes
        graphs = list(nx.GraphMLReader(force_multigraph=True)(path=path))
        if len(graphs) > 1:
            raise InputError(f"it holds {len(graphs)} graphs. Save each in a file of its own.")
        graph = graphs[0] if graphs else nx.read_graphml(path)  # this one needs no namespace
    labels = _labels(graph)
    # Editors number the nodes themselves, and keep the user's names as labels.
    numbered = all(node in (f"{at}", f"n{at}") for at, node in enumerate(graph))
    if numbered and all(labels) and len(set(labels)) == len(labels):
        return replace(_links(graph), names=labels)
    return _links(graph)


def _labels(graph: nx.MultiGraph) -> list[str]:
    return [str(data.get("label", data.get("name", ""))) for data in graph.nodes.values()]


def _links(graph: nx.MultiGraph) -> Links:
    weighted = any(
        key.lower() in WEIGHT_NAMES and value != 1
        for *_, data in graph.edges(data=True)
        for key, value in data.items()
    )
    pairs = [(str(u), str(v)) for u, v in graph.edges()]
    return Links.from_names(list(map(str, graph)), pairs, losses(graph.is_directed(), weighted))
