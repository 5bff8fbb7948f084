"""Reads the lists that `networkx.write_edgelist` writes: `u v {'weight': 2}` and `(0, 1) (0, 2)`.

NetworkX's own reader cannot read them all back: it passes over short lines, cuts a name at `#`,
and fails on `np.float64(2.0)`.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.graph_formats import weights
from mcbench.files.graph_formats.limits import require_table_size
from mcbench.files.graph_formats.node_names import number_nodes
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.tables.columns import flags, matches, trimmed
from mcbench.files.tables.delimited import marked_bytes, open_text

_SEPARATOR = r"[,;|\t] ?| +"
_ATTRIBUTES = re.compile(rf"({_SEPARATOR})\{{(}}|['\"\d].*:.*}})$")
_TUPLES = rf"^(?P<u>\([^()]*\))(?:{_SEPARATOR})(?P<v>\([^()]*\))(?P<rest>(?:{_SEPARATOR}).*)?$"


def is_networkx_list(first_line: str) -> bool:
    """Tell whether a line is an edge with {attributes}, or an edge between two tuples."""
    return bool(_ATTRIBUTES.search(first_line) or re.match(_TUPLES, first_line))


def read_networkx_list(path: Path) -> RawGraph:
    """Read a list whose lines are all of the same kind as the first."""
    require_table_size(path)
    with open_text(path) as stream:
        lines = pa.array([marked_bytes(stream.read())], pa.large_string())
    lines = pc.utf8_trim_whitespace(pc.split_pattern(lines, "\n").flatten())
    is_edge = flags(pc.not_equal(lines, "")) & ~matches(lines, r"^[#%](\s|$)")
    lines = lines.filter(is_edge)
    attributes = _ATTRIBUTES.search(first_line := lines[0].as_py())
    if attributes and not re.match(_TUPLES, first_line):
        separator = attributes[1]
        parts = pc.split_pattern(lines, separator + "{", max_splits=1)
        cells = pc.split_pattern(pc.list_element(parts, 0), separator)
        in_two = (pc.list_value_length(pieces).to_numpy() == 2 for pieces in (parts, cells))
        _require_edges(np.all([*in_two, flags(pc.ends_with(lines, "}"))], axis=0), lines, is_edge)
        ends = [pc.list_element(cells, end) for end in (0, 1)]
        rest = pc.list_element(parts, 1)
    else:
        *ends, rest = pc.extract_regex(lines, _TUPLES).flatten()
    ends = [trimmed(end.cast(pa.string())) for end in ends]
    _require_edges(flags(ends[0].is_valid()) & flags(ends[1].is_valid()), lines, is_edge)
    names, pairs = number_nodes(ends)
    graph = RawGraph("a networkx edge list", len(names), pairs, names.tolist())
    if not any(matches(part, r"\w").any() for part in (rest[:1], rest)):
        return graph
    read_links = partial(weights.from_attribute_text, pairs, rest)
    return replace(graph, dropped=("edge attributes",), read_links=read_links)


def _require_edges(fits: np.ndarray, lines: pa.Array, is_edge: np.ndarray) -> None:
    """Refuse the first of the lines that does not fit. `is_edge` marks them in the whole file."""
    if not fits.all():
        row = int(fits.argmin())
        raise InputError(
            f"line {np.flatnonzero(is_edge)[row] + 1} ({lines[row].as_py()[:80]!r}) is not two "
            "names and their {attributes}. If names hold the separator, write the list with "
            "delimiter='\\t', or as GraphML."
        )
