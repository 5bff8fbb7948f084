"""Learn a model from a history: fit it on the early frames, and set the threshold on the rest."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.files.notes import note, warn
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor import cycles
from mcbench.monitoring.graph_monitor.baseline import Baseline
from mcbench.monitoring.graph_monitor.behaviour import CYCLING, Behaviour, FrameResiduals
from mcbench.monitoring.graph_monitor.grid import DAY, Timeline, time_kind
from mcbench.monitoring.graph_monitor.history import hold_slow_sensors, learn_habits
from mcbench.monitoring.graph_monitor.model import FittedTable, MonitorModel
from mcbench.monitoring.graph_monitor.network import (
    NEIGHBOURS,
    Network,
    columns_of,
    place_on_graph,
    strongest_pairs,
)
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.predictor import Predictor
from mcbench.monitoring.graph_monitor.promises import (
    Stretches,
    held_out_alarms,
    measure_promises,
    stretch_count,
)
from mcbench.monitoring.graph_monitor.recordings import Recording, history_on_grid
from mcbench.monitoring.graph_monitor.relations import Relations, related_groups
from mcbench.monitoring.graph_monitor.scoring import smallest_rank
from mcbench.monitoring.graph_monitor.sensors import SensorHabits
from mcbench.monitoring.graph_monitor.series import Frames, block_length, blocks, evenly, windows
from mcbench.monitoring.graph_monitor.sets import SuspectSets
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.monitoring.graph_monitor.suspects import outstanding_strength
from mcbench.monitoring.graph_monitor.views import Views

FIT_SHARE = 0.57  # of the history; the rest sets the threshold
FEWEST_FRAMES = 10  # that a sensor needs in each of the two parts
LAGS = 2
_FITTED_NUMBERS = 2**24  # the fit takes at most so many readings, the latest of its part


@dataclass
class _CleanSignals:
    """These are the history's signals on an even grid, with a blank for each lost frame."""

    values: Frames
    seconds: np.ndarray
    breaks: np.ndarray
    step: float | None  # in seconds; None where there are no dates to find cycles by
    fitted: slice
    held_out: slice

    def residuals(self, behaviour: Behaviour, frames: slice) -> FrameResiduals:
        """Return the residuals of these frames.

        A gap widens them as for one frame only, as more would lower the scores and the threshold.
        """
        first, memory = max(frames.start - LAGS, 0), behaviour.start()
        block, whole = block_length(self.values.shape[1]), None
        for start in range(first, frames.stop, block):
            rows = slice(start, min(start + block, frames.stop))
            # The cycles were taken off as the clock has them, but may be moved by an hour.
            signals = self.values[rows] + cycles.level_at(
                behaviour.level_cycles, self.seconds[rows]
            )
            slow = behaviour.slow_parts(signals, self.seconds[rows], memory)
            part = behaviour.residuals(
                signals - slow.cycle, slow.seconds, self.breaks[rows], 1, memory
            )
            whole = whole or part.blank(frames.stop - first)
            whole[start - first : rows.stop - first] = part
        assert whole is not None
        return whole[frames.start - first :]

    def stretches(self, window: int) -> Stretches:
        """Return short unbroken runs of the held-out frames, on which to try made-up errors."""
        unbroken = ~windows(self.breaks[self.held_out], window).any(axis=1)
        count = stretch_count(window, self.values.shape[1])
        starts = self.held_out.start - 1 + evenly(np.flatnonzero(unbroken), count)
        frames = starts[:, None] + np.arange(window + 1)
        return Stretches(self.values[frames], self.seconds[frames])


def from_history(
    settings: DetectSettings,
    graph: Graph | None,
    history: Recording,
    readings: Recording | None = None,
) -> MonitorModel:
    """Fit a model on a history, whose values it uses up.

    With `readings`, the model watches only the columns that they have.
    """
    grid, frames = history_on_grid(history, settings)
    count, window = len(frames.values), settings.window
    split = round(FIT_SHARE * count)
    clean_windows = max(count - split - window + 1, 0) if split > FEWEST_FRAMES else 0
    _require_rate(settings, history.label, count, smallest_rank(clean_windows))
    first = max(split - max(_FITTED_NUMBERS // frames.values.shape[1], 2000), 0)

    wanted, graph, nodes = _wanted_columns(settings, graph, history, readings)
    names = np.array(history.names or range(len(wanted)), object)
    hold_for = hold_slow_sensors(frames, names, settings.hold)
    layout = _watched_table(history, wanted, _too_scarce(frames, first, split), names)
    history.values = np.empty((0, 0))
    if len(layout.watched) < layout.count:
        frames.values = frames.values.take(layout.watched, axis=1)
    names, nodes = names[layout.watched], nodes[layout.watched]
    sensors = learn_habits(frames, names, hold_for[layout.watched])
    lost = _too_scarce(frames, first, split, fewest=2)
    note("Watched only for being stuck or dead, as the history has too few of them", names[lost])
    frames.values[:, lost] = 0

    comparable = readings is None or time_kind(readings.times) == layout.time_kind
    dated = comparable and isinstance(frames.times, pd.DatetimeIndex)
    clean = _CleanSignals(
        frames.with_lost(frames.values),
        frames.seconds(),
        frames.with_lost(frames.breaks, False),
        grid.step if dated else None,
        slice(frames.places[first], frames.places[split]),
        slice(frames.places[split], frames.places[-1] + 1),
    )
    del frames
    level_cycles = _take_off_cycles(clean, names)
    baseline, first_baseline = Baseline.take_off(clean.values)
    pairs = strongest_pairs(evenly(clean.values[clean.fitted], 20_000))
    network = Network(graph, nodes) if graph else _learned_network(pairs, names)
    sets = SuspectSets(network, settings)
    behaviour = _fit_behaviour(clean, network, sensors, pairs, min(LAGS, window), history.label)
    behaviour, views = _fit_spread(replace(behaviour, level_cycles=level_cycles), clean, window)

    residuals, stretches = clean.residuals(behaviour, clean.held_out), clean.stretches(window)
    del clean
    views, scores = views.calibrated(residuals, sets)
    _require_rate(settings, history.label, count, smallest_rank(len(views.clean)))
    visible = ~(sensors.meter | sensors.drifts) & np.isnan(sensors.constant)
    false_alarms = held_out_alarms(scores, settings.pfa)
    return MonitorModel(
        settings.without_inputs(),
        layout,
        None if history.times is None else grid,
        network,
        sensors,
        replace(behaviour, baseline=baseline, first_baseline=first_baseline),
        views,
        outstanding_strength(residuals.z, settings),
        measure_promises(false_alarms, stretches, visible, behaviour, views, sets),
    )


def _wanted_columns(
    settings: DetectSettings, graph: Graph | None, history: Recording, readings: Recording | None
) -> tuple[np.ndarray, Graph | None, np.ndarray]:
    """Flag the history's columns that are nodes and have readings.

    Also return the graph as the columns name it, and the node of each column.
    """
    count = history.values.shape[1]
    if readings and history.names is None and readings.values.shape[1] == count:
        history.names = readings.names  # a history without a header has the readings' columns
    nodes = np.arange(count)
    if graph is not None:
        graph, nodes = place_on_graph(graph, history, settings)
    wanted = nodes >= 0
    if readings:
        absent = columns_of(readings.names and history.names, count, history.label, readings) < 0
        names = np.array(history.names or range(count), object)
        note("Not watched, as they have no readings", names[wanted & absent])
        wanted &= ~absent
    return wanted, graph, nodes


def _watched_table(
    history: Recording, wanted: np.ndarray, scarce: np.ndarray, names: np.ndarray
) -> FittedTable:
    """Return the layout of the history's table, with the columns that the monitor is to judge.

    Those are the `wanted` ones, but for any flagged as `scarce` in readings, of which the user is
    told. Refuse a history that leaves none.
    """
    note("Not watched, as the history has too few of them", names[wanted & scarce])
    if not (watched := np.flatnonzero(wanted & ~scarce).tolist()):
        raise InputError(
            f"No node has {FEWEST_FRAMES} or more readings in a row both early and late in "
            f"{history.label}, and a column in the readings. Give fuller files, or a longer --step."
        )
    return FittedTable(
        history.label,
        history.names,
        len(names),
        watched,
        history.time_columns,
        history.day_first,
        time_kind(history.times),
    )


def _too_scarce(
    frames: Timeline, first: int, split: int, fewest: int = FEWEST_FRAMES
) -> np.ndarray:
    """Flag the sensors with too few pairs of successive readings in either part of the history."""
    present = ~np.isnan(frames.values)
    pairs = present[1:] & present[:-1] & (frames.elapsed[1:, None] == 1)
    return np.minimum(pairs[first : split - 1].sum(axis=0), pairs[split:].sum(axis=0)) < fewest


def _take_off_cycles(clean: _CleanSignals, names: np.ndarray) -> list[cycles.Cycle]:
    """Find the cycles in the levels of the fitted frames, and subtract them from all frames."""
    if clean.step is None:
        return []
    fitted = clean.fitted
    level_cycles = cycles.level_cycles(clean.values[fitted], clean.seconds[fitted], clean.step)
    for cycle in level_cycles:
        period = "daily" if cycle.period == DAY else "weekly"
        note(f"Judged against their {period} cycle", names[cycle.profile.any(axis=0)])
        for rows in blocks(clean.values):
            clean.values[rows] -= cycle.at(clean.seconds[rows])
    return level_cycles


def _learned_network(pairs: np.ndarray, names: np.ndarray) -> Network:
    """Return a network that links these pairs of most correlated sensors, and warn of it."""
    warn(
        "No graph is given, so one was learned: each sensor is linked to the %d that it is "
        "most correlated with in the history.",
        NEIGHBOURS,
    )
    return Network(Graph.from_pairs(len(names), pairs, list(names)), np.arange(len(names)))


def _fit_behaviour(
    clean: _CleanSignals,
    network: Network,
    sensors: SensorHabits,
    pairs: np.ndarray,
    lags: int,
    label: str,
) -> Behaviour:
    """Fit the prediction of each sensor, and the relations between the sensors."""
    early, breaks = clean.values[clean.fitted], clean.breaks[clean.fitted]
    predictor = Predictor.fit(early, breaks, network.among_sensors)
    deviation, spread = predictor.deviation.copy(), predictor.spread.copy()
    still = np.flatnonzero(deviation <= 1e-9 * spread)  # some move only later in the history
    deviation[still] = spread[still] = np.nanstd(clean.values[:, still], axis=0)
    constant = ~np.isnan(sensors.constant) | (spread <= 1e-12 * np.abs(predictor.centre))
    if constant.all():
        raise InputError(f"No sensor ever moves in {label}. Give a history of real readings.")
    deviation[constant] = spread[constant] = np.nan
    levels = early - predictor.centre
    levels /= spread
    groups = related_groups(pairs, np.flatnonzero(~constant), len(early))
    relations = Relations.fit(levels, breaks, groups, lags)
    return Behaviour(replace(predictor, deviation=deviation), relations, spread)


def _fit_spread(behaviour: Behaviour, clean: _CleanSignals, window: int) -> tuple[Behaviour, Views]:
    """Fit the daily or weekly cycles in the residuals' spread, and then the residuals' tails.

    Return the behaviour with both, and the views fitted to the same residuals.
    """
    residuals, seconds = clean.residuals(behaviour, clean.fitted), clean.seconds[clean.fitted]
    spread_cycles = {}
    for name in CYCLING:
        part = getattr(residuals, name)
        if clean.step and (part_cycles := cycles.spread_cycles(part, seconds, clean.step)):
            spread_cycles[name] = part_cycles
            part /= cycles.spread_at(part_cycles, seconds)
    views = Views.fit(residuals, window, min(LAGS, window))
    normal_scores = NormalScores.fit(residuals.z)
    return replace(behaviour, spread_cycles=spread_cycles, normal_scores=normal_scores), views


def _require_rate(settings: DetectSettings, label: str, frames: int, smallest: float) -> None:
    """Refuse a history whose smallest possible p-value is above the false-alarm rate."""
    if smallest <= settings.pfa * (1 + 1e-9):
        return
    needed = math.ceil((math.ceil(2 / settings.pfa) + settings.window - 1) / (1 - FIT_SHARE))
    digits = 1 - math.floor(math.log10(smallest))
    supported = math.ceil(smallest * 10**digits) / 10**digits
    offer = f"the smallest P_fa that it supports is {supported:g}. Raise pfa, or give"
    if supported >= 1:
        offer = "it supports no P_fa at all. Give"
    raise InputError(
        f"The history is too short for P_fa {settings.pfa:g}: with {frames:,} frames in {label}, "
        f"{offer} at least {max(needed, 3 * FEWEST_FRAMES):,} frames without gaps."
    )
