"""Places legends where they cover no data, with one legend for all panels of a figure."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from math import ceil
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure, FigureBase
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from mcbench.reports.plots import LETTERS_PER_INCH

_CORNERS = ("lower right", "upper left", "upper right", "lower left")
_COMPACT: dict[str, Any] = {"frameon": False, "columnspacing": 1.2, "handletextpad": 0.5}
_SHARED = "shared-legend"  # the id by which a figure's legend is found again

Entries = dict[str, Artist]  # what stands beside each label


def entries(axes: Sequence[Axes]) -> Entries:
    """Collect the labelled artists of the axes, with each label once."""
    handles: Entries = {}
    for axis in axes:
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True):
            handles.setdefault(label.strip(), handle)
    return handles


def below(canvas: Figure, axes: Sequence[Axes]) -> None:
    """Put one legend for the axes below them, and make the figure taller to hold it."""
    if shown := entries(axes):
        _below_panels(canvas, shown)
        lines = sum(label.count("\n") + 1 for label in shown)
        rows = ceil(lines / _columns(list(shown), canvas.get_figwidth()))
        canvas.set_figheight(canvas.get_figheight() + 0.1 + 0.17 * rows)


def renew(panels: Sequence[Axes]) -> list[Legend]:
    """Replace the legends of some panels of a user's figure, and return the new ones.

    The panels share one legend, unless a label or a look means two things in them. It lies below
    them if the figure's layout can make room there, and else in or beside one of them.
    """
    canvas = panels[0].figure
    earlier = [legend for legend in canvas.legends if legend.get_gid() == _SHARED]
    for legend in filter(None, [*earlier, *(axis.get_legend() for axis in panels)]):
        legend.remove()
    panels = [axis for axis in panels if entries([axis])]
    if len(panels) < 2 or not _agree(panels):
        return [_clear_of_data([axis]) for axis in panels]
    if canvas.get_constrained_layout():
        return [_below_panels(canvas, entries(panels))]
    return [_clear_of_data(panels)]


def _agree(panels: Sequence[Axes]) -> bool:
    """Tell whether, over all the panels, each label has one look and each look one label."""
    pairs = {
        (label, _appearance(handle) or label)
        for axis in panels
        for label, handle in entries([axis]).items()
    }
    labels, looks = zip(*pairs, strict=True)
    return len(set(labels)) == len(set(looks)) == len(pairs)


def _appearance(handle: Any) -> Hashable:
    """Return what tells a line or a bar from others in a legend, and None for other artists."""
    if isinstance(handle, BarContainer):
        handle = handle[0]
    if isinstance(handle, Line2D):
        return to_hex(handle.get_color()), str(handle.get_marker()), handle.get_linestyle()
    if isinstance(handle, Patch):
        return to_hex(handle.get_facecolor() if handle.get_fill() else handle.get_edgecolor())
    return None


def _below_panels(canvas: FigureBase, shown: Entries) -> Legend:
    """Add a legend to the bottom of the figure, in as many columns as fit."""
    columns = _columns(list(shown), _inches_wide(canvas))
    legend = _add_legend(canvas, shown, loc="outside lower center", ncols=columns)
    legend.set_gid(_SHARED)
    return legend


def _clear_of_data(panels: Sequence[Axes]) -> Legend:
    """Add one legend for the panels: in an empty corner of one, or else outside them."""
    shown = entries(panels)
    for axis in panels:
        axis.autoscale_view()
        paths = list(_drawn_paths(axis))
        for corner in _CORNERS:
            legend = _add_legend(axis, shown, loc=corner)
            box = legend.get_window_extent().expanded(1.2, 1.2)  # a layout may yet resize the axis
            fits = box.width < axis.bbox.width and box.height < axis.bbox.height
            if fits and not any(path.intersects_bbox(box, filled) for path, filled in paths):
                return legend
            legend.remove()
    if len(panels) == 1:
        columns = _columns(list(shown), _inches_wide(panels[0]))
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
        legend = _add_legend(panels[0], shown, ncols=columns, **above)
    else:
        rightmost = max(panels, key=lambda axis: (axis.bbox.x1, axis.bbox.y1))
        legend = _add_legend(rightmost, shown, loc="upper left", bbox_to_anchor=(1, 1))
    canvas = panels[0].figure.figure  # the whole figure, also of a subfigure
    if len(panels) > 1 or len(canvas.axes) == 1:  # else further panels may yet move the legend
        _make_room(canvas, legend)
    return legend


def _make_room(canvas: Any, legend: Legend) -> None:
    """Shrink the panels of a figure that has no layout, so that the legend is not cut off."""
    if canvas.get_layout_engine() is not None:
        return
    box = legend.get_window_extent().transformed(canvas.transFigure.inverted())
    for side, reach in ("right", box.x1), ("top", box.y1):
        if reach > 1:
            edge = getattr(canvas.subplotpars, side) - (reach - 0.99)
            canvas.subplots_adjust(**{side: max(edge, 0.5)})


def _add_legend(owner: Axes | FigureBase, shown: Entries, **placement: Any) -> Legend:
    """Add a compact legend whose labels are not read as mathematics."""
    legend = owner.legend(list(shown.values()), list(shown), **_COMPACT, **placement)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return legend


def _inches_wide(owner: Any) -> float:
    """Return the width of an axis or a figure in inches."""
    return owner.bbox.width / owner.figure.dpi


def _columns(labels: list[str], inches: float) -> int:
    """Return the number of columns that gives a legend the fewest rows within this width."""
    letters = inches * LETTERS_PER_INCH * 8 / mpl.rcParams["font.size"]
    lengths = [max(map(len, label.split("\n"))) + 7 for label in labels]  # with handle and gaps
    for columns in range(len(labels), 1, -1):
        # A legend fills one column after the other, and the first ones get an entry more.
        rows, longer = divmod(len(labels), columns)
        starts = [column * rows + min(column, longer) for column in range(columns + 1)]
        if sum(max(lengths[start:end]) for start, end in pairwise(starts)) <= letters:
            return ceil(len(labels) / ceil(len(labels) / columns))
    return 1


def _drawn_paths(axis: Axes) -> Iterator[tuple[Path, bool]]:
    """Yield the outline of everything on the axis, in pixels, and whether it is filled."""
    for line in axis.lines:
        yield line.get_transform().transform_path(line.get_path()), False
    for patch in axis.patches:
        yield patch.get_transform().transform_path(patch.get_path()), True
    for collection in axis.collections:
        for path in collection.get_paths():
            yield collection.get_transform().transform_path(path), True
