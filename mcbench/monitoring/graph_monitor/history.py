"""Learn each sensor's habits from a history as plants have it, and turn its glitches into gaps."""

import numpy as np

from mcbench.files.notes import note, warn
from mcbench.monitoring.graph_monitor import baseline
from mcbench.monitoring.graph_monitor.faulty_rows import find_faulty_rows
from mcbench.monitoring.graph_monitor.grid import Timeline
from mcbench.monitoring.graph_monitor.rounding import usual_moves
from mcbench.monitoring.graph_monitor.sensors import (
    DEAD_FRAMES,
    FROZEN_FRAMES,
    STUCK_FRAMES,
    SensorHabits,
    hold_readings,
    repeats_row,
    take_increments,
    zero_rows,
)
from mcbench.monitoring.graph_monitor.series import (
    Flags,
    Frames,
    PerSensor,
    blocks,
    column_quantiles,
    evenly,
    runs,
)

WILD = 100  # times the range of nearly all readings
# What loggers write for no reading, with either sign. Such a value is wild much nearer the range.
CODES = (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535)
WILD_CODE = 3
OUTAGE_SHARE = 0.05  # of the frames; more zeros than that are a state, such as a pump at rest
HABIT = 3  # outages, restarts or stuck spells in the history, from which on they are normal
METER_FALLS = 0.05  # for each rise, at most
DRIFT = 1.4  # deviations within a quarter of the history, which the quarters' means may span
CHANGE_SPANS = 8  # the history holds so many spans of a drifting sensor's running median
CHANGE_MARGIN = 3.0  # times the departure from it that 1 frame in 200 passes, is its limit


def hold_slow_sensors(history: Timeline, names: np.ndarray, hold: bool) -> PerSensor:
    """Fill the blanks that mean no change; return how many frames each sensor's reading holds.

    Under `hold` all blanks mean no change. Otherwise a sensor that is logged less often than the
    others keeps its reading until the next one is due.
    """
    blanks, hold_for = np.isnan(history.values), np.zeros(len(names))
    if hold:
        hold_for[:] = np.inf
    elif np.median(share := blanks.mean(axis=0)) > 0.25:
        warn(
            "%.0f%% of the history's cells are blank. If a blank means no change, add --hold.",
            100 * share.mean(),
        )
    for sensor in np.flatnonzero((blanks.mean(axis=0) > 0.4) & (hold_for == 0)):
        intervals = np.diff(np.flatnonzero(~blanks[:, sensor]))
        if len(intervals) and np.median(intervals) > 1:
            hold_for[sensor] = np.ceil(np.quantile(intervals, 0.9)) - 1
    slow = (hold_for > 0) & np.isfinite(hold_for)
    note("Logged less often, so each reading stands until the next is due", names[slow])
    hold_readings(history.values, hold_for, np.zeros(len(names), int))
    return hold_for


def learn_habits(history: Timeline, names: np.ndarray, hold_for: PerSensor) -> SensorHabits:
    """Learn what is normal for each sensor, such as its gaps and how long it may stand still.

    The history is cleaned in place: glitches become NaN, and counters and drifting sensors become
    their increments. The user is told of each change.
    """
    values = history.values
    decimals, move = usual_moves(values)
    meter = find_meters(values)
    zero_row_is_gap, zero_is_gap = _blank_outages(history, names, meter)
    dead_after = np.where(np.isinf(hold_for), np.inf, _limits(np.isnan(values), DEAD_FRAMES))
    frozen = repeats_row(values)[:, None]
    (frozen_after,) = _repeat_limits(frozen, len(values), FROZEN_FRAMES)

    note("Wild values in the history, taken as gaps", names[blank_wild(values)])
    note("Judged by their increments, as they only count up", names[meter])
    take_increments(values, meter, history)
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
    faulty = find_faulty_rows(values, history.elapsed > 1)
    note("Faulty rows in the history, left out", history.spans(faulty))
    values[faulty] = np.nan

    drifts = find_drifting(values) & np.isnan(constant)
    note("Judged by how fast they change, as they drift in the history", names[drifts])
    change_block, change_limit = _change_limits(values[:, drifts])
    take_increments(values, drifts, history)
    return SensorHabits(
        hold_for,
        zero_is_gap,
        zero_row_is_gap,
        meter,
        restarts,
        drifts,
        change_block,
        change_limit,
        constant,
        decimals,
        move,
        stuck_after,
        habitual_hold,
        dead_after,
        float(frozen_after),
    )


def find_meters(history: Frames) -> Flags:
    """Flag the sensors that keep rising and hardly ever fall. A step from or to 0 says nothing."""
    counting = (history[1:] != 0) & (history[:-1] != 0)
    rises = ((history[1:] > history[:-1]) & counting).sum(axis=0)
    falls = ((history[1:] < history[:-1]) & counting).sum(axis=0)
    return (falls <= METER_FALLS * rises) & (rises > max(len(history) // 20, 20))


def find_drifting(history: Frames) -> Flags:
    """Flag the sensors that have no normal range, as they wander faster than a baseline follows."""
    wander, within = baseline.quarter_statistics(history)
    drifts = wander > DRIFT * within
    if drifts.any():
        rest = history[:, drifts]
        baseline.Baseline.take_off(rest)
        wander, within = baseline.quarter_statistics(rest)
        drifts[drifts] = wander > DRIFT * within
    return drifts


def _change_limits(drifting: Frames) -> tuple[int, PerSensor]:
    """Return the block length for drifting sensors' running median, and their limits.

    A limit is how far a sensor may depart from that median.
    """
    block = int(np.clip(len(drifting) // (CHANGE_SPANS * baseline.SPAN), 1, baseline.BLOCK))
    memory = baseline.BlockMeans.start(block, np.full(drifting.shape[1], np.nan))
    departures = np.vstack([memory.departures(drifting[rows]) for rows in blocks(drifting)])
    unusual, largest = column_quantiles(np.abs(departures), 0.995, 1)
    return block, CHANGE_MARGIN * (unusual + largest * (unusual == 0))


def _blank_outages(history: Timeline, names: np.ndarray, meter: Flags) -> tuple[bool, Flags]:
    """Turn the history's zeros that stand for no reading into NaN, in place.

    `meter` flags the sensors that only count up. Return whether whole rows of such zeros occur
    often enough to be normal, and for which sensors single ones do.
    """
    values = history.values
    rows = zero_rows(values)
    zeros = (values == 0).sum(axis=0) - rows.sum()  # switches may all be off at once
    rows &= rows.mean() < 2 * OUTAGE_SHARE and np.median(zeros) < OUTAGE_SHARE * len(values)
    note("Outages written as 0 in the history, taken as gaps", history.spans(rows))
    values[rows] = np.nan

    habit, drops = np.zeros(len(names), bool), []
    zeros = (values == 0).sum(axis=0)
    for sensor in np.flatnonzero((zeros > 0) & ((zeros < OUTAGE_SHARE * len(values)) | meter)):
        readings = values[:, sensor]
        is_zero = readings == 0
        low, high = np.nan_to_num(column_quantiles(readings[~is_zero], 0.005, 0.995))
        if meter[sensor] or 0 < WILD_CODE * (high - low) < max(low, -high):
            habit[sensor] = len(runs(is_zero)[0]) >= HABIT
            drops += [f"{names[sensor]} at {span}" for span in history.spans(is_zero)]
            readings[is_zero] = np.nan
    note("Drops to 0 in the history, taken as gaps", drops)
    return len(runs(rows)[0]) >= HABIT, habit


def _blank_meter_glitches(history: Timeline, names: np.ndarray, meter: Flags) -> Flags:
    """Turn each fall of a counter, and the increments beside it, into NaN, in place.

    `meter` flags the sensors that only count up. Return flags for those that fall so often that it
    is normal.
    """
    habit, glitches = np.zeros(len(names), bool), []
    for sensor in np.flatnonzero(meter):
        increments = history.values[:, sensor]
        falls = increments < 0
        habit[sensor] = falls.sum() >= HABIT
        glitches += [f"{names[sensor]} at {span}" for span in history.spans(falls)]
        increments[np.convolve(falls, [1, 1, 1], mode="same") > 0] = np.nan
    note("Meters that restart or step back in the history, taken as gaps", glitches)
    return habit


def _limits(flags: np.ndarray, fewest: int, head: int = 0) -> np.ndarray:
    """Return, for each column, the length from which a run of flags is unusual.

    That is twice its second longest run, as the longest may itself be a fault, and at least
    `fewest`. `head` is added to each run's length.
    """
    limits = np.full(flags.shape[1], float(fewest))
    for column in np.flatnonzero(flags.sum(axis=0) >= 2):
        starts, stops = runs(flags[:, column])
        lengths = np.sort(np.append(stops - starts, 0)) + head
        limits[column] = max(2 * lengths[-2], fewest)
    return limits


def _repeat_limits(repeats: np.ndarray, present: np.ndarray | int, fewest: int) -> np.ndarray:
    """Return, for each sensor, how many frames of one value mean that it is stuck.

    What mostly rests has no limit.
    """
    return np.where(2 * repeats.sum(axis=0) > present, np.inf, _limits(repeats, fewest, head=1))


def _long_runs(repeats: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Flag the repeated readings that belong to a run of at least `limits` equal frames."""
    long = np.zeros(repeats.shape, bool)
    for column in np.flatnonzero(repeats.sum(axis=0) + 1 >= limits):
        for start, stop in zip(*runs(repeats[:, column]), strict=True):
            long[start:stop, column] = stop - start + 1 >= limits[column]
    return long


def _habitual_hold(stuck: np.ndarray) -> float:
    """Return after how many frames a stuck sensor is an event, if the history often has some.

    Return 0 if sensors seldom stick in the history.
    """
    spells: dict[int, int] = {}  # the longest from each frame on
    for sensor in np.flatnonzero(stuck.any(axis=0)):
        for start, stop in zip(*runs(stuck[:, sensor]), strict=True):
            spells[start] = max(spells.get(start, 0), stop - start + 1)
    if len(spells) < HABIT:
        return 0.0
    frames = 2 * sorted(spells.values())[-2]
    warn("Sensors often stick in the history, so it is an event after %d frames.", frames)
    return float(frames)


def blank_wild(history: Frames) -> Flags:
    """Turn codes such as −9999, which would ruin the fit, into gaps. Flag the sensors with any."""
    sample = evenly(history, 3000)
    low, high = column_quantiles(np.where(_is_code(sample), np.nan, sample), 0.005, 0.995)
    span = np.where(high > low, high - low, np.inf)
    outside = np.fmax(low - np.fmin.reduce(history), np.fmax.reduce(history) - high)
    has_wild = np.zeros(len(span), bool)
    for sensor in np.flatnonzero(outside > WILD_CODE * span):
        readings = history[:, sensor]
        reach = np.where(_is_code(readings), WILD_CODE, WILD) * span[sensor]
        wild = (readings < low[sensor] - reach) | (readings > high[sensor] + reach)
        readings[wild], has_wild[sensor] = np.nan, wild.any()
    return has_wild


def _is_code(values: np.ndarray) -> np.ndarray:
    """Flag the values that loggers write for no reading."""
    return np.isin(np.abs(values), CODES) | (np.abs(values) > 1e30)
