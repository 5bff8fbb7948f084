"""Reads Matrix Market and MATLAB files, through SciPy."""

import math
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from mcbench.errors import InputError, listed
from mcbench.files.graph_formats.limits import MAX_ENTRIES, MAX_MATRIX_ROWS, require_at_most
from mcbench.files.graph_formats.matpower import case_graph
from mcbench.files.graph_formats.raw_graph import RawGraph, refuse_incidence
from mcbench.files.graph_formats.text import read_text
from mcbench.files.tables.access import parsing
from mcbench.graphs.graph import require_size

_ADJACENCY_NAME = re.compile(r"(.*\.)?(a|w|adj\w*)", re.IGNORECASE)
_NODE_NAMES = ("names", "labels", "nodes", "node_names", "nodenames")


def read_matrix_market(path: Path) -> np.ndarray | sparse.sparray:
    """Read the matrix of a Matrix Market file, after checking the sizes in its header."""
    with path.open("rb") as stream:
        banner = stream.readline(1000)
    # SciPy takes neither lines that end in CR alone nor anything before the banner.
    text = b"" if re.fullmatch(rb"%[^\r]*\r?\n", banner) else read_text(path).lstrip().encode()
    with parsing("Matrix Market"):
        rows, columns, entries, layout, *_ = io.mminfo(BytesIO(text) if text else path)
        require_size(max(rows, columns))
        limit = MAX_MATRIX_ROWS**2 if layout == "array" else MAX_ENTRIES
        require_at_most(entries, limit, "entries by its header")
        # An entry takes two bytes at least, and one triangle may stand for both.
        if entries > path.stat().st_size + rows:
            raise InputError(
                f"its header claims {entries:,} entries, more than it holds. Export it again."
            )
        return io.mmread(BytesIO(text) if text else path, spmatrix=False)


def read_matrix_market_graph(path: Path) -> RawGraph:
    """Read a Matrix Market file as the adjacency matrix of a graph without names."""
    matrix = read_matrix_market(path)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"its matrix is {matrix.shape[0]} × {matrix.shape[1]}. Give a square one; "
            "an incidence or bipartite matrix must first be made an adjacency matrix."
        )
    refuse_incidence(matrix)
    return RawGraph.from_matrix("a Matrix Market adjacency matrix", matrix)


def read_mat(path: Path) -> RawGraph:
    """Read the one MATPOWER case in a MATLAB file, or else its one adjacency matrix."""
    structs = dict(_structs("", _variables(path)))
    cases = {name[:-1]: case for name, case in structs.items() if {"bus", "branch"} <= case.keys()}
    if cases:
        # A solved case carries copies of itself in its field "order".
        outer = [name for name in cases if "order" not in name.split(".")[1:]]
        return case_graph(cases[_only(outer, "MATPOWER cases")])
    variable, matrix, names = _only_matrix(structs, square=True)
    if names is None:
        refuse_incidence(matrix)
    return RawGraph.from_matrix(f"a MATLAB adjacency matrix ({variable!r})", matrix, names)


def read_mat_matrix(
    path: Path, square: bool
) -> tuple[np.ndarray | sparse.sparray, list[str] | None]:
    """Return a MATLAB file's one matrix, or one square matrix, and any names of its columns."""
    return _only_matrix(dict(_structs("", _variables(path))), square)[1:]


def _variables(path: Path) -> dict[str, Any]:
    """Load the variables of a MATLAB file, after checking their sizes."""
    with parsing("MATLAB data"), path.open("rb") as stream:
        if io.matlab.matfile_version(stream)[0] == 2:
            raise InputError("it is in MATLAB's format 7.3. Save it with save(..., '-v7').")
        for name, shape, kind in io.whosmat(stream):
            if kind == "sparse":
                require_at_most(shape[1], MAX_ENTRIES, f"columns in {name!r}")
            else:
                require_at_most(math.prod(shape), MAX_MATRIX_ROWS**2, f"entries in {name!r}")
        return io.loadmat(stream, simplify_cells=True, spmatrix=False)


def _structs(prefix: str, fields: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield these fields and every struct within them, each with a prefix such as `a.b.`."""
    yield prefix, fields
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _structs(f"{prefix}{name}.", value)


def _only_matrix(
    structs: dict[str, dict[str, Any]], square: bool
) -> tuple[str, np.ndarray | sparse.sparray, list[str] | None]:
    """Pick the one matrix to read. Return its variable's name, itself, and its columns' names."""
    matrices = {
        prefix + name: (value, fields)
        for prefix, fields in structs.items()
        for name, value in fields.items()
        if getattr(value, "ndim", 0) == 2
        and (value.shape[0] == value.shape[1] > 1 or not square)
        and value.dtype.kind in "biufc"
    }
    kind = "square " if square else ""
    if not matrices:
        raise InputError(f"it holds no {kind}matrix. Save the matrix with save(file, 'A').")
    likely = [name for name in matrices if _ADJACENCY_NAME.fullmatch(name)]
    variable = _only(likely or list(matrices), f"{kind}matrices")
    matrix, fields = matrices[variable]
    for key, value in fields.items():
        if key.lower() in _NODE_NAMES and np.shape(value) == matrix.shape[1:]:
            names = [name.strip() for name in value if isinstance(name, str)]
            if len(set(names)) == len(value):
                return variable, matrix, names
    return variable, matrix, None


def _only(names: list[str], kind: str) -> str:
    """Return the one name in a list, and refuse a file that holds several things of this kind."""
    if len(names) > 1:
        raise InputError(
            f"it holds several {kind} ({listed(names)}). Save the one to read on its own."
        )
    return names[0]
