"""The lists that `networkx.write_edgelist` writes: `u v {'weight': 2}`, and `(0, 1) (0, 2)`.

NetworkX's own reader cannot read them all back: it passes over short lines, cuts a name at `#`,
and fails on `np.float64(2.0)`.
"""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcbench.errors import InputError
from mcbench.files.graph_formats.node_names import number_nodes
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.tables.columns import flags, matches
from mcbench.files.tables.delimited import marked_bytes, open_text

_SEPARATOR = r"[,;|\t] ?| +"
_BEFORE_ATTRIBUTES = re.compile(rf"({_SEPARATOR})\{{(}}|['\"\d].*:.*}})$")
_TUPLES = rf"^(?P<u>\([^()]*\))(?:{_SEPARATOR})(?P<v>\([^()]*\))(?P<rest>(?:{_SEPARATOR}).*)?$"
_COMMENT = r"^[#%](\s|$)"


def is_networkx_list(first_line: str) -> bool:
    return bool(_BEFORE_ATTRIBUTES.search(first_line) or re.match(_TUPLES, first_line))


def read_networkx_list(path: Path) -> RawGraph:
    with open_text(path) as stream:
        text = pa.array([marked_bytes(stream.read())], pa.large_string())
    lines = pc.utf8_trim_whitespace(pc.split_pattern(text, "\n").flatten())
    kept = flags(pc.not_equal(lines, "")) & ~matches(lines, _COMMENT)
    lines = lines.filter(kept)
    first_line = lines[0].as_py()
    found = _BEFORE_ATTRIBUTES.search(first_line)
    if found and not re.match(_TUPLES, first_line):
        separator = found[1]
        cut = pc.split_pattern(lines, separator + "{", max_splits=1)
        ends = pc.split_pattern(pc.list_element(cut, 0), separator)
        fits = (_lengths(cut) == 2) & (_lengths(ends) == 2) & flags(pc.ends_with(lines, "}"))
        _require_fit(fits, lines, kept)
        columns = [pc.list_element(ends, at) for at in (0, 1)]
        attributed = not pc.all(pc.ends_with(lines, separator + "{}")).as_py()
    else:
        parts = pc.extract_regex(lines, _TUPLES)
        _require_fit(flags(parts.is_valid()), lines, kept)
        columns = [parts.field("u"), parts.field("v")]
        attributed = bool(matches(parts.field("rest"), r"\w").any())
    _require_fit(np.all([flags(pc.not_equal(end, "")) for end in columns], axis=0), lines, kept)
    names, pairs = number_nodes([column.cast(pa.string()) for column in columns])
    dropped = ("edge attributes",) if attributed else ()
    return RawGraph("a networkx edge list", len(names), pairs, names.tolist(), dropped)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).to_numpy()


def _require_fit(fits: np.ndarray, lines: pa.Array, kept: np.ndarray) -> None:
    if not fits.all():
        at = int(fits.argmin())
        raise InputError(
            f"line {np.flatnonzero(kept)[at] + 1} ({lines[at].as_py()[:80]!r}) is not two names "
            "and their {attributes}. If names hold the separator, write the list with "
            "delimiter='\\t', or as GraphML."
        )
