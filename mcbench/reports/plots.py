"""Sets the look of every figure, and draws the plots that several studies share.

Curves differ by marker as well as by colour, so they survive colour blindness and grey print.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import rcsetup, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist

from mcbench.graphs.graph import Graph
from mcbench.reports.graph_layout import nearest_nodes, stress_layout
from mcbench.reports.symbols import SUBSCRIPTED

# Okabe and Ito's palette without its faint yellow, and with Tol's wine for its pink, which is
# close to its blue for those who lack red cones. Grey comes last.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#882255", "#E69F00", "#56B4E9", "#000000", "#AAAAAA")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
COLOUR_MAP = "viridis"
GREY = "#777777"
MAX_DRAWN_NODES = 300
MAX_LABELLED_NODES = 10
LETTERS_PER_INCH = 15.5  # in the font of `style`

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' text may hold $
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.titley": 1.0,  # finding a title's place measures every tick again
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "font.size": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "grid.linewidth": 0.5,
    "image.cmap": COLOUR_MAP,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def style() -> Iterator[None]:
    """Apply the style of the pages to what is drawn inside. No text is then read as mathematics."""
    with mpl.rc_context(_STYLE):
        yield


def set_subscripts(axes: Iterable[Axes], legends: Iterable[Legend | None] = ()) -> None:
    """Give P_d and P_fa their subscripts in the axes' labels and titles, and in the legends.

    A text with $ or a backslash is left alone, so that a user's words never become mathematics.
    """
    texts = [text for axis in axes for text in (axis.xaxis.label, axis.yaxis.label, axis.title)]
    texts += [text for legend in legends if legend for text in legend.get_texts()]
    for text in texts:
        plain = text.get_text()
        if SUBSCRIPTED.search(plain) and not set(plain) & {"$", "\\"}:
            text.set(text=SUBSCRIPTED.sub(r"$\1_\\mathrm{\2}$", plain), parse_math=True)


def look(index: int) -> dict[str, Any]:
    """Return the colour, marker and line style of curve number `index`, for `Axes.plot`.

    No two numbers get the same pair of colour and marker. Each time that the colours run out, they
    start again with other markers and with one more dot between the line's dashes.
    """
    repeat, place = divmod(index, len(COLOURS))
    marker: Any = MARKERS[(place + repeat) % len(MARKERS)]
    if repeat >= len(MARKERS):
        marker = (3 + repeat - len(MARKERS), 2, 0)  # an asterisk with so many arms
    keywords = {"color": COLOURS[place], "marker": marker}
    if repeat:
        keywords["linestyle"] = dash_pattern(repeat)
    return keywords


def dash_pattern(dots: int) -> Any:
    """Return a line style with so many dots between its dashes. With none, the line is solid."""
    return (0, (4, 1, *[1, 1] * dots)) if dots else "-"


def labelled_look(name: str, index: int, axis: Axes | None = None) -> dict[str, Any]:
    """Return `look(index)` with a label for the legend, as keywords of `Axes.plot`.

    Markers are open and the first curve lies on top, since curves often coincide. Given the `axis`
    to draw on, the look also fits what its figure already shows: a name keeps the look that it has
    in another panel, no other name gets that look, and a name that is already on this axis is
    numbered, as in "exact (2)".
    """
    label = textwrap.fill(name, 48)  # cut short, two names could become one
    if label.startswith("_"):
        label = f" {label}"  # else matplotlib hides it
    if axis is not None:
        label = _unused_label(axis, label)
        index = _fitting_index(axis, label, index)
    drawing = {"fillstyle": "none", "markersize": 4.5, "zorder": 2 + 1 / (index + 3)}
    return {"label": label, **look(index), **drawing}


def _unused_label(axis: Axes, label: str) -> str:
    """Return the label, with a number added if a line of the axis already has it."""
    used = {line.get_label() for line in axis.lines}
    numbered = (f"{label} ({number})" for number in count(2))
    return next(candidate for candidate in chain([label], numbered) if candidate not in used)


def _fitting_index(axis: Axes, label: str, preferred: int) -> int:
    """Return the number of the style that a label has in this figure, or else of a free style."""
    labels_by_look = defaultdict(set)
    for panel in axis.figure.axes:
        for line in panel.lines:
            labels_by_look[str(line.get_color()), str(line.get_marker())].add(line.get_label())

    def wearers(index: int) -> set[Any]:
        """Return the labels in the figure that already have the style with this number."""
        return labels_by_look[look(index)["color"], str(look(index)["marker"])]

    candidates = [preferred, *range(len(labels_by_look) + len(COLOURS))]
    own = [index for index in candidates if label in wearers(index)]
    free = [index for index in candidates if not wearers(index)]
    return (own or free)[0]


def rate_text(rate: float) -> str:
    """Write a false-alarm rate for a figure: 0.001 in decimals, and 10⁻⁹ as a power."""
    return f"{rate:g}" if rate >= 1e-4 else _power_text(rate)


def _power_text(number: float) -> str:
    """Write a number as a power of ten in plain text, such as 2×10⁻⁹."""
    mantissa, exponent = f"{number:.2e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPT)
    return power if float(mantissa) == 1 else f"{float(mantissa):g}×{power}"


def letters_across(axis: Axes) -> float:
    """Estimate how many letters of a tick label fit side by side under the axis."""
    return axis.bbox.width / axis.figure.dpi * LETTERS_PER_INCH * 9.6 / mpl.rcParams["font.size"]


def short(text: object, width: int = 28) -> str:
    """Put the text on one line, and cut out its middle if it has more than `width` letters."""
    text = " ".join(str(text).split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def spread(values: Sequence[Any], most: int) -> list[Any]:
    """Pick at most so many of the values, evenly spaced from the first to the last."""
    places = np.linspace(0, len(values) - 1, min(most, len(values))).round()
    return [values[int(place)] for place in places]


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis (`axes.xaxis` or `axes.yaxis`) without mathematical text."""
    axis.set_major_locator(_LogTicks())
    axis.set_major_formatter(_LogLabels())
    axis.set_minor_locator(ticker.NullLocator())


class _LogTicks(ticker.LogLocator):
    """Puts ticks at powers of ten, and between them where the axis spans few decades."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        """Return the places of the ticks between two limits, as many as there is room for."""
        span = max(vmax / vmin, vmin / vmax)
        room = max(self.axis.get_tick_space(), 3)  # type: ignore[union-attr]
        if span < 5:
            return ticker.MaxNLocator(min(room, 5), steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
        digits: tuple[int, ...] = (1,)  # the first digits of the ticks within each decade
        if span < 60:
            choices = (1, 2, 3, 5), (1, 2, 5)
            fitting = [each for each in choices if 2 * len(each) * np.log10(span) <= room + 2]
            digits = fitting[0] if fitting else (1, 3)
        self.set_params(subs=digits, numticks=min(room + 1, 8))
        return super().tick_values(vmin, vmax)


class _LogLabels(ticker.Formatter):
    """Labels ticks with decimals, unless the axis reaches so far that it needs powers of ten."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        """Return the label of the tick at `x`, in decimals or as a power of ten."""
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        if (low > 1.01e-4 and high < 1e4) or x == 1:
            return f"{x:g}"
        return _power_text(x)


def draw_band(
    axis: Axes, x: ArrayLike, y: ArrayLike, low: Any = None, high: Any = None, **line: Any
) -> Line2D:
    """Draw a line, shaded between `low` and `high` if they are given, and return it.

    A single point gets an error bar. `line` holds keywords of `Axes.plot`.
    """
    (drawn,) = axis.plot(x, y, **line)
    if low is not None and np.size(x) == 1:
        axis.vlines(x, low, high, color=drawn.get_color(), alpha=0.5)
    elif low is not None:
        axis.fill_between(x, low, high, color=drawn.get_color(), alpha=0.18, linewidth=0)
    return drawn


def draw_curve(axis: Axes, x: np.ndarray, y: np.ndarray, every_x: np.ndarray, **line: Any) -> None:
    """Draw a measure against `x`, with its interval as a band.

    The three rows of `y` are the values and the low and high ends; points whose value is NaN are
    skipped. If all of `x` is NaN, as for a detector that lacks the parameter on the axis, the first
    value is drawn as a flat, dashed line over the range of `every_x`.
    """
    known = ~np.isnan(y[0])
    x, y = x[known], y[:, known]
    if len(x) and np.isnan(x).all():
        x, y = np.array([np.nanmin(every_x), np.nanmax(every_x)]), y[:, [0, 0]]
        line.setdefault("linestyle", "--")
    if len(x):
        order = np.argsort(x, kind="stable")
        if len(x) > 8:
            line["markevery"] = 0.07
        draw_band(axis, x[order], *y[:, order], **line)


def scale_x(axis: Axes, x: np.ndarray, linear: bool = False) -> None:
    """Choose the scale and the ticks of the x axis for these values.

    It is logarithmic if they span a factor of 8, and has a tick at each if there is room. With
    `linear` it is left as it is.
    """
    values = np.unique(x[~np.isnan(x)])
    if logarithmic := not linear and values[0] > 0 and values[-1] >= 8 * values[0]:
        axis.set_xscale("log")
        plain_log_ticks(axis.xaxis)
    places, labels = np.log(values) if logarithmic else values, [f"{v:.7g}" for v in values]
    lengths = np.array(list(map(len, labels)))
    needed = np.ptp(places) * ((lengths[1:] + lengths[:-1]) / 2 + 0.7) / letters_across(axis)
    if not linear and np.all(np.diff(places) > needed):
        axis.set_xticks(values, labels)


def draw_roc(
    axis: Axes, pfa: ArrayLike, pd: ArrayLike, low: Any = None, high: Any = None, **line: Any
) -> Line2D:
    """Draw an ROC with its band on a logarithmic P_fa axis, and return its line.

    `line` holds keywords of `Axes.plot`, such as those of `labelled_look`.
    """
    pfa = np.asarray(pfa, float)
    pfa = np.where(pfa > 0, pfa, np.nan)
    # Markers stand at every sixth of the logarithmic axis, however dense the points are.
    sixths = np.nan_to_num(np.round(6 * np.log(pfa) / np.log(np.nanmin(pfa, initial=0.5))))
    line.setdefault("markevery", list(np.unique(sixths, return_index=True)[1]))
    axis.set(xscale="log", ylim=(-0.02, 1.02))
    drawn = draw_band(axis, pfa, pd, low, high, **line)
    axis.set(xlabel="false-alarm rate, P_fa", ylabel="detection rate, P_d")
    plain_log_ticks(axis.xaxis)
    return drawn


def draw_graph(
    axis: Axes,
    graph: Graph,
    values: ArrayLike,
    label: str,
    *,
    marked: ArrayLike = (),
    limits: tuple[float | None, float | None] = (None, None),
    named: ArrayLike | None = None,
) -> PathCollection:
    """Draw the graph with each node coloured by its value, and return the coloured dots.

    `label` is that of a colour bar, which is left out if it is empty, and `limits` are the ends of
    the colour scale. The nodes at the positions `marked` are ringed. They and the nodes of highest
    value get their names, or else those at the positions `named`. Of a large graph, only the nodes
    nearest to the named ones are drawn, and the figure says so.
    """
    values, marked = np.asarray(values, float), np.asarray(marked, int).ravel()
    highest = np.argsort(-values, kind="stable")[:MAX_LABELLED_NODES]
    notable = [*marked, *highest[values[highest] > np.nanmax(values, initial=0) / 4]]
    if named is not None:
        notable = list(np.ravel(named))
    shown = nearest_nodes(graph, np.array(notable or highest[:1], int), MAX_DRAWN_NODES)
    adjacency = graph.adjacency[shown][:, shown]
    places = np.full((graph.nodes, 2), np.nan)
    places[shown] = stress_layout(adjacency)

    links = places[shown[np.column_stack(sparse.triu(adjacency).nonzero())]]
    axis.add_collection(LineCollection(list(links), colors="#bbbbbb", linewidths=0.6, zorder=1))
    inches = axis.bbox.width / axis.figure.dpi
    size = float(np.clip(400 * inches**2 / len(shown), 7, min(16 * inches, 70)))
    order = shown[np.argsort(np.nan_to_num(values[shown], nan=-np.inf))]
    colours = mpl.colormaps[COLOUR_MAP].reversed().with_extremes(bad="white")
    low, high = limits
    x, y = places.T
    dots = axis.scatter(x[order], y[order], size, values[order], cmap=colours, plotnonfinite=True)
    dots.set_clim(low, high)
    dots.set(edgecolor=GREY, linewidth=0.4, zorder=2)
    axis.scatter(x[marked], y[marked], 3 * size, facecolors="none", edgecolors="black", zorder=3)
    labelled = [node for node in dict.fromkeys(notable) if node in shown][:MAX_LABELLED_NODES]
    _write_names(axis, [short(graph.labels[node], 20) for node in labelled], places[labelled], size)
    if label:
        axis.figure.colorbar(dots, ax=axis, shrink=0.8).set_label(label, parse_math=False)
    axis.set(xticks=[], yticks=[], frame_on=False)
    if len(shown) < graph.nodes:
        axis.set_xlabel(f"{len(shown)} of the {graph.nodes:,} nodes")
    return dots


def _write_names(axis: Axes, names: list[str], places: np.ndarray, size: float) -> None:
    """Write each name at the corner of its node that is farthest from the other names and nodes."""
    corners = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])
    reach = np.multiply(axis.dataLim.size, (0.05, 0.025)) + 1e-9  # about half a name
    taken = list(places)
    backing = {"facecolor": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
    for name, place in zip(names, places, strict=True):
        room = cdist(place / reach + corners, np.array(taken) / reach).min(axis=1)
        corner = corners[room.round(6).argmax()]
        taken.append(place + corner * reach)
        offset = tuple(corner * size**0.5 * 0.7)
        text = axis.annotate(name, tuple(place), offset, textcoords="offset points", bbox=backing)
        text.set(ha="left" if corner[0] > 0 else "right", va="bottom" if corner[1] > 0 else "top")
        text.set(fontsize=7, parse_math=False)
