"""Legends that cover no data."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path

from mcbench.reports.plots import LETTERS_PER_INCH

_CORNERS = ("lower right", "upper left", "upper right", "lower left")
_COMPACT: dict[str, Any] = {"frameon": False, "columnspacing": 1.2, "handletextpad": 0.5}


def entries(axes: Sequence[Axes]) -> tuple[list[Artist], list[str]]:
    """Each label once."""
    found: dict[str, Artist] = {}
    for axis in axes:
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True):
            found.setdefault(label.strip(), handle)
    return list(found.values()), list(found)


def below(canvas: Figure, axes: Sequence[Axes]) -> None:
    """Below the panels, in as many columns as fit. The figure grows to hold it."""
    handles, labels = entries(axes)
    if handles:
        columns = _columns(labels, canvas.get_figwidth())
        canvas.legend(handles, labels, loc="outside lower center", ncols=columns, **_COMPACT)
        canvas.set_figheight(canvas.get_figheight() + 0.1 + 0.17 * ceil(len(labels) / columns))


def clear_of_data(axis: Axes) -> None:
    """In a corner that is empty, or else above the axis."""
    handles, labels = entries([axis])
    if not handles:
        return

    def place(**where: Any) -> Any:
        legend = axis.legend(handles, labels, **_COMPACT, **where)
        for text in legend.get_texts():
            text.set_parse_math(False)
        return legend

    axis.autoscale_view()
    paths = list(_paths(axis))
    for corner in _CORNERS:
        # With a margin, since a layout may yet resize the axis.
        box = place(loc=corner).get_window_extent().expanded(1.2, 1.2)
        fits = box.width < axis.bbox.width and box.height < axis.bbox.height
        if fits and not any(path.intersects_bbox(box, filled) for path, filled in paths):
            return
    columns = _columns(labels, axis.bbox.width / axis.figure.dpi)
    place(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, borderaxespad=0)


def _columns(labels: list[str], inches: float) -> int:
    """For the fewest lines that fit. A legend fills one column after the other."""
    letters = inches * LETTERS_PER_INCH * 8 / mpl.rcParams["font.size"]
    for columns in range(len(labels), 1, -1):
        short, longer = divmod(len(labels), columns)
        starts = [column * short + min(column, longer) for column in range(columns + 1)]
        widths = (max(map(len, labels[starts[i] : starts[i + 1]])) + 7 for i in range(columns))
        if sum(widths) <= letters:
            return ceil(len(labels) / ceil(len(labels) / columns))
    return 1


def _paths(axis: Axes) -> Iterator[tuple[Path, bool]]:
    """What is drawn, in pixels, and whether its inside is drawn too."""
    for line in axis.lines:
        yield line.get_transform().transform_path(line.get_path()), False
    for patch in axis.patches:
        yield patch.get_transform().transform_path(patch.get_path()), True
    for collection in axis.collections:
        for path in collection.get_paths():
            yield collection.get_transform().transform_path(path), True
