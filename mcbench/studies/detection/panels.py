"""Figures of many panels, and the choice of panels where a sweep has too many."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from mcbench.reports.page import Figure
from mcbench.reports.plots import spread
from mcbench.results.selection import shown
from mcbench.studies.detection.plots import NAMES, legend_entries

MAX_PANELS = 12
MAX_COLUMNS = 4
_TITLE_WIDTH = 34

Panel = tuple[str, pd.DataFrame]  # a title, and the pooled rows to draw


def split(part: pd.DataFrame, key: str, title: str = "") -> list[Panel]:
    """A panel for each detector or each strength."""
    return [
        (title + "\n" + f"{NAMES.get(key, '')} {shown(value)}".strip(), rows)
        for value, rows in part.groupby(key, sort=key != "detector")
    ]


def figure(
    name: str,
    caption: str,
    rows: Sequence[Sequence[Panel]],
    plot: Callable[..., Any],
    source: Any,
    size: tuple[float, float] = (2.6, 2.2),
    **more: str,
) -> Figure:
    """Calls `plot(axis, source, part, **more)` for each panel. A single row is wrapped."""
    count = sum(map(len, rows))
    if len(rows) == 1:
        panels = spread(rows[0], MAX_PANELS)
        width = 3 if len(panels) in (5, 6, 9) else MAX_COLUMNS
        rows = [panels[start : start + width] for start in range(0, len(panels), width)]
    else:
        rows = [spread(row, MAX_COLUMNS) for row in rows]
        rows = spread(rows, MAX_PANELS // max(map(len, rows)))
    if (drawn := sum(map(len, rows))) < count:
        caption += f" Only {drawn} of {count} panels are drawn."
    bar = NAMES.get(more.get("y", ""), "")

    def draw(axis: Axes, part: pd.DataFrame) -> Any:
        return plot(axis, source, part, **more)

    return Figure(name, caption, lambda canvas: _draw(canvas, rows, draw, size, bar))


def _draw(
    canvas: matplotlib.figure.Figure,
    rows: Sequence[Sequence[Panel]],
    draw: Callable[[Axes, pd.DataFrame], Any],
    size: tuple[float, float],
    colour_bar: str,
) -> None:
    columns = max(map(len, rows))
    scale = {1: 1.6, 2: 1.25}.get(max(columns, len(rows)), 1)
    grid, axes, lines = canvas.add_gridspec(len(rows), columns), [], 0
    for row, panels in enumerate(rows):
        for column, (title, part) in enumerate(panels):
            axes.append(axis := canvas.add_subplot(grid[row, column]))
            drawn = draw(axis, part)
            wrap = int(_TITLE_WIDTH * scale)
            wrapped = [line for text in title.split("\n") for line in textwrap.wrap(text, wrap)]
            axis.set_title("\n".join(wrapped), fontsize=8.5)
            lines = max(lines, len(wrapped))
            if column:
                axis.set_ylabel("")
    width = size[0] * scale * columns + 0.3
    height = (size[1] * scale + 0.15 * lines) * len(rows)
    if isinstance(drawn, AxesImage):
        canvas.colorbar(drawn, ax=axes, label=colour_bar, shrink=1 / len(rows))
        width += 0.7
    canvas.set_size_inches(width, height)
    add_legend(canvas, axes)


def add_legend(canvas: matplotlib.figure.Figure, axes: Sequence[Axes]) -> None:
    """Below the panels, in as many columns as fit; the figure grows to hold it."""
    handles, labels = legend_entries(axes)
    if handles:
        inches = [0.7 + 0.07 * len(label) for label in labels]
        width = canvas.get_figwidth()
        columns = len(labels) if sum(inches) < width else max(int(width / max(inches)), 1)
        canvas.legend(handles, labels, loc="outside lower center", ncols=columns)
        canvas.set_figheight(canvas.get_figheight() + 0.1 + 0.2 * -(-len(labels) // columns))
