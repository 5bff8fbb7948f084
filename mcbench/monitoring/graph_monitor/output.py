"""Write a detection as tables on disk and a page about the plant."""

from functools import partial
from pathlib import Path

import matplotlib.dates
import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mcbench.files.tables.order import as_seconds
from mcbench.monitoring.graph_monitor.cycles import level_at
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.result import Detection
from mcbench.reports import plots
from mcbench.reports.exports import write_csv
from mcbench.reports.page import Figure, Section, Table, write_page

FILES = (
    "index.html",
    "windows.csv",
    *(f"{name}.{kind}" for name in ("events", "suspects", "nodes") for kind in ("csv", "tex")),
    *(f"{name}.{kind}" for name in ("readings", "timeline", "network") for kind in ("png", "pdf")),
)
MAX_POINTS = 2000  # along the timeline
MAX_LANES = 15
MAX_PANELS = 12  # of suspects' readings
MARGIN = 30  # frames that are drawn before and after an event, at least


def write(result: Detection, model: MonitorModel, label: str, folder: Path) -> None:
    """Write the files of `FILES` into the folder. `label` names the readings."""
    write_csv(_with_words(result.windows), folder / "windows.csv")
    settings, basis = model.settings, model.layout.label
    if settings.sigma:
        basis = f"a known model with σ = {settings.sigma:g}, for a {settings.attack} attack"
    method = (
        f"Windows of {settings.window} frames are judged against {basis}, with "
        f"{settings.set_constraint}. Every window is listed in windows.csv."
    )
    events: list[Figure | Table] = [
        Table("events", "The events, in order of time.", _with_words(result.events))
    ]
    if len(result.events):
        caption = (
            "The readings of the strongest events' suspects. The event is shaded, and the dashed "
            "line is what was expected: the level before it, with any daily or weekly cycle."
        )
        events.append(Figure("readings", caption, partial(_draw_readings, result, model)))
    if result.windows.p_value.count():
        caption = "Each window's p-value, and when the sensors most often suspected are named."
        events.append(Figure("timeline", caption, partial(_draw_timeline, result)))
    sensors: list[Figure | Table] = [
        Table("suspects", "The suspects of each event.", result.suspects),
        Figure(
            "network", "Ringed: the strongest event's suspects.", partial(_draw_network, result)
        ),
        Table(
            "nodes",
            "Each sensor's σ and the smallest error caught in its readings, in its own units; the "
            "alarms that name it; and its missing and stuck readings.",
            result.nodes.sort_values("alarms", ascending=False, kind="stable"),
        ),
    ]
    units = (
        "An offset is how far a sensor's readings are from their level before the event, in its "
        "own units: the typical departure over the event, and the peak."
    )
    headline, *promises = result.summary
    sections = [
        Section("What happened", headline, events),
        Section("Sensors", units, sensors),
        Section("Notes", "\n\n".join([method, *promises, *result.notes])),
    ]
    write_page(folder, f"Events in {label}", sections)


def _with_words(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with words in place of its lists."""
    table = table.assign(suspects=["; ".join(map(str, names)) for names in table.suspects])
    if "offsets" in table:
        known = ([offset for offset in offsets if np.isfinite(offset)] for offsets in table.offsets)
        table["offsets"] = ["; ".join(f"{offset:.4g}" for offset in some) for some in known]
    return table


def _draw_readings(
    result: Detection, model: MonitorModel, figure: matplotlib.figure.Figure
) -> None:
    """Draw a panel for each suspect of the strongest events, with its readings around the event."""
    events = result.events.sort_values(["p_value", "windows"], ascending=[True, False])
    suspects = events[["event", "start", "end", "kind"]].merge(result.suspects)
    suspects = suspects[suspects["rank"] <= model.sets.width].head(MAX_PANELS)
    columns = min(len(suspects), 3)
    rows = -(-len(suspects) // columns)
    figure.set_size_inches(9, 0.3 + 2 * rows)
    times, names = result.readings.index, result.nodes.node.tolist()
    for panel, suspect in enumerate(suspects.itertuples(), start=1):
        sensor, axes = names.index(suspect.node), figure.add_subplot(rows, columns, panel)
        first = int((times == suspect.start).argmax())
        last = first + int((times[first:] == suspect.end).argmax())
        margin = max(MARGIN, (last - first) // 2)
        shown = np.arange(max(first - margin, 0), min(last + margin + 1, len(times)))
        readings, title = result.readings.iloc[shown, sensor], plots.short(suspect.node, 20)
        if model.sensors.meter[sensor]:
            readings, title = readings.diff(), f"{title} (increments)"
        expected = np.full(len(shown), suspect.level)
        if model.behaviour.level_cycles and not model.sensors.drifts[sensor]:
            cycles = level_at(model.behaviour.level_cycles, as_seconds(times[shown]))
            expected += np.asarray(cycles)[:, sensor]
        x = _time_axis(axes, times[shown], shown)
        axes.axvspan(x[first - shown[0]], x[last - shown[0]], color=plots.COLOURS[1], alpha=0.15)
        axes.plot(x, readings.to_numpy(), linewidth=0.9)
        axes.plot(x, expected, color=plots.GREY, linestyle="--", linewidth=0.9)
        axes.set_title(f"Event {suspect.event}, {suspect.kind}: {title}", fontsize="small")
        axes.tick_params(labelsize="x-small")
        axes.xaxis.get_offset_text().set_fontsize("x-small")


def _time_axis(axes: Axes, times: pd.Index, numbers: np.ndarray) -> pd.Index:
    """Prepare the x axis for these times. Return them, or their numbers if they do not rise."""
    if not times.is_monotonic_increasing or times.dtype.kind == "m":
        return pd.Index(numbers)
    if isinstance(times, pd.DatetimeIndex):
        locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    return times


def _draw_timeline(result: Detection, figure: matplotlib.figure.Figure) -> None:
    """Draw the p-value of each window, above a lane for each sensor that alarms name most."""
    windows, lanes = result.windows, result.nodes.nlargest(MAX_LANES, "alarms").query("alarms > 0")
    figure.set_size_inches(9, 2.8 + 0.18 * len(lanes))
    ratios = [14, len(lanes) + 1] if len(lanes) else [1]
    axes = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
    ends = pd.Index(windows.end)
    x = _time_axis(axes[-1], ends, windows.index.to_numpy())
    axes[-1].set_xlabel("end of the window" if x is ends else "window")

    # A long recording is drawn by the smallest p-value of each stretch, so no alarm is lost.
    length = -(-len(windows) // MAX_POINTS)
    stretch, x = windows.index // length, x[::length]
    lowest = windows.p_value.groupby(stretch).min().to_numpy()
    alarm = windows.alarm.groupby(stretch).any().to_numpy()
    axes[0].plot(x, lowest, linewidth=0.8)
    axes[0].plot(x[alarm], lowest[alarm], "o", color=plots.COLOURS[1], label="alarm")
    axes[0].axhline(result.pfa, color=plots.GREY, linestyle="--", label=f"P_fa {result.pfa:g}")
    axes[0].set(yscale="log", ylabel="p-value", ylim=(1.3, min(np.nanmin(lowest), result.pfa) / 2))
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    if len(lanes):
        named = windows.suspects[windows.alarm].explode()
        for lane, node in enumerate(lanes.node):
            when = x[np.unique(stretch[named.index[named == node]])]
            axes[1].plot(when, np.full(len(when), lane), "|", color=plots.COLOURS[1], markersize=7)
        axes[1].set_yticks(range(len(lanes)), [plots.short(node, 20) for node in lanes.node])
        axes[1].set_ylim(len(lanes) - 0.4, -0.6)


def _draw_network(result: Detection, figure: matplotlib.figure.Figure) -> None:
    """Draw the graph, with each node coloured by the alarms that name it."""
    position = {name: place for place, name in enumerate(result.graph.labels)}
    alarms = np.full(result.graph.nodes, np.nan)
    alarms[[position[node] for node in result.nodes.node]] = result.nodes.alarms
    marked = [position[node] for nodes in result.strongest_events(1).suspects for node in nodes]
    figure.set_size_inches(7.5, 5)
    limits = 0, max(result.nodes.alarms.max(), 1)
    plots.draw_graph(
        figure.subplots(), result.graph, alarms, "alarms naming it", marked=marked, limits=limits
    )
