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
from mcbench.files.tables.columns import flags, matches, trimmed
from mcbench.files.tables.delimited import marked_bytes, open_text

_SEPARATOR = r"[,;|\t] ?| +"
_BEFORE_ATTRIBUTES = re.compile(rf"({_SEPARATOR})\{{(}}|['\"\d].*:.*}})$")
_TUPLES = rf"^(?P<u>\([^()]*\))(?:{_SEPARATOR})(?P<v>\([^()]*\))(?P<rest>(?:{_SEPARATOR}).*)?$"
_COMMENT = r"^[#%](\s|$)"


def is_networkx_list(first_line: str) -> bool:
    return bool(_BEFORE_ATTRIBUTES.search(first_line) or re.match(_TUPLES, first_line))


def read_networkx_list(path: Path) -> RawGraph:
    ends, attributed = _ends(*_lines(path))
    names, pairs = number_nodes(ends)
    dropped = ("edge attributes",) if attributed else ()
    return RawGraph("a networkx edge list", len(names), pairs, names.tolist(), dropped)


def _lines(path: Path) -> tuple[pa.Array, np.ndarray]:
    """The lines without empty ones and comments, and which of all lines these are."""
    with open_text(path) as stream:
        text = pa.array([marked_bytes(stream.read())], pa.large_string())
    lines = pc.utf8_trim_whitespace(pc.split_pattern(text, "\n").flatten())
    kept = flags(pc.not_equal(lines, "")) & ~matches(lines, _COMMENT)
    return lines.filter(kept), kept


def _ends(lines: pa.Array, kept: np.ndarray) -> tuple[list[pa.Array], bool]:
    """The two columns of names, and whether any edge has attributes."""
    first_line = lines[0].as_py()
    found = _BEFORE_ATTRIBUTES.search(first_line)
    if found and not re.match(_TUPLES, first_line):
        separator = found[1]
        cut = pc.split_pattern(lines, separator + "{", max_splits=1)
        names = pc.split_pattern(pc.list_element(cut, 0), separator)
        fits = (_lengths(cut) == 2) & (_lengths(names) == 2) & flags(pc.ends_with(lines, "}"))
        _require_fit(fits, lines, kept)
        ends = [trimmed(pc.list_element(names, at).cast(pa.string())) for at in (0, 1)]
        _require_fit(flags(pc.and_(ends[0].is_valid(), ends[1].is_valid())), lines, kept)
        return ends, not pc.all(pc.ends_with(lines, separator + "{}")).as_py()
    parts = pc.extract_regex(lines, _TUPLES)
    _require_fit(flags(parts.is_valid()), lines, kept)
    ends = [parts.field(end).cast(pa.string()) for end in "uv"]
    return ends, bool(matches(parts.field("rest"), r"\w").any())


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
