"""A history as plants have it: learn each sensor's habits, and turn its glitches into gaps."""

import logging

import numpy as np

from mcbench.monitoring.graph_monitor.faulty_rows import find_faulty_rows
from mcbench.monitoring.graph_monitor.notes import note
from mcbench.monitoring.graph_monitor.recordings import Recording
from mcbench.monitoring.graph_monitor.rounding import usual_moves
from mcbench.monitoring.graph_monitor.sensors import (
    DEAD_FRAMES,
    FROZEN_FRAMES,
    STUCK_FRAMES,
    Flags,
    Frames,
    Sensors,
    repeats_row,
    take_increments,
    zero_rows,
)
from mcbench.monitoring.graph_monitor.series import column_quantiles, evenly, runs

log = logging.getLogger(__name__)

WILD = 100  # times the range of nearly all readings
# What loggers write for no reading, with either sign. Such a value is wild much nearer the range.
CODES = (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535)
WILD_CODE = 3
OUTAGE_SHARE = 0.05  # of the frames; more zeros than that are a state, such as a pump at rest
HABIT = 3  # outages, restarts or stuck spells in the history, from which on they are normal
METER_FALLS = 0.05  # for each rise, at most
DRIFT = 2  # deviations within a quarter of the history, which the quarters' means may span


def learn_habits(history: Recording, names: np.ndarray) -> Sensors:
    """Leaves signals in `history.values`, and notes all that it changed."""
    values, breaks = history.values, history.breaks
    decimals, move = usual_moves(values)
    meter = find_meters(values)
    zero_row_is_gap, zero_is_gap = _blank_outages(history, names, meter)
    dead_after = _limits(np.isnan(values), DEAD_FRAMES)
    frozen = repeats_row(values)[:, None]
    (frozen_after,) = _repeat_limits(frozen, len(values), FROZEN_FRAMES)

    note("Wild values in the history, taken as gaps", names[blank_wild(values)])
    note("Judged by their increments, as they only count up", names[meter])
    take_increments(values, meter, breaks)
    restarts = _blank_meter_glitches(history, names, meter)

    repeats = values[1:] == values[:-1]
    stuck_after = _repeat_limits(repeats, (~np.isnan(values)).sum(axis=0), STUCK_FRAMES)
    stuck = _long_runs(repeats, stuck_after)
    frozen = _long_runs(frozen, np.array([frozen_after]))
    note("Frozen in the history, and left out", history.spans(np.append(False, frozen)))
    note("Stuck in the history, and left out while stuck", names[(stuck & ~frozen).any(axis=0)])
    habitual_hold = _habitual_hold(stuck & ~frozen)
    values[1:][stuck | frozen] = np.nan

    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    constant = np.where(high - low <= 1e-12 * np.abs(low), low, np.nan)
    note("Constant in the history, so any change is an alarm", names[~np.isnan(constant)])
    faulty = find_faulty_rows(values, breaks)
    note("Faulty rows in the history, left out", history.spans(faulty))
    values[faulty] = np.nan

    drifts = find_drifting(values) & np.isnan(constant)
    note("Judged by their increments, as they drift in the history", names[drifts])
    take_increments(values, drifts, breaks)
    return Sensors(
        zero_is_gap,
        zero_row_is_gap,
        meter,
        restarts,
        drifts,
        constant,
        decimals,
        move,
        stuck_after,
        habitual_hold,
        dead_after,
        float(frozen_after),
    )


def find_meters(history: Frames) -> Flags:
    """Which sensors keep rising and hardly ever fall. A step from or to 0 says nothing."""
    counting = (history[1:] != 0) & (history[:-1] != 0)
    rises = ((history[1:] > history[:-1]) & counting).sum(axis=0)
    falls = ((history[1:] < history[:-1]) & counting).sum(axis=0)
    return (falls <= METER_FALLS * rises) & (rises > max(len(history) // 20, 20))


def _blank_outages(history: Recording, names: np.ndarray, meter: Flags) -> tuple[bool, Flags]:
    """Zeros that stand for no reading: whether whole rows of them are a habit, and whose are."""
    values = history.values
    rows = zero_rows(values)
    zeros = (values == 0).sum(axis=0) - rows.sum()  # switches may all be off at once
    rows &= rows.mean() < 2 * OUTAGE_SHARE and np.median(zeros) < OUTAGE_SHARE * len(values)
    note("Outages written as 0 in the history, taken as gaps", history.spans(rows))
    values[rows] = np.nan

    habit, listed = np.zeros(len(names), bool), []
    zeros = (values == 0).sum(axis=0)
    for sensor in np.flatnonzero((zeros > 0) & ((zeros < OUTAGE_SHARE * len(values)) | meter)):
        own = values[:, sensor]
        low, high = np.nan_to_num(column_quantiles(own[own != 0, None], 0.005, 0.995)[:, 0])
        if meter[sensor] or 0 < WILD_CODE * (high - low) < max(low, -high):
            habit[sensor] = len(runs(own == 0)[0]) >= HABIT
            listed += [f"{names[sensor]} at {span}" for span in history.spans(own == 0)]
            own[own == 0] = np.nan
    note("Drops to 0 in the history, taken as gaps", listed)
    return len(runs(rows)[0]) >= HABIT, habit


def _blank_meter_glitches(history: Recording, names: np.ndarray, meter: Flags) -> Flags:
    """Each fall of a meter, and the leap that may stand on either side of it."""
    habit, listed = np.zeros(len(names), bool), []
    for sensor in np.flatnonzero(meter):
        increments = history.values[:, sensor]
        falls = increments < 0
        habit[sensor] = falls.sum() >= HABIT
        listed += [f"{names[sensor]} at {span}" for span in history.spans(falls)]
        increments[np.convolve(falls, [1, 1, 1], mode="same") > 0] = np.nan
    note("Meters that restart or step back in the history, taken as gaps", listed)
    return habit


def _limits(flags: np.ndarray, fewest: int, head: int = 0) -> np.ndarray:
    """Twice each column's second longest run, as the longest may itself be a fault."""
    limits = np.full(flags.shape[1], float(fewest))
    for column in np.flatnonzero(flags.sum(axis=0) >= 2):
        starts, stops = runs(flags[:, column])
        lengths = np.sort(np.append(stops - starts, 0)) + head
        limits[column] = max(2 * lengths[-2], fewest)
    return limits


def _repeat_limits(repeats: np.ndarray, present: np.ndarray | int, fewest: int) -> np.ndarray:
    """The frames of one value that are too many. What mostly rests, as a switch does, has none."""
    return np.where(2 * repeats.sum(axis=0) > present, np.inf, _limits(repeats, fewest, head=1))


def _long_runs(repeats: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The repeats that belong to a run of at least so many equal frames."""
    long = np.zeros(repeats.shape, bool)
    for column in np.flatnonzero(repeats.sum(axis=0) + 1 >= limits):
        for start, stop in zip(*runs(repeats[:, column]), strict=True):
            long[start:stop, column] = stop - start + 1 >= limits[column]
    return long


def _habitual_hold(stuck: np.ndarray) -> float:
    """Where sensors stick time and again, the frames for which that is no event."""
    spells: dict[int, int] = {}  # the longest from each frame on
    for sensor in np.flatnonzero(stuck.any(axis=0)):
        for start, stop in zip(*runs(stuck[:, sensor]), strict=True):
            spells[start] = max(spells.get(start, 0), stop - start + 1)
    if len(spells) < HABIT:
        return 0.0
    frames = 2 * sorted(spells.values())[-2]
    log.warning("Sensors often stick in the history, so it is an event after %d frames.", frames)
    return float(frames)


def blank_wild(history: Frames) -> Flags:
    """Turn codes such as −9999, which would ruin the fit, into gaps; say which sensors had any."""
    sample = evenly(history, 3000)
    low, high = column_quantiles(np.where(_is_code(sample), np.nan, sample), 0.005, 0.995)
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


def find_drifting(history: Frames) -> Flags:
    """Which sensors have no normal range, as their mean wanders from quarter to quarter."""
    quarters = [np.ma.masked_invalid(evenly(part, 2000)) for part in np.array_split(history, 4)]
    means = np.ma.stack([quarter.mean(axis=0) for quarter in quarters])
    within = np.ma.median(np.ma.stack([quarter.std(axis=0) for quarter in quarters]), axis=0)
    return np.ma.filled(np.ma.ptp(means, axis=0) > DRIFT * within, False)
