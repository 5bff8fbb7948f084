"""The tables of a detection: windows, events and their suspects."""

from itertools import pairwise

import numpy as np
import pandas as pd

from mcbench.monitoring.graph_monitor.kinds import FAILURES, KIND_NAMES, Kind
from mcbench.monitoring.graph_monitor.model import Model
from mcbench.monitoring.graph_monitor.stream import Findings

MINOR = 0.25  # of the windows, or of the evidence, against an event's first suspect


def window_table(model: Model, findings: Findings) -> pd.DataFrame:
    """A window with several alarms shows the one from its score."""
    count, names = len(findings.score), model.network.names
    track = (findings.event > 0).argmax(axis=1)
    event = findings.event[np.arange(count), track]
    kind = np.where(track == 0, findings.kind * (event > 0), np.take(FAILURES, track - 1))
    suspects = _lists(names[findings.suspects.sensor], findings.suspects.window, count)
    for window in np.flatnonzero(track):
        failed = np.flatnonzero(findings.failures[window] == kind[window])
        suspects[window] = names[failed[: model.sets.width]].tolist()
    columns = {
        "start": findings.start,
        "end": findings.end,
        "p_value": findings.p_value,
        "alarm": event > 0,
        "suspects": suspects,
        "event": event,
        "score": findings.score,
        "kind": KIND_NAMES[kind],
    }
    return pd.DataFrame(columns, copy=False)


def event_tables(model: Model, findings: Findings) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """The events, their suspects, and for each sensor the alarms that name it."""
    rows = pd.DataFrame(findings.suspects._asdict())
    rows = rows.assign(event=findings.event[rows.window, 0], kind=findings.kind[rows.window])
    rows = rows[rows.event > 0]
    scored, failed = _within_constraint(model, _ranked(rows, model), rows), _failed(findings)
    suspects = pd.concat([scored, failed]) if len(failed) else scored
    suspects = suspects.sort_values("event", kind="stable").reset_index(drop=True)
    suspects = suspects.assign(
        rank=suspects.groupby("event").cumcount() + 1,
        node=model.network.names[suspects.sensor],
        offset_sigma=suspects.offset / model.behaviour.predictor.deviation[suspects.sensor],
    )

    window, track = np.nonzero(findings.event)
    alarms = pd.DataFrame(
        {
            "event": findings.event[window, track],
            "start": findings.start[window],
            "end": findings.end[window],
            "p_value": findings.p_value[window],
            "score": findings.score[window],
            "track": track,
        }
    )
    events = alarms.groupby("event", as_index=False).agg(
        start=("start", "first"),
        end=("end", "last"),
        p_value=("p_value", "min"),
        windows=("track", "size"),
        score=("score", "max"),
        track=("track", "first"),
    )
    place = np.searchsorted(events.event, suspects.event)
    for name, column in (("suspects", suspects.node), ("offsets", suspects.offset)):
        events[name] = _lists(column.to_numpy(), place, len(events))
    kinds = _kinds(rows, scored, model.settings.window).reindex(
        events.event, fill_value=Kind.OFFSET
    )
    events["kind"] = KIND_NAMES[np.where(events.track, np.take(FAILURES, events.track - 1), kinds)]

    sensors = len(model.network.positions)
    named = np.bincount(rows.sensor, minlength=sensors) + (findings.failures > 0).sum(axis=0)
    return (
        events[
            ["event", "start", "end", "p_value", "windows", "suspects", "offsets", "score", "kind"]
        ],
        suspects[["event", "rank", "node", "offset", "offset_sigma", "peak", "windows"]],
        named,
    )


def _lists(values: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """A list of the values of each of the owners 0 … count − 1, which are sorted."""
    bounds, flat = np.searchsorted(owners, np.arange(count + 1)).tolist(), values.tolist()
    return np.fromiter((flat[start:stop] for start, stop in pairwise(bounds)), object, count)


def _ranked(rows: pd.DataFrame, model: Model) -> pd.DataFrame:
    """From rows of event, window and sensor to a row for each event and sensor, by rank."""
    rows = rows.sort_values(["sensor", "window"])
    streak = ((rows.window.diff() != 1) | (rows.sensor.diff() != 0)).cumsum().to_numpy()
    rows = rows.assign(streak=np.bincount(streak)[streak])
    # Kinds measure an offset from different things, so only the commonest measure counts.
    measure = rows.kind.replace(Kind.NOISE, Kind.OFFSET)
    votes = measure.groupby([rows.event, rows.sensor, measure]).transform("size") - measure / 10
    outvoted = votes < votes.groupby([rows.event, rows.sensor]).transform("max")
    rows.loc[outvoted, ["offset", "peak"]] = np.nan
    largest_first = rows.iloc[np.argsort(-rows.peak.abs().to_numpy(), kind="stable")]
    table = largest_first.groupby(["event", "sensor"], as_index=False).agg(
        offset=("offset", "median"),
        peak=("peak", "first"),
        windows=("window", "size"),
        evidence=("strength", "sum"),
        streak=("streak", "max"),
    )
    table = table.sort_values(["event", "evidence"], ascending=[True, False])
    # Chance adds a node to a few windows of an event; the attacked ones stay.
    first = table.groupby("event")[["windows", "evidence"]].transform("first")
    major = (table[["windows", "evidence"]] >= MINOR * first).any(axis=1)
    return table.assign(major=major | (table.streak > 2 * model.settings.window))


def _within_constraint(model: Model, ranked: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The major suspects of each event, as far as they form a feasible set.

    Under a moving attack each frame has a set of its own, so their union is not limited.
    """
    if model.settings.model.each_frame or ranked.empty:
        return ranked[ranked.major]
    sets, major = model.sets, ranked[ranked.major]
    events, place = np.unique(major.event, return_inverse=True)
    rank = major.groupby("event").cumcount().to_numpy()
    members = np.full((len(events), rank.max() + 1), -1)
    members[place, rank] = major.sensor
    members = members[:, : sets.width]
    kept = {(event, sensor) for event, row in zip(events, members, strict=True) for sensor in row}
    for event in events[~sets.allowed(members)]:
        # Each window names a feasible set; take the one with the most evidence behind it.
        evidence = ranked[ranked.event == event].set_index("sensor").evidence
        own = rows[rows.event == event]
        best = own.sensor.map(evidence).groupby(own.window).sum().idxmax()
        kept -= {(event, sensor) for sensor in evidence.index}
        kept |= {(event, sensor) for sensor in own.sensor[own.window == best]}
    return ranked[[pair in kept for pair in zip(ranked.event, ranked.sensor, strict=True)]]


def _kinds(rows: pd.DataFrame, suspects: pd.DataFrame, window: int) -> pd.Series:
    """For each event, what most of the windows that name its first suspect show."""
    first = suspects.groupby("event").sensor.first()
    rows = rows[rows.sensor == rows.event.map(first)]

    def commonest(some: pd.DataFrame) -> pd.Series:
        counts = some.groupby(["event", "kind"], as_index=False).size()
        return (
            counts.sort_values("size", ascending=False, kind="stable").groupby("event").kind.first()
        )

    kinds = commonest(rows)
    # A slow oscillation looks like offsets of either sign.
    net, gross = rows.offset.groupby(rows.event).sum(), rows.offset.abs().groupby(rows.event).sum()
    kinds[(kinds == Kind.OFFSET) & (net.abs() < gross / 2)] = Kind.NOISE
    # A drift that goes on leaves its prediction behind too.
    kinds[commonest(rows.groupby("event").head(2 * window)) == Kind.DRIFT] = Kind.DRIFT
    return kinds


def _failed(findings: Findings) -> pd.DataFrame:
    """A row for each event of a failure, and each sensor that it befalls."""
    parts = []
    for track, kind in enumerate(FAILURES, start=1):
        if len(alarms := np.flatnonzero(findings.event[:, track])):
            events, firsts = np.unique(findings.event[alarms, track], return_index=True)
            counts = np.add.reduceat(findings.failures[alarms] == kind, firsts, dtype=int)
            at, sensor = np.nonzero(counts)
            columns = {"event": events[at], "sensor": sensor, "windows": counts[at, sensor]}
            parts.append(pd.DataFrame(columns | {"offset": np.nan, "peak": np.nan}))
    if not parts:
        return pd.DataFrame()
    return pd.concat(parts).sort_values("windows", ascending=False, kind="stable")
