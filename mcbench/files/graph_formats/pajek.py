"""Reads Pajek networks.

NetworkX's reader takes a second section's heading for an edge and a list of neighbours for one
edge, merges nodes with one label, and fails where labels are left out.
"""

import csv
import html
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcbench.errors import InputError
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
        links = [_links(keyword, rows, ids, first_mode) for (keyword, *_), rows in sections]
    pairs = [pair for section_pairs, _ in links for pair in section_pairs]
    dropped = tuple(sorted({loss for _, section_losses in links for loss in section_losses}))
    return replace(RawGraph.from_names("a Pajek network", ids, pairs, dropped), names=names)


def _links(
    keyword: str, rows: Rows, ids: list[str], first_mode: int
) -> tuple[Rows, tuple[str, ...]]:
    """Return the pairs of ids that one section links, and what a simple graph drops of them."""
    directed = keyword.startswith("*arcs") and bool(rows)
    if keyword in ("*edges", "*arcs"):
        weights = filter(is_number, {row[2] for row in rows if len(row) > 2})
        weighted = any(float(weight) != 1 for weight in weights)
        return [[u, v] for u, v, *_ in rows], losses(directed, weighted)
    if keyword in ("*edgeslist", "*arcslist"):
        return [[u, v] for u, *neighbours in rows for v in neighbours], losses(directed, False)
    if keyword == "*matrix":
        matrix = _matrix(rows, len(ids), first_mode)
        return [[ids[u], ids[v]] for u, v in matrix.pairs], matrix.dropped
    raise InputError(f"it goes on with {keyword!r}. Save one network alone, as a .net file.")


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


def _matrix(rows: Rows, count: int, first_mode: int) -> RawGraph:
    """Return the links of a *Matrix section over `count` vertices.

    A two-mode matrix has rows for the first `first_mode` vertices, and columns for the rest.
    """
    block = np.array(rows, float)
    height, width = (first_mode, count - first_mode) if first_mode else (count, count)
    if block.shape != (height, width):
        raise InputError(f"its *Matrix is not {height} × {width}. Export it again.")
    return RawGraph.from_matrix("", np.pad(block, [(0, count - height), (count - width, 0)]))
