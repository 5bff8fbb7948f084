"""Draws on an axis of a user's figure, which may already hold plots from earlier calls."""

import re
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mcbench.errors import InputError
from mcbench.reports import legends, plots

_STATED_PFA = re.compile(r"\sat (P_fa = \S+)$")
_drawn_on: WeakSet[Axes] = WeakSet()
_pfa_of_line: WeakKeyDictionary[Line2D, str] = WeakKeyDictionary()


def draw(axis: Axes | None, plot: Callable[..., Any], *arguments: Any) -> Axes:
    """Call `plot(axis, *arguments)`, renew the figure's legend, and return the axis.

    Without an axis, pyplot's current one is used.
    """
    if axis is None:
        from matplotlib import pyplot

        axis = pyplot.gca()
    if not isinstance(axis, Axes):
        raise InputError(f"axis is {axis!r}; give a matplotlib axis, and the rest as keywords.")
    earlier_lines = len(axis.lines)
    plot(axis, *arguments)
    _state_each_pfa(axis, axis.lines[earlier_lines:])
    _drawn_on.add(axis)
    others = [panel for panel in axis.figure.axes if panel in _drawn_on and panel is not axis]
    plots.set_subscripts([axis], legends.renew([*others, axis]))
    return axis


def _state_each_pfa(axis: Axes, new_lines: list[Line2D]) -> None:
    """Put the P_fa into each curve's label, and out of the axis's, once the curves' differ."""
    if not (stated := _STATED_PFA.search(axis.get_ylabel())):
        return
    _pfa_of_line.update(dict.fromkeys(new_lines, stated[1]))
    pfas = {line: _pfa_of_line[line] for line in axis.lines if line in _pfa_of_line}
    if len(set(pfas.values())) > 1:
        axis.set_ylabel(axis.get_ylabel().removesuffix(stated[0]))
        for line, pfa in pfas.items():
            if not (label := str(line.get_label())).startswith("_"):
                line.set_label(f"{label.removesuffix(f', {pfa}')}, {pfa}")
