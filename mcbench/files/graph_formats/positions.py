"""Finds and reads a table of sensors' positions: x and y, or latitude and longitude."""

import re

import numpy as np
import pyarrow as pa

from mcbench.errors import InputError
from mcbench.files.graph_formats import end_names
from mcbench.files.graph_formats.edge_header import (
    SAMPLE_ROWS,
    all_numbers,
    possible_headers,
    share_a_name,
)
from mcbench.files.graph_formats.layout import PositionLayout, is_numbering
from mcbench.files.graph_formats.node_names import number_nodes
from mcbench.files.graph_formats.raw_graph import RawGraph, require_distinct
from mcbench.files.graph_formats.weights import WEIGHT_NAMES
from mcbench.files.tables.cells import Cells
from mcbench.files.tables.numbers import NumberReader

# Each is looked for among the words of a heading, as in "stop_lat" and "X (m)".
_GLOBE = ("lat|latitude", "lon|lng|long|longitude")
_PLANE = ("x|xcoord|east|easting", "y|ycoord|north|northing")
_NAMES = ("sensor|station|node|bus|id", "name|label")


def find_positions(cells: Cells, commented_header: list[str], asked: bool) -> PositionLayout | None:
    """Find the layout in which a table holds positions, if there is one.

    `asked` says that the user gave a number of neighbours, so that a table without a header need
    not look unlike an edge list.
    """
    for row, header in enumerate(headers := [*possible_headers(cells), commented_header]):
        is_row = not cells.header and row < len(headers) - 1
        if layout := _under_header(header, cells[row + 1 :] if is_row else cells, asked):
            return layout
    top = cells.header or cells.row(0)
    if not is_numbering(top):
        return None if cells.header else _without_header(cells, asked)
    # pandas heads columns 0, 1. Above whole numbers, that may as well be a position.
    body = cells if cells.header else cells[1:]
    is_header = cells.header or not top[0] or _kind(body.columns[-1][:SAMPLE_ROWS]) == "fractions"
    return _without_header(body, asked) if asked and is_header else None


def _without_header(cells: Cells, asked: bool) -> PositionLayout | None:
    """Find the layout of two or three columns of coordinates, after any column of names."""
    width, sample = len(cells.columns), cells[:SAMPLE_ROWS]
    if width > 4 or not all(map(all_numbers, sample.columns[1:])):
        return None
    first, second = map(_kind, sample.columns[:2])
    if first == "fractions" or (first == "whole" and width == 2):
        return PositionLayout(cells, [], tuple(range(width))) if asked and width < 4 else None
    are_ids = len(sample.columns[0].unique()) == len(sample)
    if asked:
        fits = are_ids or second == "fractions"
    else:  # the two ends of an edge list are of one kind
        are_apart = first == "words" and not share_a_name(*sample.columns[:2])
        fits = (
            are_ids
            and len(cells) > width
            and (are_apart or (first, second) == ("whole", "fractions"))
        )
    return PositionLayout(cells, [], tuple(range(1, width)), 0) if fits and width > 2 else None


def _kind(column: pa.Array) -> str:
    """Say whether a column holds "words", "whole" numbers or "fractions"."""
    if not all_numbers(column):
        return "words"
    numbers, _ = NumberReader().convert(column, np.arange(len(column)))
    return "fractions" if (numbers > np.floor(numbers)).any() else "whole"


def _under_header(header: list[str], body: Cells, asked: bool) -> PositionLayout | None:
    """Find the layout of positions below a header that names their axes."""
    on_globe = all(len(_columns_called(axis, header)) == 1 for axis in _GLOBE)
    called = [_columns_called(axis, header) for axis in (_GLOBE if on_globe else _PLANE)]
    if any(len(columns) != 1 for columns in called) or called[0] == called[1]:
        return None
    if end_names.is_pair([name for name in header if name][:2]):
        return None  # an edge list with a place for each edge
    axes = tuple(column for (column,) in called)
    is_weighted = axes == (0, 1) and any(name.lower() in WEIGHT_NAMES for name in header)
    if not asked and (is_weighted or not all(all_numbers(body.columns[axis]) for axis in axes)):
        return None  # an edge list whose ends are called x and y
    if not on_globe:
        axes += tuple(_columns_called("z", header)[:1])
    likely = [column for words in _NAMES for column in _columns_called(words, header)]
    names = next((column for column in [*likely, *range(min(axes))] if column not in axes), None)
    return PositionLayout(body.without_repeats_of(header), header, axes, names, on_globe)


def _columns_called(words: str, header: list[str]) -> list[int]:
    """Return the positions of the headings that hold one of the words, which stand between `|`."""
    pattern = re.compile(rf"(?i)(?<![a-z])({words})(?![a-z0-9])")
    return [column for column, heading in enumerate(header) if pattern.search(heading)]


def read_positions(layout: PositionLayout) -> RawGraph:
    """Read the sensors as nodes without links. Places on the globe become points on a sphere."""
    body, reader = layout.body, NumberReader(layout.body.separator)
    if len(body) < 2:
        raise InputError("it has fewer than two positions. Give one row for each sensor.")
    points = np.stack(
        [reader.convert(body.columns[axis], body.lines)[0] for axis in layout.axes], 1
    )
    reader.check()
    usable = np.abs(points) <= ((90, 360) if layout.on_globe else 1e100)
    if not usable.all():
        wanted = "a latitude and a longitude, in degrees" if layout.on_globe else "its coordinates"
        line = body.lines[usable.all(axis=1).argmin()]
        raise InputError(f"line {line} holds no position. Give each sensor {wanted}.")
    if layout.on_globe:
        lat, lon = np.radians(points).T
        points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)
    no_pairs = np.empty((0, 2), np.int64)
    return RawGraph(str(layout), len(points), no_pairs, _names(layout), points=points)


def _names(layout: PositionLayout) -> list[str] | None:
    """Return the sensors' names, spelled as those of an edge list are, or None without any."""
    if layout.names is None:
        return None
    cells = layout.body.columns[layout.names]
    if cells.null_count:
        line = layout.body.lines[cells.is_null().index(True).as_py()]
        raise InputError(f"line {line} has no name. Give each sensor one.")
    distinct, pairs = number_nodes([cells, cells])
    require_distinct(names := distinct.take(pairs[:, 0]).tolist())
    return names
