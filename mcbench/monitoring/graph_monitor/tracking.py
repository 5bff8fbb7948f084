"""Follow events from window to window, so that a new fault on other sensors is a new event."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcbench.monitoring.graph_monitor.kinds import Kind
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.series import Flags, Frames, PerSensor, column_quantiles
from mcbench.monitoring.graph_monitor.stream import LOOKBACK, Judged
from mcbench.monitoring.graph_monitor.suspects import strength

GROWING = 2  # windows after its latest newcomer, in which an event takes in further ones
MEMBERSHIP = 4  # windows after its last sign of a fault, for which a sensor stays in its event
MOVED = 3  # times a sensor's usual change over two windows, beyond which it has left a level
FADED = 1 / 3  # of its peak departure, below which a sensor is back at its level
CLEARLY = 1.2  # times the outstanding strength, which a sensor needs to start an event of its own
FAR_OUT = 8  # deviations from its normal level, at which a first suspect needs no jump
REMEMBERED = 64  # events, which late windows may still join


@dataclass(frozen=True)
class Event:
    """An event is a run of alarms that touch each other and concern the same sensors."""

    number: int
    rule: int  # the `Kind` of the rule that found it, or 0 for an event of the score
    first: float  # this and the next two are moments
    last: float
    grown: float  # when a sensor last joined it
    seen: PerSensor  # when each sensor last showed its fault; −inf for never
    before: PerSensor  # the levels before it
    peak: PerSensor | float = 0.0  # the largest departure from those so far


class Blame(NamedTuple):
    """This says that a window names a sensor as part of an event."""

    window: int
    event: int
    rule: int
    sensor: int
    kind: int
    strength: float = 1.0
    offset: float = np.nan  # from the level before the event
    peak: float = np.nan
    level: float = np.nan  # that level


class Tracker:
    """A tracker gives each alarm to its events. `events` holds the latest, for the next call."""

    def __init__(self, model: MonitorModel, events: list[Event], step: float) -> None:
        """Take over the latest events, and work out how far each sensor must move to count."""
        self.model, self.events = model, {event.number: event for event in events}
        self.reach = (model.settings.window + 0.5) * step  # windows so far apart still touch
        predictor = model.behaviour.predictor
        usual_change = predictor.deviation * np.sqrt(2 * model.settings.window)
        spread = np.where(model.sensors.drifts, np.inf, predictor.spread)
        self.moved_by = MOVED * np.nan_to_num(np.minimum(usual_change, np.sqrt(2) * spread))
        self.unusual_level = MOVED * spread

    def blame(self, judged: Judged, frame: int, window: int) -> list[Blame]:
        """Assign the alarm of the window that ends at `frame` to events, and name its sensors.

        Return a `Blame` for each sensor, those of the main event first. `window` is the number by
        which the result refers to the window.
        """
        blames = self._blame_readings(judged, frame, window) if judged.kind[frame] else []
        moment, failures = judged.moment[frame], judged.failures[frame]
        for rule in np.unique(failures[failures > 0]).tolist():
            failed, current = failures == rule, self._current(rule, moment)
            newcomers = failed & ~self._members(current, moment)
            if newcomers.any():
                self._admit(newcomers, current, rule, moment, np.empty(0))
            for event in self._current(rule, moment):
                sensors = np.flatnonzero(failed & self._members([event], moment))
                self._renew(event, sensors, moment)
                blames += [
                    Blame(window, event.number, rule, sensor, rule) for sensor in sensors.tolist()
                ]
        return blames

    def _blame_readings(self, judged: Judged, frame: int, window: int) -> list[Blame]:
        """Assign an alarm that the score raised to events, and measure its suspects' offsets."""
        moment, start = judged.moment[frame], judged.places[frame]
        frames = slice(start, start + self.model.settings.window)
        levels = judged.levels[LOOKBACK:][frames]
        named, strengths, outstanding = self._suspects(judged, frame, frames)
        far_out = judged.beyond[frame]
        if judged.residuals.level.size:
            level = np.abs(judged.residuals.level[frames].mean(axis=0))
            # Twice the limit, as the neighbours that a fault drags along may pass it once.
            far_out = far_out | (level > 2 * self.model.level_limits)
            far_out[named[:1]] |= level[named[:1]] > FAR_OUT
        newcomers = self._admit_newcomers(judged, frame, named[:1], outstanding, far_out)
        current = self._current(Kind.NONE, moment)
        signs = {}  # for each event, the sensors that show its fault in this window
        for event in current:
            departure = _departure(levels, event.before)
            self.events[event.number] = replace(event, peak=np.fmax(event.peak, departure))
            moved = departure > np.maximum(self.moved_by, FADED * event.peak)
            showing = moved | newcomers | far_out
            showing[named[:1]] = True
            showing &= self._members([event], moment)
            if len(current) == 1 and self._is_growing(event, moment):
                showing[named], showing[moved] = True, True
            if showing.any():
                signs[event.number] = np.flatnonzero(showing)
        if not signs:
            signs[max(current, key=lambda event: event.last).number] = named[:1]

        blames = []
        for number, sensors in signs.items():
            event = self.events[number]
            self._renew(event, sensors, moment)
            if len(signs) == 1 and (len(current) == 1 or np.isin(named[:1], sensors).all()):
                sensors = named if len(named) else sensors
            else:
                sensors = self._feasible(sensors, strengths)
            measures = _offsets(levels[:, sensors] - event.before[sensors])
            columns = sensors, strengths[sensors], *measures, event.before[sensors]
            for sensor, *measured in zip(*(column.tolist() for column in columns), strict=True):
                blames.append(Blame(window, number, 0, sensor, int(judged.kind[frame]), *measured))
        return blames

    def _feasible(self, sensors: np.ndarray, strengths: PerSensor) -> np.ndarray:
        """Return a feasible set of the strongest among these sensors."""
        sets = self.model.sets
        sensors = sensors[np.argsort(-strengths[sensors])[: sets.width]]
        if sets.allowed(sensors[None]).item():
            return sensors
        weights = np.zeros((1, len(strengths)), np.float32)
        weights[0, sensors] = 1 + strengths[sensors]
        (best,) = sets.best(weights)[1]
        return best[best >= 0]

    def _admit_newcomers(
        self, judged: Judged, frame: int, first: np.ndarray, outstanding: Flags, far_out: Flags
    ) -> Flags:
        """Put the faulty sensors that are in no event yet into one, and return their mask.

        `outstanding` flags the sensors with very large residuals, and `far_out` those far from
        their normal level. Where there is no current event, the `first` suspect starts one in any
        case.
        """
        moment, start = judged.moment[frame], judged.places[frame]
        current = self._current(Kind.NONE, moment)
        members = self._members(current, moment)
        if current and not ((outstanding | far_out) & ~members).any():
            return np.zeros(len(members), bool)
        levels = judged.levels[start + LOOKBACK :][: self.model.settings.window]
        (before,) = column_quantiles(judged.levels[start : start + LOOKBACK], 0.5)
        before, normal = np.where(np.isnan(before), levels[0], before), judged.normal[frame]
        departure = _departure(levels, before)
        jumped = departure > 2 * self.moved_by
        # A faulty sensor spoils the predictions of its neighbours, whose readings do not move.
        faulty = outstanding & (jumped | (self.model.neighbours @ members == 0)) | far_out
        # A sensor that was off already shares no cause with one that has only now gone wrong.
        was_off = np.abs(before - normal) > self.unusual_level
        was_off = (was_off | judged.beyond[frame]) & ~(departure > self.moved_by)
        newcomers = faulty & ~members & ~was_off
        if not current:
            newcomers[first] = True
        elif not newcomers.any() and not self._is_growing(current[0], moment):
            newcomers = faulty & ~members
        if newcomers.any():
            before = np.where(newcomers & was_off, normal, before)
            self._admit(newcomers, current, Kind.NONE, moment, before)
        return newcomers

    def _suspects(
        self, judged: Judged, frame: int, frames: slice
    ) -> tuple[np.ndarray, PerSensor, Flags]:
        """Return one window's suspects, every sensor's strength, and flags for outstanding ones.

        The window ends at `frame`, and `frames` is its slice of the residuals. A strength is the
        size of a sensor's residuals over it, in standard deviations.
        """
        model, z = self.model, np.nan_to_num(judged.residuals.z[None, frames])
        (strengths,) = strength(z, model.settings.sums_windows)
        swings = strength(z, False)[0] / 2  # which leave a window's sum as it is
        outstanding = np.maximum(strengths / CLEARLY, swings) > model.outstanding
        named = judged.members[frame][judged.members[frame] >= 0]
        strengths[named] = judged.strengths[frame, : len(named)]
        if len(beyond := np.flatnonzero(judged.beyond[frame])):
            strengths[beyond] = np.maximum(strengths[beyond], model.outstanding)
            by_score = judged.score[frame] > model.alarm_score
            named = np.append(named[~np.isin(named, beyond) & by_score], beyond)
        return named, strengths, outstanding

    def _current(self, rule: int, moment: float) -> list[Event]:
        """Return the events that a window at this time overlaps or adjoins, the newest first.

        Only those count that `rule` found: a kind of failure such as a stuck sensor, or 0 for the
        score.
        """
        return [
            event
            for event in reversed(self.events.values())
            if event.first - self.reach <= moment <= event.last + self.reach and event.rule == rule
        ]

    def _members(self, events: list[Event], moment: float) -> Flags:
        """Flag the sensors that belong to any of these events at this moment."""
        members = np.zeros(len(self.moved_by), bool)
        for event in events:
            members |= event.seen >= moment - MEMBERSHIP * self.reach
        return members

    def _is_growing(self, event: Event, moment: float) -> bool:
        """Return whether a sensor joined the event so lately that the fault may still spread."""
        return moment - event.grown <= GROWING * self.reach

    def _admit(
        self, newcomers: Flags, current: list[Event], rule: int, moment: float, before: PerSensor
    ) -> None:
        """Add sensors to the newest `current` event if it still spreads, or else start an event.

        A new event keeps `before`, the sensors' levels before it, and the `rule` that found it.
        """
        if current and self._is_growing(current[0], moment):
            event = replace(current[0], grown=moment)
        else:
            number, never = max(self.events, default=0) + 1, np.full(len(newcomers), -np.inf)
            event = Event(number, rule, moment, moment, moment, never, before)
            if len(self.events) >= REMEMBERED:
                del self.events[min(self.events.values(), key=lambda old: old.last).number]
        self.events[event.number] = replace(event, seen=np.where(newcomers, moment, event.seen))

    def _renew(self, event: Event, sensors: np.ndarray, moment: float) -> None:
        """Record that these sensors, if there are any, show the event's fault at this moment."""
        if len(sensors):
            seen = event.seen.copy()
            seen[sensors] = np.maximum(seen[sensors], moment)
            first, last = min(event.first, moment), max(event.last, moment)
            self.events[event.number] = replace(event, first=first, last=last, seen=seen)


def _departure(levels: Frames, before: PerSensor) -> PerSensor:
    """Return how far each sensor gets from its level before, beyond what rounding explains."""
    return np.fmax.reduce(np.abs(levels - before)) - 1e-6 * np.abs(before)


def _offsets(departures: Frames) -> tuple[PerSensor, PerSensor]:
    """Return each sensor's typical and largest departure from its level, within a window.

    Frames with under half of the largest do not count, as the fault may start within the window.
    """
    sizes = np.nan_to_num(np.abs(departures))
    peak = departures[sizes.argmax(axis=0), np.arange(sizes.shape[1])]
    faulty = sizes >= sizes.max(axis=0) / 2
    return departures.sum(axis=0, where=faulty) / faulty.sum(axis=0), peak
