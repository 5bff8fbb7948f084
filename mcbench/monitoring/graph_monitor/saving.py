"""Define a monitor's file, and read those of earlier releases."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mcbench.files.archives import ArchiveFormat, Entries, read_contents
from mcbench.files.notes import warn
from mcbench.files.tables.order import as_seconds
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.baseline import BLOCK, Baseline, BaselineMemory, BlockMeans
from mcbench.monitoring.graph_monitor.behaviour import Behaviour, BehaviourMemory, FrameResiduals
from mcbench.monitoring.graph_monitor.cycles import Cycle
from mcbench.monitoring.graph_monitor.feed import Feed
from mcbench.monitoring.graph_monitor.grid import Rows, TimeGrid, in_seconds, time_kind
from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.model import FittedTable, MonitorModel
from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.predictor import LastFrame, Predictor
from mcbench.monitoring.graph_monitor.promises import Promises
from mcbench.monitoring.graph_monitor.relations import Group, Relations
from mcbench.monitoring.graph_monitor.rounding import Rounding
from mcbench.monitoring.graph_monitor.sensors import SensorHabits, SensorMemory
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.monitoring.graph_monitor.simulated_null import SimulatedNull
from mcbench.monitoring.graph_monitor.stream import Checkpoint
from mcbench.monitoring.graph_monitor.tracking import Event
from mcbench.monitoring.graph_monitor.views import Views


class _MonitorFormat(ArchiveFormat):
    """A monitor's file holds its `model`, the `notes` of its fit, and its `feed`."""

    kind = "monitor"
    version = 2
    remedy = "Write one with `mcbench detect --save`."
    classes: ClassVar = {
        stored.__name__: stored
        for stored in (
            *(
                MonitorModel,
                DetectSettings,
                FittedTable,
                TimeGrid,
                Network,
                Graph,
                SensorHabits,
                Promises,
            ),
            *(Behaviour, Predictor, Relations, Group, Cycle, Baseline, NormalScores),
            *(Views, SimulatedNull, Feed, Rows, Event, Checkpoint, SensorMemory, Rounding),
            *(BehaviourMemory, BaselineMemory, BlockMeans, LastFrame, FrameResiduals),
        )
    }

    def migrate(self, version: int, entries: Entries) -> dict[str, Any]:
        changed = dict.fromkeys(("Clock", "Progress", "SensorMemory", "BehaviourMemory"), dict)
        builders: dict[str, Any] = {
            "Settings": DetectSettings,
            "Layout": FittedTable,
            "Model": _model_of_1,
        }
        builders |= {"Sensors": _sensors_of_1, "Views": _views_of_1, "Residuals": _residuals_of_1}
        contents = read_contents(entries, {**self.classes, **changed, **builders})
        model, notes = contents["model"], [*contents["notes"]]
        # That version spoiled the history of a single sensor as it fitted the thresholds.
        if len(model.network.positions) == 1 and isinstance(model.scorer, Views):
            notes.append("This monitor's thresholds are wrong, so it misses faults. Fit it again.")
            warn("%s", notes[-1])
        return {"model": model, "notes": notes, "feed": _feed_of_1(model, contents["progress"])}


MONITOR_FILE = _MonitorFormat()


def _sensors_of_1(**habits: Any) -> SensorHabits:
    """Build today's `SensorHabits` from the fields that a file of version 1 holds.

    That version never held a reading over a gap, and had no limits on a drift.
    """
    no_limits = np.full(habits["drifts"].sum(), np.nan)
    hold_for = np.zeros(len(habits["drifts"]))
    return SensorHabits(hold_for=hold_for, change_block=BLOCK, change_limit=no_limits, **habits)


def _views_of_1(centre: np.ndarray, width: np.ndarray, **others: Any) -> Views:
    """Rebuild the scorer `Views` from a file of version 1, without the fifth view that it had.

    The loss of that view can only raise a p-value.
    """
    handicaps = np.array([0, 0.125, 0.75, 2, 0.625, 0.375, 0.375])
    return Views(
        handicaps=handicaps, centre=np.delete(centre, 4), width=np.delete(width, 4), **others
    )


def _residuals_of_1(error: np.ndarray, **parts: np.ndarray) -> FrameResiduals:
    """Build today's `FrameResiduals` from a file of version 1, without its field `error`."""
    return FrameResiduals(**parts)


def _model_of_1(clock: dict[str, Any], behaviour: Behaviour, **parts: Any) -> MonitorModel:
    """Build today's `MonitorModel` from the fields that a monitor's file of version 1 holds.

    The time step in its `clock` becomes a `TimeGrid`. It had no running baseline, so it gets one
    that has not yet shifted.
    """
    if behaviour.spread is not None:
        at_rest = np.zeros(len(behaviour.spread))
        behaviour = replace(
            behaviour,
            baseline=Baseline(behaviour.predictor.centre, np.nan_to_num(behaviour.spread)),
            first_baseline=BaselineMemory(BlockMeans.start(BLOCK, at_rest), at_rest, at_rest),
        )
    if clock["repeats"] and not behaviour.needs_dates:  # each row was a frame, whatever its time
        parts["settings"] = replace(parts["settings"], time=["none"])
    grid = TimeGrid(clock["step"], in_seconds=True) if clock["step"] else None
    return MonitorModel(grid=grid, behaviour=behaviour, **parts)


def _feed_of_1(model: MonitorModel, progress: dict[str, Any]) -> Feed:
    """Turn the `progress` in a file of version 1 into a feed with one checkpoint, at its end."""
    start, frames, times = Checkpoint.start(model), progress["frames"], progress["times"]
    if not frames:
        return Feed([start])
    if model.settings.time == ["none"]:
        times = None
    kind, grid = time_kind(times), model.grid
    places = np.arange(max(frames - model.settings.window, 0), frames)
    if times is None:
        times, grid = pd.Index(places), TimeGrid()
    elif grid is None or not in_seconds(times):
        grid = TimeGrid.learn(np.zeros((len(times), 1)), times)
    grid = grid.in_phase_with(times)
    stamp = float(as_seconds(times)[-1])
    moment = float(grid.snapped(np.array(stamp)))
    beyond = start.beyond.copy()
    beyond[:, ~np.isnan(model.sensors.constant)] = progress["changes"] != 0
    checkpoint = Checkpoint(
        moment,
        frames,
        times,
        places,
        replace(start.sensors, **progress["sensors"]),
        replace(start.behaviour, **progress["behaviour"]),
        progress["residuals"],
        beyond,
        start.levels,
    )
    events, sensors = [], len(model.network.positions)
    rules = Kind.NONE, Kind.STUCK, Kind.DEAD, Kind.FROZEN
    for rule, number, frame in zip(
        rules, progress["last_event"], progress["last_alarm"], strict=True
    ):
        last = moment - float(frames - 1 - frame) * grid.step
        seen, level = np.full(sensors, last), start.levels[0]
        events.append(Event(int(number), int(rule), last, last, last, seen, level))
    last_row = Rows(np.full((1, sensors), np.nan), times[-1:], np.array([moment]))
    return Feed(
        [checkpoint],
        grid if len(times) > 1 else None,
        kind,
        frames,
        last_row,
        waiting=np.zeros(1, bool),
        digests=progress["digests"],
        stamps=np.full(len(progress["digests"]), stamp),
        forgotten=stamp,
        events=[event for event in events if event.number],
    )
