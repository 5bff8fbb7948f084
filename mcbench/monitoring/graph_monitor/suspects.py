"""Whom to blame for a window and for an event, and by how much they are off."""

import numpy as np
import pandas as pd

from mcbench.monitoring.graph_monitor.judges import windows
from mcbench.monitoring.graph_monitor.monitor import Monitor
from mcbench.monitoring.graph_monitor.predictor import LARGEST

GLARING = 0.995  # a sensor is glaring if it beats the strongest one in this share of clean windows
NEARLY = 0.85  # of a set's energy is as good as all of it
MINOR = 0.25  # of the windows, or of the evidence, against an event's first suspect


def find_suspects(
    monitor: Monitor, readings: np.ndarray, z: np.ndarray, pfa: float
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each window's p-value, and a row for each window and suspect, the strongest first."""
    search = monitor.judge.search
    length, limits = search.settings.window, search.settings.limits
    p_value, members = monitor.judge(z)
    if limits.ignores_other_nodes:  # other limits a changed set could break
        clean = windows(monitor.judge.clean, length)
        strongest = np.fmax.reduce(_strength(monitor, clean[:: -(-len(clean) // search.batch)]), 1)
        bar = np.nanquantile(strongest, GLARING)
        alarms = np.flatnonzero(p_value <= pfa)
        batch = np.cumsum(_new_frames(alarms, length)) // max(2**19 // z.shape[1], length)
        for some in filter(len, np.split(alarms, np.flatnonzero(np.diff(batch)) + 1)):
            members[some] = _reviewed(monitor, *_stretches(z, some, length), members[some], bar)
    window, place = np.nonzero(members >= 0)
    sensor = members[window, place]
    residuals = np.nan_to_num(windows(z, length)[window, :, sensor])
    offsets = residuals * monitor.predictor.deviation[sensor, None]
    rows = [_rows(window, sensor, _strength(monitor, residuals), offsets)]

    changes = monitor.constants.changes(readings)
    changes[1] = np.where(changes[1] == 0, changes[0], changes[1])  # frame 0 is in no window
    window, constant = np.nonzero(windows(changes != 0, length)[1:].any(axis=1))
    p_value[window + 1] = monitor.judge.smallest_p
    offsets = windows(changes, length)[window + 1, :, constant]
    rows.append(_rows(window + 1, monitor.constants.sensors[constant], LARGEST * length, offsets))
    table = pd.concat(rows).drop_duplicates(["window", "sensor"])
    return p_value, table.sort_values(["window", "strength"], ascending=[True, False])


def _strength(monitor: Monitor, z: np.ndarray) -> np.ndarray:
    """From [windows, frames, …] to the size of the attack model's weight, in σ."""
    if monitor.judge.search.settings.model.signed:
        return np.abs(z.sum(axis=1)) / z.shape[1] ** 0.5
    return np.sqrt(np.einsum("wf...,wf...->w...", z, z))


def _new_frames(starts: np.ndarray, length: int) -> np.ndarray:
    """How many of each window's frames are in no earlier one."""
    return np.diff(starts, prepend=-length).clip(max=length)


def _stretches(z: np.ndarray, starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Only the frames of these windows, each once and with 0 for a gap, and the starts in them."""
    new = _new_frames(starts, length)
    placed = np.cumsum(new) - length
    return np.nan_to_num(z[np.arange(new.sum()) + np.repeat(starts - placed, new)]), placed


def _rows(
    window: np.ndarray, sensor: np.ndarray, strength: np.ndarray | float, offsets: np.ndarray
) -> pd.DataFrame:
    peak = offsets[np.arange(len(offsets)), np.abs(offsets).argmax(axis=1)]
    columns = {"window": window, "sensor": sensor, "strength": strength}
    return pd.DataFrame(columns | {"offset": offsets.mean(axis=1), "peak": peak})


def _reviewed(
    monitor: Monitor, z: np.ndarray, starts: np.ndarray, members: np.ndarray, bar: float
) -> np.ndarray:
    """Mend what the search cannot know.

    A sensor that misreads also spoils its neighbours' predictions: where that explains the whole
    set, it is named alone. And a set has one sign and like strengths, so a glaring sensor that is
    no neighbour of a suspect takes a free place.
    """
    settings = monitor.judge.search.settings

    def summed(x: np.ndarray) -> np.ndarray:
        total = np.cumsum(x, axis=0, dtype=float)
        return total[starts + settings.window - 1] - total[starts] + x[starts]

    def marks(sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sensor, whether it is in the set, and whether in it or next to it."""
        named = np.zeros((len(sets), z.shape[1] + 1), bool)
        np.put_along_axis(named, sets, True, axis=1)
        return named[:, :-1], named[:, :-1] | (named[:, :-1] @ monitor.neighbours > 0)

    energy, (named, near) = summed(np.square(z)), marks(members)
    explained, (rows, sensors) = np.zeros(energy.shape), np.nonzero(near & (energy > 0))
    explained[rows, sensors] = monitor.predictor.explained_by_misreading(
        z, starts[rows], sensors, settings.window
    )
    explained *= explained - energy * ~named >= NEARLY * (energy * named).sum(axis=1)[:, None]
    alone = explained.any(axis=1)
    explained = np.where(named, np.maximum(explained, energy), NEARLY * explained)  # members first
    members[alone] = -1
    members[alone, 0] = explained[alone].argmax(axis=1)

    if settings.model.signed:
        energy = summed(z) ** 2 / settings.window
    rows, strength = np.arange(len(starts)), np.sqrt(energy)
    while len(rows):
        named, near = marks(members[rows])
        others = np.where(near, 0, strength[rows])
        room = (named.sum(axis=1) < monitor.judge.search.width) & (members[rows] < 0).any(axis=1)
        more = room & (others.max(axis=1) > bar)
        rows = rows[more]
        members[rows, members[rows].argmin(axis=1)] = others[more].argmax(axis=1)
    return members


def rank_suspects(suspects: pd.DataFrame, length: int) -> pd.DataFrame:
    """From rows of event, window and sensor to a row for each event and sensor, by rank."""
    rows = suspects.sort_values(["sensor", "window"])
    streak = ((rows.window.diff() != 1) | (rows.sensor.diff() != 0)).cumsum().to_numpy()
    rows["streak"] = np.bincount(streak)[streak]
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
    table = table[major | (table.streak > 2 * length)].reset_index(drop=True)
    return table.assign(rank=table.groupby("event").cumcount() + 1)
