"""Reads MATPOWER cases: buses, joined by the branches and DC lines that are in service.

A `.m` file is not run. It is read only if each of its statements is known to leave the graph alone.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from mcbench.errors import InputError, counted
from mcbench.files.graph_formats.matlab_code import statements, targets
from mcbench.files.graph_formats.raw_graph import RawGraph
from mcbench.files.graph_formats.text import read_text
from mcbench.graphs.graph import Links

_ISOLATED = 4  # the bus type that takes a bus's branches out of service
# Counted from 1: a bus's number and type; a line's ends and status.
_GRAPH_COLUMNS = {"bus": (1, 2), "branch": (1, 2, 11), "dcline": (1, 2, 3)}
_REACTANCE_COLUMNS = (4, 9)  # a branch's x and tap
# What MATPOWER's idx_bus, idx_brch and idx_dcline give, in their order.
_INDEX_NAMES = {
    "idx_bus": "PQ PV REF NONE BUS_I BUS_TYPE PD QD GS BS BUS_AREA VM VA BASE_KV ZONE VMAX VMIN "
    "LAM_P LAM_Q MU_VMAX MU_VMIN",
    "idx_brch": "F_BUS T_BUS BR_R BR_X BR_B RATE_A RATE_B RATE_C TAP SHIFT BR_STATUS PF QF PT QT "
    "MU_SF MU_ST ANGMIN ANGMAX MU_ANGMIN MU_ANGMAX",
    "idx_dcline": "F_BUS T_BUS BR_STATUS PF PT QF QT VF VT PMIN PMAX QMINF QMAXF QMINT QMAXT "
    "LOSS0 LOSS1 MU_PMIN MU_PMAX MU_QMINF MU_QMAXF MU_QMINT MU_QMAXT",
}
_INDEX_VALUES = {
    "idx_bus": [*range(1, 5), *range(1, 18)],
    "idx_brch": [*range(1, 12), *range(14, 20), 12, 13, 20, 21],
    "idx_dcline": [*range(1, 24)],
}
_OPENS_BLOCK = re.compile(r"(if|for|parfor|while|switch|try|return)\b")
_CLOSES_BLOCK = re.compile(r"end(if|for|while|switch|_try_catch)?")
# Any other statement without an assignment may be a script, which can change the case.
_HARMLESS_COMMAND = re.compile(
    r"(else\s*|try\s*)?((define_constants|endfunction|return|break|continue|otherwise|clc)?"
    r"|(if|elseif|while|switch|case|catch|disp|fprintf|warning|error|assert|format)\b.*)",
    re.DOTALL,
)
_RUNS_TEXT = re.compile(r"\b(eval|evalc|evalin|assignin|run)\s*\(")
_SAVE_AGAIN = "Load it in MATLAB or Octave and write it with savecase."


def read_matpower(path: Path) -> RawGraph:
    """Read a case from MATLAB code, and refuse code that may change its buses or branches."""
    code = list(statements(read_text(path)))
    case = _Case(_case_variable(code))
    for parts in code:
        if not case.accepts(parts):
            shown = " ".join(" = ".join(parts)[:200].split())[:70]
            raise InputError(
                f"its code may change the buses or branches ({shown!r}), and is not run here. "
                + _SAVE_AGAIN
            )
    return case_graph(case.tables, case.changes_reactances)


def case_graph(case: Mapping[str, np.ndarray], changes_reactances: bool = False) -> RawGraph:
    """Return the graph of a case's tables, which are given by name, as `bus` and `branch`.

    Lines that are out of service are left out. With `changes_reactances`, asking for the graph's
    weights raises an error.
    """
    if not all(np.size(case.get(name, ())) for name in ("bus", "branch")):
        raise InputError(
            "it has no whole tables mpc.bus = [...] and mpc.branch = [...]. "
            f"If it is a MATPOWER case: {_SAVE_AGAIN}"
        )
    buses, kinds = _graph_columns(case, "bus").T
    tables = [name for name in ("branch", "dcline") if np.size(case.get(name, ()))]
    lines = np.concatenate([_graph_columns(case, name) for name in tables])
    live = (lines[:, 2] != 0) & ~np.isin(lines[:, :2], buses[kinds == _ISOLATED]).any(axis=1)
    dropped = () if live.all() else (counted(int((~live).sum()), "out-of-service branch", "es"),)
    pairs = lines[live, :2].astype(str).tolist()
    graph = RawGraph.from_names("a MATPOWER case", buses.astype(str).tolist(), pairs, dropped)
    branches = np.atleast_2d(case["branch"])
    rows = np.flatnonzero(live[: len(branches)])  # DC lines follow, and have no susceptance
    cells = branches[rows][:, np.subtract(_REACTANCE_COLUMNS, 1)]
    read_links = partial(_susceptances, graph.pairs[: len(rows)], cells, rows, changes_reactances)
    return replace(graph, read_links=read_links, is_power_grid=True)


def _susceptances(ends: np.ndarray, cells: np.ndarray, rows: np.ndarray, changed: bool) -> Links:
    """Weigh the branches in these rows by 1 / (x · tap), from their cells of x and of the tap.

    A tap of 0 counts as 1. Refuse the case if `changed`, which says that its code alters those
    cells, or if a branch has no finite susceptance.
    """
    if changed:
        raise InputError(f"its code changes reactances or taps, and is not run here. {_SAVE_AGAIN}")
    try:
        reactance, tap = cells.astype(float).T
    except ValueError:
        raise InputError(f"a reactance or a tap is no plain number. {_SAVE_AGAIN}") from None
    scaled = reactance * np.where(tap == 0, 1, tap)
    if (unusable := (scaled == 0) | ~np.isfinite(scaled)).any():
        first = unusable.argmax()
        raise InputError(
            f"branch {rows[first] + 1} has the reactance {reactance[first]:g} and the tap "
            f"{tap[first]:g}, so it has no susceptance. Give it a finite reactance other than 0."
        )
    return Links(ends, 1 / scaled)


def _graph_columns(case: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """Return, as whole numbers, those columns of a case's table that shape the graph."""
    try:
        values = np.atleast_2d(case[name])[:, np.subtract(_GRAPH_COLUMNS[name], 1)].astype(float)
        if (abs(values) < 2**53).all() and (values == values.round()).all():
            return values.astype(np.int64)
    except (IndexError, TypeError, ValueError):
        pass
    wanted = ", ".join(map(str, _GRAPH_COLUMNS[name]))
    raise InputError(f"its {name} table lacks whole numbers in columns {wanted}. {_SAVE_AGAIN}")


def _case_variable(code: list[list[str]]) -> list[str]:
    """Return the name of the struct that holds the case's tables, in a list such as ["mpc"].

    The list is empty where each table is a variable of its own.
    """
    for left, *_ in code:
        if match := re.fullmatch(r"function[\s\[]+(\w+)[\s\]]*|(\w+)\s*\.\s*bus", left):
            return [match[1] or match[2]]
    return []


def _index_constants(function: str) -> dict[str, int]:
    """Return the names and the numbers of the columns that `idx_bus` or its like defines."""
    return dict(zip(_INDEX_NAMES[function].split(), _INDEX_VALUES[function], strict=True))


@dataclass
class _Case:
    """Follows a file's statements, and holds the tables that they have given so far."""

    variable: list[str]
    tables: dict[str, np.ndarray] = field(default_factory=dict)
    constants: dict[str, int] = field(
        default_factory=lambda: _index_constants("idx_bus") | _index_constants("idx_brch")
    )
    depth: int = 0  # of blocks, whose statements may or may not run
    functions: int = 0
    changes_reactances: bool = False

    def accepts(self, parts: list[str]) -> bool:
        """Take in one statement, and tell whether its effect on the graph is known.

        `parts` is the statement, split at each `=` that assigns.
        """
        first, right = parts[0], parts[-1]
        if re.match(r"function\b", first):
            self.functions += 1
            return True
        if _CLOSES_BLOCK.fullmatch(first):
            self.depth = max(self.depth - 1, 0)
            return True
        # What follows a return may not run either, so that opens a block which stays open.
        self.depth += bool(_OPENS_BLOCK.match(first))
        if any(map(_RUNS_TEXT.search, parts)):
            return False
        if len(parts) == 1:
            return bool(_HARMLESS_COMMAND.fullmatch(first))
        assigned = [target for left in parts[:-1] for target in targets(left)]
        self._bind_constants([".".join(path) for path, _ in assigned], first, right)
        return all(self._accepts_target(path, indices, parts) for path, indices in assigned)

    def _accepts_target(self, path: list[str], indices: list[str] | None, parts: list[str]) -> bool:
        """Take in an assignment to one variable, and tell whether its effect is known."""
        right = parts[-1]
        if path[: len(self.variable)] != self.variable:
            return True
        name, *deeper = path[len(self.variable) :] or [""]
        if not name:
            # MATPOWER's toggle functions only add callbacks to a case.
            toggles = re.fullmatch(rf'toggle_\w+\(\s*{path[0]}\s*,\s*""\s*\)', right)
            return bool(toggles or (not self.tables and re.fullmatch(r"struct[\s()]*|\[]", right)))
        if name not in _GRAPH_COLUMNS:
            return name != "?"
        if deeper:
            return False
        if indices is not None:
            deletes = re.fullmatch(r'\[\s*]|""', right)
            columns = self._numbers(indices[1]) if len(indices) == 2 else None
            if not columns or deletes:
                return False
            self.changes_reactances |= name == "branch" and bool(columns & {*_REACTANCE_COLUMNS})
            return columns.isdisjoint(_GRAPH_COLUMNS[name])
        plain = "".join("".join(parts[:-1]).split()) == ".".join(path)
        always_runs = not self.depth and self.functions <= 1
        if name in self.tables or not (plain and always_runs and re.fullmatch(r"\[[^][]*]", right)):
            return False
        self.tables[name] = _table(name, right[1:-1])
        return True

    def _bind_constants(self, names: list[str], left: str, right: str) -> None:
        """Update the named column numbers, such as `BR_X`, after the statement `left = right`.

        The assigned `names` are forgotten, unless `idx_brch` or its like defines them.
        """
        for name in names:
            self.constants.pop(name, None)
        function = right.removesuffix("()")
        if function == "idx_dcline":
            self.constants |= {f"{left}.{key}": n for key, n in _index_constants(function).items()}
        elif function in _INDEX_VALUES:
            outputs = re.findall(r"\w+|~", left)
            self.constants |= dict(zip(outputs, _INDEX_VALUES[function], strict=False))

    def _numbers(self, index: str) -> set[int] | None:
        """Return the numbers of the columns that an index such as `3` or `BR_R:BR_B` picks.

        Return None if the index is anything but numbers, known names, and lists or ranges of them.
        """
        numbers: set[int] = set()
        for item in re.split(r"[\s,]+", re.sub(r"\s*:\s*", ":", index.strip("() "))):
            bounds = [
                int(end) if end.isdecimal() else self.constants.get(end, 0)
                for end in item.split(":")
            ]
            if len(bounds) > 2 or not all(0 < bound < 1000 for bound in bounds):
                return None
            numbers.update(range(bounds[0], bounds[-1] + 1))
        return numbers


def _table(name: str, body: str) -> np.ndarray:
    """Return the cells, as text, of the table that stands between the brackets of `[1 2; 3 4]`."""
    rows = body.replace(",", " ").replace(";", "\n").split("\n")
    if not any(map(str.strip, rows)):
        return np.empty(0)
    try:
        # Columns that do not matter here may hold formulas.
        return np.loadtxt(rows, object, ndmin=2)
    except ValueError:
        raise InputError(f"the rows of its {name} table differ in length. {_SAVE_AGAIN}") from None
