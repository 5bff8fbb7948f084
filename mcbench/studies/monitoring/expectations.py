"""From judged windows to suspects, events, and what to expect of the detector."""

import numpy as np
import pandas as pd

from mcbench.engine.random import generator
from mcbench.studies.monitoring.judges import Judge, windows
from mcbench.studies.monitoring.monitor import Monitor
from mcbench.studies.monitoring.predictor import LARGEST

CAUGHT = 0.8  # an offset is caught if it raises an alarm in this share of windows
PLANTED_WINDOWS = 400
MINOR = 0.25  # of the evidence against an event's first suspect


def find_suspects(
    monitor: Monitor, readings: np.ndarray, z: np.ndarray, pfa: float
) -> tuple[np.ndarray, pd.DataFrame]:
    """Each window's p-value, and a row for each window and suspect, the strongest first."""
    length = monitor.judge.search.settings.window
    p_value, members = monitor.judge(z)
    for start in range(0, len(p_value), 4096):
        alarms = start + np.flatnonzero(p_value[start : start + 4096] <= pfa)
        members[alarms] = _blame_one_sensor(monitor, windows(z, length)[alarms], members[alarms])
    window, place = np.nonzero(members >= 0)
    sensor = members[window, place]
    residuals = windows(z, length)[window, :, sensor]
    offsets = residuals * monitor.predictor.deviation[sensor, None]
    strength = np.sqrt((residuals**2).sum(axis=1))
    if monitor.judge.search.frames == 1:
        strength = np.abs(residuals.sum(axis=1)) / length**0.5
    rows = [_rows(window, sensor, strength, offsets)]

    changes = monitor.constants.changes(readings)
    changes[1] = np.where(
        changes[1] == 0, changes[0], changes[1]
    )  # the first frame is in no window
    window, constant = np.nonzero(windows(changes != 0, length).any(axis=1))
    p_value[window] = monitor.judge.smallest_p
    offsets = windows(changes, length)[window, :, constant]
    rows.append(_rows(window, monitor.constants.sensors[constant], np.inf, offsets))
    table = pd.concat(rows).drop_duplicates(["window", "sensor"])
    return p_value, table.sort_values(["window", "strength"], ascending=[True, False])


def _rows(
    window: np.ndarray, sensor: np.ndarray, strength: np.ndarray | float, offsets: np.ndarray
) -> pd.DataFrame:
    peak = offsets[np.arange(len(offsets)), np.abs(offsets).argmax(axis=1)]
    columns = {"window": window, "sensor": sensor, "strength": strength}
    return pd.DataFrame(columns | {"offset": offsets.mean(axis=1), "peak": peak})


def _blame_one_sensor(monitor: Monitor, z: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A sensor that reads off also spoils its neighbours' predictions.

    Where that alone explains a window better than the whole set does, it is named alone.
    """
    sums = z.sum(axis=1) / z.shape[1] ** 0.5
    explained = (np.nan_to_num(sums) @ monitor.predictor.bias_patterns) ** 2 * ~np.isnan(sums)
    seen = sums[:, None] if monitor.judge.search.frames == 1 else z
    energy = (np.take_along_axis(seen, members[:, None], axis=2) ** 2).sum(axis=1)
    alone = explained.max(axis=1) > np.where(members >= 0, energy, 0).sum(axis=1)
    members[alone] = -1
    members[alone, 0] = explained[alone].argmax(axis=1)
    return members


def number_events(alarm: np.ndarray, length: int) -> np.ndarray:
    """For each window, its event from 1 on, or 0. Alarms whose frames overlap or touch are one."""
    at = np.flatnonzero(alarm)
    event = np.zeros(len(alarm), int)
    event[at] = np.cumsum(np.diff(at, prepend=-length - 1) > length)
    return event


def rank_suspects(suspects: pd.DataFrame) -> pd.DataFrame:
    """From rows of event, window and sensor to a row for each event and sensor, by rank."""
    suspects = suspects.assign(evidence=suspects.strength.clip(upper=10 * LARGEST))
    largest = suspects.iloc[np.argsort(-suspects.peak.abs().to_numpy(), kind="stable")]
    table = largest.groupby(["event", "sensor"], as_index=False).agg(
        offset=("offset", "median"),
        peak=("peak", "first"),
        windows=("window", "size"),
        evidence=("evidence", "sum"),
    )
    table = table.sort_values(["event", "evidence"], ascending=[True, False])
    # Chance adds a node to a window or two of an event; the attacked ones keep coming back.
    first = table.groupby("event")[["windows", "evidence"]].transform("first")
    table = table[(table[["windows", "evidence"]] >= MINOR * first).any(axis=1)]
    return table.assign(rank=table.groupby("event").cumcount() + 1)


def false_events_per_window(judge: Judge, pfa: float) -> float:
    """P_fa, less the share of clean alarms that only prolong an event."""
    event = number_events(judge.clean_p <= pfa, judge.search.settings.window)
    return pfa * (event.max() + 1) / (np.count_nonzero(event) + 1)


def smallest_offsets(judge: Judge, pfa: float) -> dict[int, float]:
    """The least offset in σ that is caught, on one sensor and on a largest feasible set.

    Offsets are planted in the residuals of clean windows. NaN means that none is caught.
    """
    search, length = judge.search, judge.search.settings.window
    rng = generator(search.settings.seed, "planted")
    count = int(np.clip(2**22 // judge.clean[:length].size, 50, PLANTED_WINDOWS))
    z = windows(judge.clean, length)
    z = z[np.linspace(0, len(z) - 1, count).astype(int)]
    present = ~np.isnan(z).any(axis=1)
    z, present = z[present.any(axis=1)], present[present.any(axis=1)]
    # The heaviest set under nearly equal weights is a random one of the largest size.
    luck = present * (100 + rng.random(present.shape, np.float32))
    sets = search(np.repeat(luck[:, None], search.frames, axis=1))[1][:, 0]
    found = {}
    for chosen in (luck.argmax(axis=1)[:, None], sets):
        pattern = np.zeros((len(z), z.shape[2] + 1), np.float32)
        np.put_along_axis(pattern, chosen, rng.choice([-1, 1], (len(z), 1)), axis=1)
        size = int(np.median((chosen >= 0).sum(axis=1)))
        if size and size not in found:
            found[size] = _least_caught(judge, z, pattern[:, None, :-1], pfa)
    return found


def _least_caught(judge: Judge, z: np.ndarray, pattern: np.ndarray, pfa: float) -> float:
    low, high = 0.1, 1000.0
    for _ in range(8):
        middle = (low * high) ** 0.5
        stream = (z + np.float32(middle) * pattern).reshape(-1, z.shape[2])
        caught = np.mean(judge(stream, step=z.shape[1]).p_value <= pfa) >= CAUGHT
        low, high = (low, middle) if caught else (middle, high)
    return high if high < 1000 else np.nan
