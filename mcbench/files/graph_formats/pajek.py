"""Reads Pajek networks.

NetworkX's reader takes a second section's heading for an edge and a list of neighbours for one
edge, merges nodes with one label, and fails where labels are left out.
"""

import csv
import html
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mcbench.errors import InputError
from mcbench.files.graph_formats import weights
from mcbench.files.graph_formats.raw_graph import RawGraph, labelled, losses
from mcbench.files.graph_formats.text import read_text
from mcbench.files.tables.access import parsing
from mcbench.files.tables.numbers import is_number
from mcbench.graphs.graph import require_size

Rows = list[list[str]]


def read_pajek(path: Path) -> RawGraph:
    """Read the vertices of a Pajek file, and the links of all the sections below them."""
    sections = _sections(read_text(path))
    with parsing("Pajek"):
        (keyword, *counts), rows = next(sections, ([""], []))
        if keyword != "*vertices":
            raise InputError(
                "it does not open with *Vertices, as a Pajek network does. "
                "If it is an edge list, give it the extension .txt."
            )
        ids, names = _vertices(int(counts[0]), rows)
        first_mode = int(counts[1]) if counts[1:] and counts[1].isdecimal() else 0
        links: Rows = []
        directed = False
        for (keyword, *_), rows in sections:
            section_links, section_directed = _links(keyword, rows, ids, first_mode)
            links += section_links
            directed |= section_directed
        pairs = [(link[0], link[1]) for link in links]
        # A word after the ends is an attribute, such as a colour, and no weight.
        cells = [link[2] if len(link) > 2 else "" for link in links]
        numbers = {cell: float(cell) if is_number(cell) else 1.0 for cell in set(cells)}
    values, weighted = list(map(numbers.get, cells)), bool(set(numbers.values()) - {1})
    graph = RawGraph.from_names("a Pajek network", ids, pairs, losses(directed, weighted))
    read_links = partial(weights.from_values, graph.pairs, values) if weighted else None
    return replace(graph, names=names, read_links=read_links)


def _links(keyword: str, rows: Rows, ids: list[str], first_mode: int) -> tuple[Rows, bool]:
    """Return the two ids and any weight of each link in a section, and whether it is directed."""
    directed = keyword.startswith("*arcs") and bool(rows)
    if keyword in ("*edges", "*arcs"):
        links = rows
    elif keyword in ("*edgeslist", "*arcslist"):
        links = [[u, v] for u, *neighbours in rows for v in neighbours]
    elif keyword == "*matrix":
        matrix = _matrix(rows, len(ids), first_mode)
        graph = RawGraph.from_matrix("", matrix)
        entries = weights.from_matrix(graph.pairs, matrix)
        links = [[ids[u], ids[v], str(value)] for (u, v), value in zip(*entries, strict=True)]
        directed = "direction" in graph.dropped
    else:
        raise InputError(f"it goes on with {keyword!r}. Save one network alone, as a .net file.")
    return links, directed


def _sections(text: str) -> Iterator[tuple[list[str], Rows]]:
    """Yield the words of each heading, in lower case, and the rows below it."""
    text = re.sub(r"(?im)^[ \t]*([%#]|\*network\b).*", "", text).replace("\t", " ")
    for section in re.split(r"(?m)^ *(?=\*)", text):
        lines = [line.strip() for line in section.split("\n") if line.strip()]
        if lines:
            rows = csv.reader(lines[1:], delimiter=" ", skipinitialspace=True, strict=True)
            yield lines[0].lower().split(), list(rows)


def _vertices(count: int, rows: Rows) -> tuple[list[str], list[str]]:
    """Return the ids and the names of `count` vertices. Only those with a label need a row."""
    require_size(count)
    listed = [row[0] for row in rows]
    ids = listed if len(rows) == count else [str(number + 1) for number in range(count)]
    if len(set(listed)) < len(listed) or not set(listed) <= set(ids):
        raise InputError(
            f"the {len(rows):,} rows below '*Vertices {count}' are not numbered from 1 to {count}. "
            "Correct the count, or put *Edges above the edges."
        )
    # igraph writes a quote within a label as &#34;.
    labels = {
        row[0]: re.sub(r"&#\d+;", lambda code: html.unescape(code[0]), row[1])
        for row in rows
        if len(row) > 1
    }
    return ids, labelled(ids, [labels.get(node, "") for node in ids])


def _matrix(rows: Rows, count: int, first_mode: int) -> np.ndarray:
    """Return the entries of a *Matrix section, as a square over `count` vertices.

    A two-mode matrix has rows for the first `first_mode` vertices, and columns for the rest.
    """
    block = np.array(rows, float)
    height, width = (first_mode, count - first_mode) if first_mode else (count, count)
    if block.shape != (height, width):
        raise InputError(f"its *Matrix is not {height} × {width}. Export it again.")
    return np.pad(block, [(0, count - height), (count - width, 0)])
