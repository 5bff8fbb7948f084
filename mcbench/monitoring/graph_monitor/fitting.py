"""Learn a model from a history: fit it on the early frames, and set the threshold on the rest."""

import logging
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor import cycles
from mcbench.monitoring.graph_monitor.behaviour import CYCLING, Behaviour, Residuals
from mcbench.monitoring.graph_monitor.clock import DAY, epoch_seconds, time_kind
from mcbench.monitoring.graph_monitor.history import learn_habits
from mcbench.monitoring.graph_monitor.model import Layout, Model
from mcbench.monitoring.graph_monitor.network import (
    NEIGHBOURS,
    Network,
    columns_of,
    placed,
    strongest_pairs,
)
from mcbench.monitoring.graph_monitor.normal_scores import NormalScores
from mcbench.monitoring.graph_monitor.notes import note
from mcbench.monitoring.graph_monitor.predictor import Predictor
from mcbench.monitoring.graph_monitor.promises import (
    Stretches,
    held_out_alarms,
    measure_promises,
    stretch_count,
)
from mcbench.monitoring.graph_monitor.recordings import Recording
from mcbench.monitoring.graph_monitor.relations import Relations, related_groups
from mcbench.monitoring.graph_monitor.scoring import smallest_rank
from mcbench.monitoring.graph_monitor.sensors import Sensors
from mcbench.monitoring.graph_monitor.series import block_length, evenly, windows
from mcbench.monitoring.graph_monitor.sets import SuspectSets
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.monitoring.graph_monitor.suspects import outstanding_strength
from mcbench.monitoring.graph_monitor.views import Views

log = logging.getLogger(__name__)

FIT_SHARE = 0.57  # of the history; the rest sets the threshold
FEWEST_FRAMES = 10  # that a sensor needs in each of the two parts
LAGS = 2
_FITTED_NUMBERS = 2**24  # the fit takes at most so many readings, the latest of its part


def from_history(
    settings: Settings, graph: Graph | None, history: Recording, readings: Recording | None = None
) -> Model:
    """Uses up the history. With `readings`, the model watches only the columns that they have."""
    split = round(FIT_SHARE * len(history.values))
    clean_windows = len(history.values) - split - settings.window + 1
    clean_windows = max(clean_windows, 0) if split > FEWEST_FRAMES else 0
    _require_rate(settings, history, smallest_rank(clean_windows))
    fitted = slice(max(split - max(_FITTED_NUMBERS // history.values.shape[1], 2000), 0), split)
    layout, graph, nodes = _choose_sensors(settings, graph, history, readings, fitted)
    names = np.array(layout.names or range(layout.count), object)[layout.watched]
    history.keep(np.array(layout.watched))
    sensors = learn_habits(history, names)
    _blank_unfittable(history, fitted, names)

    seconds, step = np.zeros(len(history.values)), None
    comparable = readings is None or time_kind(readings.times) == layout.time_kind
    if comparable and isinstance(history.times, pd.DatetimeIndex):
        seconds, step = epoch_seconds(history.times), history.clock.step
    early = history.values[fitted]
    level_cycles = cycles.level_cycles(early, seconds[fitted], step) if step else []
    if level_cycles:
        early = early - cycles.level_at(level_cycles, seconds[fitted])

    pairs = strongest_pairs(evenly(early, 20_000))
    if graph is None:
        graph, nodes = Graph.from_pairs(len(names), pairs, list(names)), np.arange(len(names))
        log.warning(
            "No graph is given, so one was learned: each sensor is linked to the %d that it is "
            "most correlated with in the history.",
            NEIGHBOURS,
        )
    network = Network(graph, nodes)
    sets, lags = SuspectSets(network, settings), min(LAGS, settings.window)
    behaviour = _fit_behaviour(history, fitted, early, network, sensors, pairs, lags)
    del early
    behaviour = replace(behaviour, level_cycles=level_cycles)
    behaviour, views = _fit_spread(behaviour, history, seconds, step, fitted, settings.window)
    _note_cycles(behaviour, names)

    clean = _residuals(behaviour, history, seconds, slice(split, len(seconds)))
    stretches = _stretches(history, seconds, split, settings.window)
    history.keep(np.empty(0, int))  # frees its readings
    views, scores = views.calibrated(clean, sets)
    _require_rate(settings, history, views.smallest_p)
    visible = ~(sensors.meter | sensors.drifts) & np.isnan(sensors.constant)
    false_alarms = held_out_alarms(scores, settings.pfa)
    promises = measure_promises(false_alarms, stretches, visible, behaviour, views, sets)
    outstanding = outstanding_strength(clean.z, settings)
    return Model(
        settings.without_inputs(),
        layout,
        history.clock,
        network,
        sensors,
        behaviour,
        views,
        outstanding,
        promises,
    )


def _choose_sensors(
    settings: Settings,
    graph: Graph | None,
    history: Recording,
    readings: Recording | None,
    fitted: slice,
) -> tuple[Layout, Graph | None, np.ndarray]:
    """The history's columns that can be watched, the graph as named by them, and their nodes."""
    count = history.values.shape[1]
    if readings and history.names is None and readings.values.shape[1] == count:
        history.names = readings.names  # a history without a header has the readings' columns
    names, nodes = np.array(history.names or range(count), object), np.arange(count)
    if graph is not None:
        graph, nodes = placed(graph, history, settings)
    wanted = nodes >= 0
    if readings:
        absent = columns_of(readings.names and history.names, count, history.label, readings) < 0
        note("Not watched, as they have no readings", names[wanted & absent])
        wanted &= ~absent
    scarce = _too_scarce(history, fitted)
    note("Not watched, as the history has too few of them", names[wanted & scarce])
    watched = np.flatnonzero(wanted & ~scarce)
    if not len(watched):
        raise InputError(
            f"No node has {FEWEST_FRAMES} or more readings both early and late in {history.label}, "
            "and a column in the readings. Give fuller files."
        )
    layout = Layout(
        history.label,
        history.names,
        count,
        watched.tolist(),
        history.time_columns,
        history.day_first,
        time_kind(history.times),
    )
    return layout, graph, nodes[watched]


def _too_scarce(history: Recording, fitted: slice, fewest: int = FEWEST_FRAMES) -> np.ndarray:
    present = ~np.isnan(history.values)
    pairs = present[1:] & present[:-1] & ~history.breaks[1:, None]
    early, late = pairs[fitted.start : fitted.stop - 1], pairs[fitted.stop :]
    return np.minimum(early.sum(axis=0), late.sum(axis=0)) < fewest


def _blank_unfittable(history: Recording, fitted: slice, names: np.ndarray) -> None:
    """A sensor that is stuck or wild for one whole part of the history cannot be fitted."""
    lost = _too_scarce(history, fitted, fewest=2)
    note("Watched only for being stuck or dead, as the history has too few of them", names[lost])
    history.values[:, lost] = 0


def _fit_behaviour(
    history: Recording,
    fitted: slice,
    early: np.ndarray,
    network: Network,
    sensors: Sensors,
    pairs: np.ndarray,
    lags: int,
) -> Behaviour:
    breaks = history.breaks[fitted]
    predictor = Predictor.fit(early, breaks, network.among_sensors)
    deviation, spread = predictor.deviation.copy(), predictor.spread.copy()
    still = np.flatnonzero(deviation <= 1e-9 * spread)  # some move only later in the history
    deviation[still] = spread[still] = np.nanstd(history.values[:, still], axis=0)
    constant = ~np.isnan(sensors.constant) | (spread <= 1e-12 * np.abs(predictor.centre))
    if constant.all():
        raise InputError(
            f"No sensor ever moves in {history.label}. Give a history of real readings."
        )
    deviation[constant] = spread[constant] = np.nan
    levels = early - predictor.centre
    levels /= spread
    groups = related_groups(pairs, np.flatnonzero(~constant), len(early))
    relations = Relations.fit(levels, breaks, groups, lags)
    return Behaviour(replace(predictor, deviation=deviation), relations, spread)


def _fit_spread(
    behaviour: Behaviour,
    history: Recording,
    seconds: np.ndarray,
    step: float | None,
    frames: slice,
    window: int,
) -> tuple[Behaviour, Views]:
    """The cycles and the tails of the fitted frames' residuals."""
    fitted, spread_cycles = _residuals(behaviour, history, seconds, frames), {}
    for name in CYCLING if step else ():
        part = getattr(fitted, name)
        if found := cycles.spread_cycles(part, seconds[frames], step or 0):
            spread_cycles[name] = found
            part /= cycles.spread_at(found, seconds[frames])
    views = Views.fit(fitted, window, min(LAGS, window))
    normal_scores = NormalScores.fit(fitted.z)
    return replace(behaviour, spread_cycles=spread_cycles, normal_scores=normal_scores), views


def _residuals(
    behaviour: Behaviour, history: Recording, seconds: np.ndarray, frames: slice
) -> Residuals:
    """Widened for gaps as for one frame only: more would shrink the scores and the threshold."""
    first, memory = max(frames.start - LAGS, 0), behaviour.start()
    block, found = block_length(history.values.shape[1]), None
    for start in range(first, frames.stop, block):
        rows = slice(start, min(start + block, frames.stop))
        part = behaviour.residuals(
            history.values[rows], seconds[rows], history.breaks[rows], 1, memory
        )
        part = replace(part, error=part.error[:, :0])  # only naming needs it
        found = found or part.blank(frames.stop - first)
        found[start - first : rows.stop - first] = part
    assert found is not None
    return found[frames.start - first :]


def _stretches(history: Recording, seconds: np.ndarray, split: int, window: int) -> Stretches:
    unbroken = ~windows(history.breaks[split:], window).any(axis=1)
    count = stretch_count(window, history.values.shape[1])
    starts = split - 1 + evenly(np.flatnonzero(unbroken), count)
    frames = starts[:, None] + np.arange(window + 1)
    return Stretches(history.values[frames], seconds[frames])


def _note_cycles(behaviour: Behaviour, names: np.ndarray) -> None:
    for cycle in behaviour.level_cycles:
        what = "daily" if cycle.period == DAY else "weekly"
        note(f"Judged against their {what} cycle", names[cycle.profile.any(axis=0)])


def _require_rate(settings: Settings, history: Recording, smallest: float) -> None:
    if smallest <= settings.pfa * (1 + 1e-9):
        return
    needed = math.ceil((math.ceil(2 / settings.pfa) + settings.window - 1) / (1 - FIT_SHARE))
    digits = 1 - math.floor(math.log10(smallest))
    supported = math.ceil(smallest * 10**digits) / 10**digits
    offer = f"the smallest P_fa that it supports is {supported:g}. Raise pfa, or give"
    raise InputError(
        f"The history is too short for P_fa {settings.pfa:g}: with {len(history.values):,} frames "
        f"in {history.label}, {offer if supported < 1 else 'it supports no P_fa at all. Give'} "
        f"at least {max(needed, 3 * FEWEST_FRAMES):,} frames without gaps."
    )
