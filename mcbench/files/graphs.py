"""Reads graphs from files. docs/graph-files.md gives the formats and their rules."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path

import networkx as nx

from mcbench.errors import InputError, counted, listed, public, require_whole
from mcbench.files.graph_formats import attributed, epanet, matpower, pajek, stored_matrices
from mcbench.files.graph_formats.nearest import link_nearest, require_links
from mcbench.files.graph_formats.neighbour_lists import holds_neighbour_lists, read_neighbour_lists
from mcbench.files.graph_formats.raw_graph import RawGraph, printable_names
from mcbench.files.graph_formats.table import read_graph_table
from mcbench.files.graph_formats.text import opening_lines
from mcbench.files.names import folded
from mcbench.files.notes import warn
from mcbench.files.tables import cells
from mcbench.files.tables.access import naming, reading, suffix_of
from mcbench.graphs.graph import MAX_NODES, Graph, Links

log = logging.getLogger(__name__)

_TABLES = (*cells.SUFFIXES, ".edges", ".edgelist", ".ncol")
_READERS: dict[str, Callable[[Path], RawGraph]] = {
    ".graphml": attributed.read_graphml,
    ".gml": attributed.read_gml,
    ".net": pajek.read_pajek,
    ".mtx": stored_matrices.read_matrix_market_graph,
    ".mat": stored_matrices.read_mat,
    ".m": matpower.read_matpower,
    ".inp": epanet.read_epanet,
}
_CONVERSIONS = {
    ".json": "JSON is not read. Save a pandapower network as a MATPOWER case: from "
    "pandapower.converter.matpower import to_mpc; to_mpc(pandapower.from_json(FILE), 'case.mat', "
    "init='flat'). Its buses are then numbered from 1.",
    ".raw": "PSS/E's RAW is not read. Save it as a MATPOWER case, with MATPOWER in MATLAB or "
    "Octave: psse2mpc(FILE, 'converted.m').",
    "PyPSA": "PyPSA's folders are not read. Save the branches as an edge list: "
    "pypsa.Network(FOLDER).branches()[['bus0', 'bus1', 'active']].to_csv('edges.csv').",
}


def read_graph_file(
    path: str | os.PathLike[str],
    columns: Sequence[str | int] | None = None,
    neighbours: int | None = None,
) -> Graph:
    """Read a simple undirected graph. Log how it was read, and warn of what else the file held."""
    if neighbours is not None:
        neighbours = require_whole("neighbours", neighbours, 1, MAX_NODES)
    _refuse_other_grid_formats(path)
    with reading(path, (*_TABLES, *_READERS)) as file:
        read = _reader_of(file)
        if read is None:
            raw = read_graph_table(file, _two_columns(columns), neighbours is not None)
        elif columns is None:
            raw = read(file)
        else:
            raise InputError(
                "it is no table, so it has no columns to choose. Leave the columns out."
            )
        raw = (
            link_nearest(raw, neighbours) if neighbours else require_links(raw, columns is not None)
        )
        graph = _simple_graph(raw, printable_names(raw.names), str(path))
    source = listed([Path(path).name])
    log.info(
        "Read %s as %s: %s and %s.",
        source,
        raw.form,
        counted(graph.nodes, "node") + _first_names(graph),
        counted(len(graph.edges), "edge"),
    )
    _warn_of_losses(raw, graph, source)
    return graph


@public
def read_graph(
    path: str | os.PathLike[str],
    columns: Sequence[str | int] | None = None,
    neighbours: int | None = None,
) -> nx.Graph:
    """Read a graph file as the simple, undirected graph that mcbench would use.

    Direction, weights, self-loops and repeated edges are dropped, with a warning. A file that can
    be read in two ways raises an `InputError`, which names the cause and the remedy.

    Args:
        path: an edge list or an adjacency matrix in a table, or a GraphML, GML, Pajek, Matrix
            Market, MATLAB, MATPOWER or EPANET file. Its extension gives the format.
        columns: the two ends of an edge list, by name or by position from 1. By default the
            header settles them, or they are the first two columns.
        neighbours: for a file of positions or of distances, to how many of its nearest each
            sensor is linked.

    Returns:
        A `networkx.Graph` whose nodes are the file's names, as strings, or 0, 1, … if it has none.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "pipes.csv")
        ...     _ = path.write_text("from,to\\npump,tank\\ntank,valve\\n")
        ...     graph = read_graph(path)
        >>> list(graph.edges)
        [('pump', 'tank'), ('tank', 'valve')]
    """
    return read_graph_file(path, columns, neighbours).to_networkx()


def from_networkx(graph: nx.Graph) -> Graph:
    """Make a user's networkx graph simple and undirected, with the warning that a file gets."""
    if not hasattr(graph, "adj"):
        raise InputError(f"graph is a {type(graph).__name__}; give a networkx graph.")
    raw = attributed.from_graph(graph)
    simple = _simple_graph(raw, list(graph), graph.name or "the graph")
    _warn_of_losses(raw, simple, listed([graph.name or "The graph"]))
    return simple


def _refuse_other_grid_formats(path: str | os.PathLike[str]) -> None:
    """Refuse the files of other programs for power grids, and say how to convert them."""
    if not isinstance(path, str | os.PathLike):
        return
    with naming(path):
        is_pypsa = Path(path, "buses.csv").is_file()
        if conversion := _CONVERSIONS.get("PyPSA" if is_pypsa else suffix_of(path)):
            raise InputError(conversion)


def _reader_of(file: Path) -> Callable[[Path], RawGraph] | None:
    """Return the reader of a file's format, or None for a table.

    Some formats are also known by how they open, under a table's extension.
    """
    suffix = file.suffix.lower()
    if suffix in _READERS:
        return _READERS[suffix]
    if suffix in cells.PARQUET and holds_neighbour_lists(file):
        return read_neighbour_lists
    for line in opening_lines(file):
        if re.match(r"(?i)%+MatrixMarket", line):
            return _READERS[".mtx"]
        if line[0] not in "#%":
            return _READERS[".net"] if re.match(r"(?i)\*(vertices\s+\d|network\b)", line) else None
    return None


def _simple_graph(raw: RawGraph, names: Sequence[Hashable] | None, source: str) -> Graph:
    """Make the graph simple and undirected. It keeps the means to read its weights."""
    graph = Graph.from_pairs(raw.nodes, raw.pairs, names)
    if raw.read_links is None:
        return graph
    return graph.with_links(partial(_read_links, raw.read_links, source), raw.is_power_grid)


def _read_links(read: Callable[[], Links | None], source: str) -> Links | None:
    """Read a graph's weights, and name their source in any complaint."""
    with naming(f"the weights of {source}"):
        return read()


def _two_columns(columns: object) -> list[str] | None:
    """Return the two columns that the user gave in a list, or as text such as "bus0,bus1"."""
    if columns is None:
        return None
    given = columns.split(",") if isinstance(columns, str) else columns
    names = [str(name).strip() for name in (given if isinstance(given, Iterable) else [given])]
    if len(names) != 2 or len({folded(name).lstrip("0") for name in names}) == 1:
        raise InputError(f"the columns given are {listed(names)}. Give two, one for each end.")
    return names


def _first_names(graph: Graph) -> str:
    """Return the first three names of nodes in brackets, or "" for a graph without names."""
    if graph.names is None:
        return ""
    shown = [str(name)[:30] for name in graph.names[:3]]
    return f" ({', '.join(shown if graph.nodes <= 3 else [*shown, '…'])})"


def _warn_of_losses(raw: RawGraph, graph: Graph, source: str) -> None:
    """Warn, in one line, of what the simple graph dropped and of any doubts about the reading."""
    loops = int((raw.pairs[:, 0] == raw.pairs[:, 1]).sum())
    merged = {"self-loop": loops, "repeated edge": len(raw.pairs) - loops - len(graph.edges)}
    dropped = [*raw.dropped, *(counted(count, thing) for thing, count in merged.items() if count)]
    notes = [f"dropped {', '.join(dropped)}"] if dropped else []
    if notes := [*notes, *raw.doubts, *_look_alikes(raw.names or [])]:
        warn("%s: %s.", source, "; ".join(notes))


def _look_alikes(names: list[str]) -> list[str]:
    """Return a note on the first two names that differ only in case or a full stop, if any do."""
    seen: dict[str, str] = {}
    for name in filterfalse(str.isdigit, names):
        first = seen.setdefault(folded(name).rstrip("."), name)
        if first != name:
            return [f"kept {first!r} and {name!r} as two nodes"]
    return []
