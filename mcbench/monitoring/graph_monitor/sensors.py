"""Sensors that are stuck, glitch, only count up or never move."""

from dataclasses import dataclass

import numpy as np

STUCK_FRAMES = 10  # no shorter run of one value counts as stuck
WILD = 100  # times the range of nearly all readings
# What loggers write for no reading, with either sign. Such a value is wild much nearer the range.
CODES = (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535)
WILD_CODE = 3
TOLERANCE = 1e-6  # relative: what saving in single precision may change


def stuck_limits(history: np.ndarray) -> np.ndarray:
    """For each sensor, the frames of one value from which on it is stuck.

    That is twice its second longest run: the longest may itself be a fault. A sensor that mostly
    rests, such as a switch, is never stuck.
    """
    repeats = history[1:] == history[:-1]
    counts, present = repeats.sum(axis=0), (~np.isnan(history)).sum(axis=0)
    limits = np.where(2 * counts > present, np.inf, STUCK_FRAMES)
    for sensor in np.flatnonzero((counts >= STUCK_FRAMES) & (limits < np.inf)):
        starts, stops = _runs(repeats[:, sensor])
        lengths = np.sort(np.append(stops - starts + 1, 1))
        limits[sensor] = max(2 * lengths[-2], STUCK_FRAMES)
    return limits


def blank_stuck(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Turn stuck readings into gaps, and count them for each sensor.

    The first of a run stays, so that a jump to the stuck value is seen.
    """
    repeats = values[1:] == values[:-1]
    blanked = np.zeros(len(limits), int)
    for sensor in np.flatnonzero(repeats.sum(axis=0) + 1 >= limits):
        starts, stops = _runs(repeats[:, sensor])
        long = stops - starts + 1 >= limits[sensor]
        for start, stop in zip(starts[long], stops[long], strict=True):
            values[start + 1 : stop + 1, sensor] = np.nan
            blanked[sensor] += stop - start
    return blanked


def blank_wild(history: np.ndarray) -> np.ndarray:
    """Turn codes such as −9999, which would ruin the fit, into gaps; say which sensors had any."""
    sample = history[:: max(len(history) // 2000, 1)]
    sample = np.sort(np.where(_is_code(sample), np.nan, sample), axis=0)
    ranks = np.outer([0.005, 0.995], (~np.isnan(sample)).sum(axis=0) - 1).round().astype(int)
    low, high = np.take_along_axis(sample, ranks, axis=0)
    span = np.where(high > low, high - low, np.inf)
    outside = np.fmax(low - np.fmin.reduce(history), np.fmax.reduce(history) - high)
    found = np.zeros(len(span), bool)
    for sensor in np.flatnonzero(outside > WILD_CODE * span):
        own = history[:, sensor]
        reach = np.where(_is_code(own), WILD_CODE, WILD) * span[sensor]
        wild = (own < low[sensor] - reach) | (own > high[sensor] + reach)
        own[wild], found[sensor] = np.nan, wild.any()
    return found


def _is_code(values: np.ndarray) -> np.ndarray:
    return np.isin(np.abs(values), CODES) | (np.abs(values) > 1e30)


def find_counters(history: np.ndarray) -> np.ndarray:
    """Which sensors keep rising and never fall, as meters do: they leave the history's range."""
    rises = (history[1:] > history[:-1]).sum(axis=0)
    return ~(history[1:] < history[:-1]).any(axis=0) & (rises > max(len(history) // 20, 20))


def take_increments(values: np.ndarray, counters: np.ndarray, breaks: np.ndarray) -> None:
    values[1:, counters] = np.diff(values[:, counters], axis=0)
    values[np.ix_(breaks, counters)] = np.nan


def _runs(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of True starts, and the place after its end."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


@dataclass(frozen=True)
class Constants:
    """The sensors that hold one value throughout the history. Any change in them is an alarm."""

    sensors: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, history: np.ndarray) -> "Constants":
        low, high = np.fmin.reduce(history), np.fmax.reduce(history)
        sensors = np.flatnonzero(high - low <= 1e-12 * np.abs(low))
        return cls(sensors, low[sensors])

    def changes(self, readings: np.ndarray) -> np.ndarray:
        """[frames, constant sensors], with 0 for no change or no reading."""
        change = readings[:, self.sensors] - self.values
        return np.where(np.abs(change) > TOLERANCE * np.abs(self.values), change, 0)
