"""MATPOWER cases: buses, joined by the branches and DC lines that are in service."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mcbench.errors import InputError
from mcbench.files.graph_formats.raw_graph import RawGraph, counted
from mcbench.files.tables.access import ENCODING

_ISOLATED = 4  # the bus type that takes a bus's branches out of service
_STATUS_COLUMN = {"branch": 10, "dcline": 2}
_COMMENT = re.compile(r"^[ \t]*%\{[ \t]*$(?s:.*?)^[ \t]*%\}|[%#].*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\b(bus|branch|dcline)\s*(\([^=\n]*\))?\s*=(?!=)\s*(?:\[([^\]]*)\])?")
# Many cases end by converting the units of these columns, which leaves the graph as it is.
_HARMLESS_EDIT = re.compile(
    r".*,[\s\[]*(([PQ]D|[GB]S|V[MA]|VM(AX|IN)|BASE_KV|BR_[RXB]|RATE_[ABC]|TAP|SHIFT|[3-9])\b"
    r"[\s,\]]*)+\)"
)
_SAVE_AGAIN = "Load it in MATLAB or Octave and write it with savecase."


def read_matpower(path: Path) -> RawGraph:
    code = re.sub(r"\.\.\..*\n", " ", _COMMENT.sub("", path.read_text(ENCODING)))
    case = {}
    for name, index, body in _ASSIGNMENT.findall(code):
        if index and _HARMLESS_EDIT.fullmatch(index):
            continue
        if index or name in case:
            raise InputError(f"its code changes {name}{index}, and is not run here. {_SAVE_AGAIN}")
        rows = [row.replace(",", " ").split() for row in re.split(r"[;\n]", body)]
        rows = [row for row in rows if row]
        if len({len(row) for row in rows}) > 1:
            raise InputError(f"the rows of its {name} table differ in length. {_SAVE_AGAIN}")
        case[name] = np.array(rows)
    return case_links(case)


def case_links(case: Mapping[str, np.ndarray]) -> RawGraph:
    if not all(np.size(case.get(name, ())) for name in ("bus", "branch")):
        raise InputError(
            "it has no whole tables mpc.bus = [...] and mpc.branch = [...]. "
            f"If it is a MATPOWER case: {_SAVE_AGAIN}"
        )
    buses, kinds = _columns(case, "bus", [0, 1]).T
    tables = [name for name in _STATUS_COLUMN if np.size(case.get(name, ()))]
    lines = np.concatenate([_columns(case, name, [0, 1, _STATUS_COLUMN[name]]) for name in tables])
    live = (lines[:, 2] != 0) & ~np.isin(lines[:, :2], buses[kinds == _ISOLATED]).any(axis=1)
    dropped = counted(int((~live).sum()), "out-of-service branch", "es")
    pairs = lines[live, :2].astype(str).tolist()
    return RawGraph.from_names(buses.astype(str).tolist(), pairs, dropped)


def _columns(case: Mapping[str, np.ndarray], name: str, columns: list[int]) -> np.ndarray:
    try:
        return np.atleast_2d(case[name])[:, columns].astype(float).astype(np.int64)
    except (IndexError, TypeError, ValueError):
        wanted = ", ".join(str(column + 1) for column in columns)
        raise InputError(
            f"its {name} table lacks plain numbers in columns {wanted}. {_SAVE_AGAIN}"
        ) from None
