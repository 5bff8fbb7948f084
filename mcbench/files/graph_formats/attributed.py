"""Reads GML and GraphML through NetworkX, and takes in NetworkX's own graphs."""

import re
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np

from mcbench.errors import InputError, counted
from mcbench.files.graph_formats import weights
from mcbench.files.graph_formats.limits import require_parsable_size
from mcbench.files.graph_formats.raw_graph import (
    RawGraph,
    labelled,
    losses,
    require_distinct,
)
from mcbench.files.graph_formats.text import read_text
from mcbench.files.names import counts_up, plain_number
from mcbench.files.tables.access import parsing

_STRING_COMMENT_OR_GRAPH = re.compile(r'"[^"]*"|#.*|\b(graph\s*\[)')
_NAMESPACE = f"{{{nx.GraphMLReader.NS_GRAPHML}}}"


def from_graph(graph: nx.Graph, form: str = "a networkx graph") -> RawGraph:
    """Return the links of a networkx graph by position, with any weights among their data."""
    position = {node: index for index, node in enumerate(graph)}
    pairs = np.array([(position[u], position[v]) for u, v in graph.edges()], np.int64).reshape(
        -1, 2
    )
    edge_data = [data for *_, data in graph.edges(data=True)]
    keys = dict.fromkeys(key for data in edge_data for key in data)
    likely = [key for key in keys if str(key).lower() in weights.WEIGHT_NAMES]
    attributes = {key: [data.get(key, 1) for data in edge_data] for key in likely}
    weighted = any(np.any(value != 1) for values in attributes.values() for value in values)
    read_links = partial(weights.from_attributes, pairs, attributes) if attributes else None
    dropped = losses(graph.is_directed(), weighted)
    return RawGraph(form, len(graph), pairs, None, dropped, read_links=read_links)


def read_gml(path: Path) -> RawGraph:
    """Read a GML file, and name its nodes by their labels."""
    # NetworkX refuses a repeated edge unless the graph declares that it has some.
    text = _STRING_COMMENT_OR_GRAPH.sub(
        lambda match: match[0] + (" multigraph 1 " if match[1] else ""), read_text(path)
    )
    with parsing("GML"):
        graph = nx.parse_gml(text, label=None)
    groups = _remove_groups(graph, [node for node in graph if graph.nodes[node].get("isGroup")])
    raw = from_graph(graph, "GML")
    names = labelled(list(map(str, graph)), _labels(graph))
    return replace(raw, names=names, dropped=raw.dropped + groups)


def read_graphml(path: Path) -> RawGraph:
    """Read a GraphML file, and name its nodes by their ids, or by labels if the ids only count."""
    require_parsable_size(path)
    with parsing("GraphML"), warnings.catch_warnings(action="ignore"):  # of untyped attributes
        # Without its comments, whose bytes need not fit the declared encoding.
        root = ElementTree.fromstring(re.sub(rb"(?s)<!--.*?-->", b"", path.read_bytes()))
        flat, group_ids = _flattened(root)
        reader = nx.GraphMLReader(force_multigraph=True)
        graph = reader.make_graph(flat, *reader.find_graphml_keys(root))
    # Editors number the nodes themselves, and keep the user's names as labels.
    numbered = counts_up([node.removeprefix("n") for node in graph])
    numbered |= bool(group_ids) and all(re.fullmatch(r"n\d+(::n\d+)*", node) for node in graph)
    groups = _remove_groups(graph, group_ids)
    labels = _labels(graph)
    by_label = numbered and all(labels) and len(set(labels)) == len(labels)
    raw = from_graph(graph, f"GraphML (names from its {'labels' if by_label else 'ids'})")
    return replace(raw, names=labels if by_label else list(graph), dropped=raw.dropped + groups)


def _flattened(root: ElementTree.Element) -> tuple[ElementTree.Element, list[str]]:
    """Flatten nested GraphML graphs into one. Return it, and the nodes that held a graph.

    NetworkX passes over most nested graphs, and makes a node of any id at which an edge ends.
    """
    for element in root.iter():
        if not element.tag.startswith("{"):
            element.tag = _NAMESPACE + element.tag
    graphs = root.findall(_NAMESPACE + "graph")
    if len(graphs) != 1:
        raise InputError(f"it holds {len(graphs)} graphs. Save one graph in each file.")
    nodes, edges, hyperedges = (
        list(graphs[0].iter(_NAMESPACE + tag)) for tag in ("node", "edge", "hyperedge")
    )
    ids = [node.attrib["id"] for node in nodes]
    require_distinct(ids)
    if ids:  # some files give only their edges
        RawGraph.from_names("", ids, [(e.attrib["source"], e.attrib["target"]) for e in edges])
    default = "true" if graphs[0].get("edgedefault") == "directed" else "false"
    directed = "true" in {edge.attrib.pop("directed", default) for edge in edges}
    for node in nodes:
        node.attrib.pop("yfiles.foldertype", None)
    flat = ElementTree.Element("graph", edgedefault="directed" if directed else "undirected")
    flat.extend(nodes + edges + hyperedges)
    return flat, [node.attrib["id"] for node in nodes if node.findall(_NAMESPACE + "graph")]


def _remove_groups(graph: nx.Graph, groups: list[str]) -> tuple[str, ...]:
    """Remove the groups at which no edge ends, and return a note on how many there were."""
    frames = [group for group in groups if not graph.degree(group)]
    graph.remove_nodes_from(frames)
    return (counted(len(frames), "group"),) if frames else ()


def _labels(graph: nx.Graph) -> list[str]:
    """Return each node's `label` or `name` as text, or "" where it has neither."""
    labels = [data.get("label", data.get("name", "")) for data in graph.nodes.values()]
    # igraph keeps every number as a float.
    return [plain_number(str(label)) if type(label) is float else str(label) for label in labels]
