"""Collect what one call finds, and make its tables of windows, events and suspects."""

from functools import cached_property

import numpy as np
import pandas as pd

from mcbench.monitoring.graph_monitor.grid import Timeline
from mcbench.monitoring.graph_monitor.kinds import KIND_NAMES, Kind
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.stream import Judged
from mcbench.monitoring.graph_monitor.tracking import Blame, Tracker

MINOR = 0.25  # of the windows, or of the evidence, against an event's first suspect
WINDOW_COLUMNS = {"p_value": float, "alarm": bool, "suspects": object, "event": int, "score": float}
EVENT_COLUMNS = [
    "event",
    "start",
    "end",
    "p_value",
    "windows",
    "suspects",
    "offsets",
    "score",
    "kind",
]
SUSPECT_COLUMNS = ["event", "rank", "node", "offset", "offset_sigma", "peak", "windows", "level"]


class Findings:
    """Findings gather the windows that one call reports, and what became of its rows."""

    def __init__(self, model: MonitorModel) -> None:
        """Start with no rows, no windows and no alarms."""
        self.model = model
        self.rows = 0  # that were new
        self.unjudged: dict[str, int] = {}  # of those, by reason
        self.waiting = 0  # rows of this call or earlier ones, which later rows may get judged
        self.jumps = 0
        self.step: float | None = None  # in seconds
        self.frames: Timeline | None = None
        self.times: pd.Index = pd.RangeIndex(0)  # empty, but of the rows' type
        self.missing, self.stuck = np.zeros((2, len(model.network.positions)), int)
        self.shifts = np.zeros(len(self.missing))  # of the baselines, after the last frame
        self.sizes = np.empty(0)  # of a sample of the residuals
        self._tables: list[pd.DataFrame] = []
        self._blames: list[Blame] = []

    def add(self, judged: Judged, reported: np.ndarray, tracker: Tracker) -> None:
        """Add the `reported` windows to the findings, and assign their alarms to events."""
        if not len(frames := np.flatnonzero(reported)):
            return
        names, earlier = self.model.network.names, sum(map(len, self._tables))
        members, alarm = judged.members[frames], judged.alarm[frames]
        named = zip(names[members].tolist(), (members >= 0).sum(axis=1).tolist(), strict=True)
        suspects = np.fromiter((sensors[:count] for sensors, count in named), object, len(frames))
        event, kind = np.zeros((2, len(frames)), int)
        for window in np.flatnonzero(alarm).tolist():
            blames = tracker.blame(judged, frames[window], earlier + window)
            self._blames += blames
            event[window], kind[window] = blames[0].event, blames[0].kind
            sensors = [blame.sensor for blame in blames if blame.event == event[window]]
            if blames[0].rule:
                sensors = sensors[: self.model.sets.width]
            suspects[window] = names[sensors].tolist()
        columns = {
            "start": judged.start[frames],
            "end": judged.end[frames],
            "p_value": judged.p_value[frames],
            "alarm": alarm,
            "suspects": suspects,
            "event": event,
            "score": judged.score[frames],
            "kind": KIND_NAMES[kind],
        }
        self._tables.append(pd.DataFrame(columns, copy=False))

    def count_gaps(self, judged: Judged, fresh: np.ndarray) -> None:
        """Count the missing and stuck readings in newly arrived frames; sample their residuals."""
        self.missing += judged.missing[fresh].sum(axis=0)
        self.stuck += judged.stuck[fresh].sum(axis=0)
        sizes = np.abs(judged.residuals.z.ravel()[: 2**14])
        self.sizes = np.append(self.sizes, sizes[~np.isnan(sizes)])

    @cached_property
    def windows(self) -> pd.DataFrame:
        """Return the table with a row for each reported window.

        A window that belongs to several events shows the newest one that its score raised.
        """
        if len(self._tables) == 1:
            return self._tables[0]
        if self._tables:
            return pd.concat(self._tables, ignore_index=True)
        empty: dict[str, np.ndarray] = {
            name: np.empty(0, dtype) for name, dtype in WINDOW_COLUMNS.items()
        }
        return pd.DataFrame(
            {"start": self.times, "end": self.times, **empty, "kind": KIND_NAMES[:0]}
        )

    def event_tables(self) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
        """Return the events, their suspects, and for each sensor the alarms that name it."""
        model = self.model
        blames = pd.DataFrame(self._blames, columns=Blame._fields).astype(Blame.__annotations__)
        suspects = _within_constraint(model, _ranked(blames, model.settings.window), blames)
        suspects = suspects.reset_index(drop=True)
        suspects = suspects.assign(
            rank=suspects.groupby("event").cumcount() + 1,
            node=model.network.names[suspects.sensor],
            offset_sigma=suspects.offset / model.behaviour.predictor.deviation[suspects.sensor],
        )
        alarms = blames.drop_duplicates(["window", "event"])
        alarms = self.windows.iloc[alarms.window].assign(event=alarms.event.to_numpy())
        events = alarms.groupby("event").agg(
            start=("start", "first"),
            end=("end", "last"),
            p_value=("p_value", "min"),
            windows=("alarm", "size"),
            score=("score", "max"),
        )
        by_event = suspects.groupby("event")
        events["suspects"], events["offsets"] = by_event.node.agg(list), by_event.offset.agg(list)
        kinds = _kinds(blames, by_event.sensor.first(), model.settings.window)
        events["kind"] = KIND_NAMES[kinds[events.index]]
        named = blames.drop_duplicates(["window", "sensor"]).sensor
        return (
            events.reset_index()[EVENT_COLUMNS],
            suspects[SUSPECT_COLUMNS],
            np.bincount(named, minlength=len(self.missing)),
        )


def _ranked(blames: pd.DataFrame, window: int) -> pd.DataFrame:
    """Return a table with a row for each event and suspect sensor, the strongest evidence first.

    `blames` has a row for each window that names a sensor in an event, and `window` is a window's
    length. The column `major` marks the suspects that chance is unlikely to have added.
    """
    blames = blames.sort_values(["event", "sensor", "window"])
    streak = ((blames.window.diff() != 1) | (blames.sensor.diff() != 0)).cumsum().to_numpy()
    blames = blames.assign(streak=np.bincount(streak)[streak], size=blames.peak.abs())
    by_suspect = ["event", "sensor"]
    # The windows after a fault, in which the prediction recovers, do not measure it.
    faded = blames["size"] < MINOR * blames.groupby(by_suspect)["size"].transform("quantile", 0.9)
    blames = blames.assign(offset=blames.offset.mask(faded)).sort_values("size", ascending=False)
    table = blames.groupby(by_suspect, as_index=False).agg(
        offset=("offset", "median"),
        peak=("peak", "first"),
        level=("level", "first"),
        windows=("window", "size"),
        evidence=("strength", "sum"),
        streak=("streak", "max"),
        rule=("rule", "first"),
    )
    table = table.sort_values(["event", "evidence"], ascending=[True, False])
    # Chance adds a node to a few windows of an event; the attacked ones stay.
    first = table.groupby("event")[["windows", "evidence"]].transform("first")
    major = (table[["windows", "evidence"]] >= MINOR * first).any(axis=1)
    return table.assign(major=major | (table.streak > 2 * window) | (table.rule > 0))


def _within_constraint(
    model: MonitorModel, ranked: pd.DataFrame, blames: pd.DataFrame
) -> pd.DataFrame:
    """Return each event's major suspects, cut down to a feasible set where that is needed.

    Major ones are those that `_ranked` does not put down to chance. Only the suspects that the
    score names must form a feasible set, and not the sensors that failed outright.
    """
    scored = ranked[ranked.major & (ranked.rule == 0)]
    if scored.empty or not model.settings.keeps_its_set:
        return ranked[ranked.major]
    events, place = np.unique(scored.event, return_inverse=True)
    rank = scored.groupby("event").cumcount().to_numpy()
    members = np.full((len(events), rank.max() + 1), -1)
    members[place, rank] = scored.sensor
    kept = ranked.rule > 0
    kept[scored.index[rank < model.sets.width]] = True
    for event in events[~model.sets.allowed(members[:, : model.sets.width])]:
        # Take the feasible set that a window names, with the most evidence behind it.
        of_event, named = ranked[ranked.event == event], blames[blames.event == event]
        evidence = named.sensor.map(of_event.set_index("sensor").evidence)
        best = evidence.groupby(named.window).sum().idxmax()
        kept[of_event.index] = of_event.sensor.isin(named.sensor[named.window == best])
    return ranked[kept]


def _kinds(blames: pd.DataFrame, first_suspects: pd.Series, window: int) -> pd.Series:
    """Return each event's kind, such as offset or drift, from the windows of its first suspect."""
    blames = blames[blames.sensor == blames.event.map(first_suspects)]
    kinds = _commonest_kinds(blames)
    # A slow oscillation looks like offsets of either sign.
    net = blames.offset.groupby(blames.event).sum()
    gross = blames.offset.abs().groupby(blames.event).sum()
    kinds[(kinds == Kind.OFFSET) & (net.abs() < gross / 2)] = Kind.NOISE
    # A drift that goes on leaves its prediction behind too.
    kinds[_commonest_kinds(blames.groupby("event").head(2 * window)) == Kind.DRIFT] = Kind.DRIFT
    return kinds


def _commonest_kinds(blames: pd.DataFrame) -> pd.Series:
    """Return for each event the kind, such as offset or drift, that its windows name most often."""
    counts = blames.groupby(["event", "kind"], as_index=False).size()
    return counts.sort_values("size", ascending=False, kind="stable").groupby("event").kind.first()
