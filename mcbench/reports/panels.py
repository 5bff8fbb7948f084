"""Lays out figures of several panels at a paper's width, with one legend below them."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import matplotlib.figure
from matplotlib.axes import Axes

from mcbench.reports import legends
from mcbench.reports.page import Figure
from mcbench.reports.plots import LETTERS_PER_INCH, spread
from mcbench.reports.widths import WIDTHS

MAX_PANELS = 12
MAX_COLUMNS = 4
_NARROWEST = 1.6  # inches, of a panel
_LINE = 0.14  # inches, of a line of text


class Panel(NamedTuple):
    """Holds one panel of a figure: its title, and the function that draws it on an axis."""

    title: str
    draw: Callable[[Axes], Any]  # for a colour bar, it returns what it coloured


class FigureSize(NamedTuple):
    """Gives the width of a figure in inches, and the shape of its panels."""

    width: float | None = None  # of the figure; by default one column for one panel, else two
    aspect: float = 0.72  # a panel's height over its width


def figure(
    name: str, caption: str, rows: Sequence[Sequence[Panel]], size: FigureSize, colour_bar: str = ""
) -> Figure:
    """Arrange rows of panels into a figure for a page.

    A row that is too long for the width is wrapped. Too many panels are thinned out evenly, and the
    caption then says so. If `colour_bar` is given, it labels one colour bar for all panels.
    """
    count = sum(map(len, rows))
    if len(rows) == 1:
        rows = [spread(rows[0], MAX_PANELS)]
    else:
        rows = [spread(row, MAX_COLUMNS) for row in rows]
        rows = spread(rows, MAX_PANELS // max(map(len, rows)))
    if (drawn := sum(map(len, rows))) < count:
        caption += f" Only {drawn} of {count} panels are drawn."
    width = size.width or WIDTHS["column" if drawn == 1 else "double"]
    if all(len(row) == 1 for row in rows):
        rows = [[panel for row in rows for panel in row]]
    wrapped = [line for row in rows for line in _wrapped(row, max(int(width / _NARROWEST), 1))]
    return Figure(name, caption, partial(_draw, wrapped, width, size.aspect, colour_bar))


def _wrapped(row: Sequence[Panel], room: int) -> list[Sequence[Panel]]:
    """Split a row into lines of at most `room` panels, all of about the same length."""
    length = ceil(len(row) / ceil(len(row) / room))
    return [row[start : start + length] for start in range(0, len(row), length)]


def _draw(
    rows: Sequence[Sequence[Panel]],
    width: float,
    aspect: float,
    colour_bar: str,
    canvas: matplotlib.figure.Figure,
) -> None:
    """Size the canvas, and draw on it the panels, their titles, any colour bar and the legend."""
    columns = max(map(len, rows))
    panel_width = (width - 0.45) / columns
    height = (min(max(panel_width * aspect, 1.25), 3 * aspect) + 0.1) * len(rows) + 0.3
    canvas.set_size_inches(width, height)
    grid, axes = canvas.add_gridspec(len(rows), columns), []
    for index, row in enumerate(rows):
        axes.append([canvas.add_subplot(grid[index, column]) for column in range(len(row))])
        titles = [_title_lines(panel.title, int(panel_width * LETTERS_PER_INCH)) for panel in row]
        for axis, panel, title in zip(axes[-1], row, titles, strict=True):
            coloured = panel.draw(axis)
            axis.set_title("\n".join(title))
        height += _LINE * max(map(len, titles))
    _drop_repeated_labels(axes)
    all_axes = [axis for row_of_axes in axes for axis in row_of_axes]
    if colour_bar:
        canvas.colorbar(coloured, ax=all_axes, label=colour_bar, shrink=1 / len(rows))
    canvas.set_figheight(height)
    legends.below(canvas, all_axes)


def _title_lines(title: str, letters: int) -> list[str]:
    """Break a title into lines of at most so many letters, and drop the empty ones."""
    return [line for text in title.split("\n") for line in textwrap.wrap(text, letters)]


def _drop_repeated_labels(axes: list[list[Axes]]) -> None:
    """Remove the axis labels that only repeat those of the panel to the left, or of that below."""
    for row in axes:
        for left, right in reversed(list(pairwise(row))):
            if left.get_ylabel() == right.get_ylabel():
                right.set_ylabel("")
                if not right.images and left.get_ylim() == right.get_ylim():
                    right.tick_params(labelleft=False)
    for upper, lower in pairwise(axes):
        for above, below in zip(upper, lower, strict=False):
            if above.get_xlabel() == below.get_xlabel():
                above.set_xlabel("")
