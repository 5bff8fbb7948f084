"""Draws the rows of any study's sweep: it names the axes, gives the looks, and lays out panels."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mcbench.errors import listed
from mcbench.reports import panels, plots
from mcbench.reports.page import Figure
from mcbench.results.measures import stacked
from mcbench.results.rows import Row, by_title, grouped
from mcbench.results.sweep import Sweep, titled

MAX_CURVES = 8  # in one figure of a page

Rows: TypeAlias = Sequence[Row]
Part: TypeAlias = tuple[str, Rows]  # a panel's title, and the rows to draw in it
S = TypeVar("S", bound=Sweep)


class SweepView(Generic[S]):
    """Shows one sweep, so that each detector or estimator looks the same in all its figures.

    `names` has the words for some labels and measures, and `inches` is the width of the figures.
    """

    def __init__(self, sweep: S, names: Mapping[str, str], inches: float | None = None) -> None:
        """Keep the sweep, the words for its labels and measures, and the figures' width."""
        self.sweep, self.names, self.inches = sweep, names, inches
        self._looks: dict[str, dict[str, int]] = {}

    def name(self, key: str) -> str:
        """Return the words on an axis that shows this label or measure."""
        return self.names.get(key, key)

    def in_db(self, key: str) -> bool:
        """Return whether a label is shown in decibels."""
        return False

    def scaled(self, key: str, values: ArrayLike) -> np.ndarray:
        """Return a label's values in the unit in which they are shown."""
        values = np.asarray(values, float)
        with np.errstate(divide="ignore"):
            return 10 * np.log10(values) if self.in_db(key) else values

    def look(self, axis: Axes, title: str, along: str = "") -> dict[str, Any]:
        """Return the colour, marker and label of a title's curve, as keywords of `Axes.plot`.

        The title leaves out the parameter `along`, against which the curve is drawn.
        """
        along = along if along in self.sweep.params else ""
        if along not in self._looks:
            self._looks[along] = self._numbered(along)
        return plots.labelled_look(title, self._looks[along][title], axis)

    def curves(self, axis: Axes, rows: Rows, x: str) -> Iterator[tuple[Rows, dict[str, Any]]]:
        """Yield the rows of each curve against `x`, with the keywords that style it.

        No curve joins two graphs.
        """
        for title, of_title in by_title(rows).items():
            look = self.look(axis, title, x)
            for curve in grouped(of_title, lambda row: row.labels.get("graph")).values():
                yield curve, look

    def places(self, rows: Rows, x: str) -> np.ndarray:
        """Return where rows lie on an axis of the label `x`; NaN for those that lack it."""
        return self.scaled(x, [row.number(x) for row in rows])

    def draw_curves(self, axis: Axes, rows: Rows, x: str, y: str) -> None:
        """Draw the measure `y` against the label `x`, with a curve and a band for each title."""
        every_place = self.places(rows, x)
        for curve, look in self.curves(axis, rows, x):
            values = np.array(stacked(row.interval(y) for row in curve))
            plots.draw_curve(axis, self.places(curve, x), values, every_place, **look)
        plots.scale_x(axis, every_place, linear=self.in_db(x))
        axis.set(xlabel=self.name(x), ylabel=self.name(y))

    def figure(
        self,
        name: str,
        caption: str,
        parts: Sequence[Sequence[Part]],
        plot: Callable[..., Any],
        aspect: float = panels.FigureSize().aspect,
        colour_bar: str = "",
        **more: Any,
    ) -> Figure:
        """Return a figure whose panels are each drawn by `plot(axis, view, rows, **more)`.

        `parts` holds, for each line of panels, each panel's title and rows.
        """
        lines = [
            [
                panels.Panel(title, partial(plot, view=self, rows=rows, **more))
                for title, rows in line
            ]
            for line in parts
        ]
        return panels.figure(
            name, caption, lines, panels.FigureSize(self.inches, aspect), colour_bar
        )

    def _numbered(self, without: str) -> dict[str, int]:
        """Assign each curve's title the number of its look, which sets its colour and marker.

        The titles leave out the parameter `without`. The first built-in subjects own a colour each,
        and the others take the looks left over.
        """
        sweep = self.sweep
        row_of = {row.title: row for row in sweep.unpooled}
        params = [key for key in sweep.params if key != without]
        rows = titled([row_of[title] for title in sweep.titles], params)
        names = {row.title: row.name for row in rows}
        owners = list(sweep.schema.built_in)[: len(plots.COLOURS)]
        owned = {name: index for index, name in enumerate(owners)}
        looks = {title: owned.pop(name) for title, name in names.items() if name in owned}
        free = [index for index in range(len(names)) if index not in looks.values()]
        return looks | dict(zip((t for t in names if t not in looks), free, strict=False))


def some_curves(
    parts: Sequence[Rows], place: Callable[[Row], float], y: str
) -> tuple[list[Rows], str]:
    """Keep the rows of at most `MAX_CURVES` detectors or estimators, for a figure of measure `y`.

    `parts` holds each panel's rows, and `place` gives a row's place on the x axis. Full curves go
    before short ones, and those before single points. Among equals, one variant of each name goes
    before a second of any. Return the panels that still have rows, and a sentence for the caption
    that names what is not drawn.
    """
    rows_of = by_title(row for part in parts for row in part)
    if len(rows_of) <= MAX_CURVES:
        return list(parts), ""
    points, distinct = dict.fromkeys(rows_of, 0), dict.fromkeys(rows_of, 0)
    for part in parts:
        for title, rows in by_title(part).items():
            # The flat line of a title without the parameter has no places, and counts as short.
            places = [place(row) for row in rows if row.has(y) and not math.isnan(place(row))]
            points[title] = max(points[title], len(places))
            distinct[title] = max(distinct[title], len(set(places)))

    def flaws(title: str) -> tuple[bool, bool, bool]:
        """Tell whether a title's curve is empty, is a single point, and is short."""
        is_empty = not any(row.has(y) for row in rows_of[title])
        return is_empty, distinct[title] == 1, 2 * points[title] <= max(points.values())

    equals = grouped(rows_of, lambda title: (rows_of[title][0].name, flaws(title))).values()
    variant = {title: number for titles in equals for number, title in enumerate(titles)}
    ranked = sorted(rows_of, key=lambda title: (flaws(title), variant[title]))
    kept = [[row for row in part if row.title in ranked[:MAX_CURVES]] for part in parts]
    drawn: list[Rows] = [part for part in kept if not all(math.isnan(place(row)) for row in part)]
    return drawn, f" Not drawn: {listed(ranked[MAX_CURVES:])}."
