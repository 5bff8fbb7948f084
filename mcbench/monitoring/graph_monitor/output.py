"""A detection as tables on disk and a page."""

from functools import partial
from pathlib import Path

import matplotlib.dates
import matplotlib.figure
import numpy as np
import pandas as pd

from mcbench.monitoring.graph_monitor.model import Model
from mcbench.monitoring.graph_monitor.result import Detection
from mcbench.reports import plots
from mcbench.reports.exports import write_csv
from mcbench.reports.page import Figure, Section, Table, write_page

FILES = (
    "index.html",
    "windows.csv",
    *(f"{name}.{kind}" for name in ("events", "suspects", "nodes") for kind in ("csv", "tex")),
    *(f"{name}.{kind}" for name in ("timeline", "network") for kind in ("png", "pdf")),
)
MAX_POINTS = 2000  # along the timeline
MAX_LANES = 15


def write(result: Detection, model: Model, label: str, folder: Path) -> None:
    write_csv(_flat(result.windows), folder / "windows.csv")
    settings, basis = model.settings, model.layout.label
    if settings.sigma:
        basis = f"a known model with σ = {settings.sigma:g}, for a {settings.attack} attack"
    method = (
        f"Windows of {settings.window} frames are judged against {basis}, with "
        f"{settings.set_constraint}. Every window is listed in windows.csv."
    )
    timeline = "Each window's p-value, and when the nodes most often suspected are named."
    units = (
        "An offset is the reading less what was expected of it, in the node's own units: the "
        "typical one over the event, and the peak."
    )
    overview: list[Figure | Table] = [
        Table("events", "The events, in order of time.", _flat(result.events))
    ]
    if result.windows.p_value.count():
        overview.insert(0, Figure("timeline", timeline, partial(_timeline, result)))
    nodes: list[Figure | Table] = [
        Figure("network", "Ringed: the strongest event's suspects.", partial(_network, result)),
        Table("suspects", "The suspects of each event.", result.suspects),
        Table(
            "nodes",
            "Each node's σ and the smallest error caught in its readings, in its own units; the "
            "alarms that name it; and its missing and stuck readings.",
            result.nodes.sort_values("alarms", ascending=False, kind="stable"),
        ),
    ]
    sections = [
        Section("When", "\n\n".join(result.summary), overview),
        Section("Where", units, nodes),
        Section("Notes", "\n\n".join([method, *result.notes])),
    ]
    write_page(folder, f"Attack detection in {label}", sections)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """With words in place of lists."""
    table = table.assign(suspects=["; ".join(map(str, names)) for names in table.suspects])
    if "offsets" in table:
        known = ([offset for offset in offsets if np.isfinite(offset)] for offsets in table.offsets)
        table["offsets"] = ["; ".join(f"{offset:.4g}" for offset in some) for some in known]
    return table


def _timeline(result: Detection, figure: matplotlib.figure.Figure) -> None:
    windows, lanes = result.windows, result.nodes.nlargest(MAX_LANES, "alarms").query("alarms > 0")
    timed = isinstance(windows.end.iloc[0], pd.Timestamp)
    ordered = windows.end.is_monotonic_increasing and windows.end.dtype.kind != "m"
    x = windows.end if ordered else windows.index.to_series()
    figure.set_size_inches(9, 2.8 + 0.18 * len(lanes))
    ratios = [14, len(lanes) + 1] if len(lanes) else [1]
    axes = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]

    # A long recording is drawn by the smallest p-value of each stretch, so no alarm is lost.
    stretch = windows.index // -(-len(windows) // MAX_POINTS)
    at, lowest = x.groupby(stretch).first(), windows.p_value.groupby(stretch).min()
    alarm = windows.alarm.groupby(stretch).any()
    axes[0].plot(at, lowest, linewidth=0.8)
    axes[0].plot(at[alarm], lowest[alarm], "o", color=plots.COLOURS[1], label="alarm")
    axes[0].axhline(result.pfa, color=plots.GREY, linestyle="--", label=f"P_fa {result.pfa:g}")
    axes[0].set(yscale="log", ylabel="p-value", ylim=(1.3, min(lowest.min(), result.pfa) / 2))
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    if len(lanes):
        named = windows.suspects[windows.alarm].explode()
        for lane, node in enumerate(lanes.node):
            when = at[np.unique(stretch[named.index[named == node]])]
            axes[1].plot(when, np.full(len(when), lane), "|", color=plots.COLOURS[1], markersize=7)
        axes[1].set_yticks(range(len(lanes)), [plots.short(node, 20) for node in lanes.node])
        axes[1].set_ylim(len(lanes) - 0.4, -0.6)
    axes[-1].set_xlabel("end of the window" if ordered else "window")
    if timed and ordered:
        ticks = axes[-1].xaxis
        ticks.set_major_formatter(matplotlib.dates.ConciseDateFormatter(ticks.get_major_locator()))


def _network(result: Detection, figure: matplotlib.figure.Figure) -> None:
    position = {name: at for at, name in enumerate(result.graph.labels)}
    alarms = np.full(result.graph.nodes, np.nan)
    alarms[[position[node] for node in result.nodes.node]] = result.nodes.alarms
    marked = [position[node] for nodes in result.strongest_events(1).suspects for node in nodes]
    figure.set_size_inches(7.5, 5)
    limits = 0, max(result.nodes.alarms.max(), 1)
    plots.draw_graph(
        figure.subplots(), result.graph, alarms, "alarms naming it", marked=marked, limits=limits
    )
