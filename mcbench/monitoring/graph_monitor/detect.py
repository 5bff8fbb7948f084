"""`mcbench.detect`: is anything wrong in these readings, when, and at which nodes?"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from logging.handlers import BufferingHandler

import numpy as np
import pandas as pd

from mcbench.errors import InputError
from mcbench.monitoring.graph_monitor import expectations
from mcbench.monitoring.graph_monitor.folder import reserved
from mcbench.monitoring.graph_monitor.judges import MEDIAN_OF_NORMAL
from mcbench.monitoring.graph_monitor.monitor import Monitor, from_history, from_model
from mcbench.monitoring.graph_monitor.network import note
from mcbench.monitoring.graph_monitor.recordings import DAY, Recording, read_recordings
from mcbench.monitoring.graph_monitor.result import Detection
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.monitoring.graph_monitor.suspects import find_suspects, rank_suspects
from mcbench.settings import command

log = logging.getLogger(__name__)


def run_detection(settings: Settings) -> Detection:
    if settings.out is None:
        return _detect(settings)
    from mcbench.monitoring.graph_monitor import output  # Matplotlib is slow to import

    with reserved(settings.out, output.FILES) as scratch:
        result = _detect(settings)
        output.write(result, settings, scratch)
    result.page = scratch.with_name("index.html")
    return result


detect = command(Settings, run_detection)


def _detect(settings: Settings) -> Detection:
    with _noting() as notes:
        readings, *history = read_recordings(settings)
        seconds = readings.seconds or (history[0].seconds if history else None)
        if history:
            monitor = from_history(settings, readings, history.pop())
        else:
            monitor = from_model(settings, readings)
        z = monitor.predictor.residuals(readings.values, readings.breaks, settings.window)
        pfa = settings.pfa * (1 + 1e-9)  # p-values are fractions, and may equal it
        p_value, suspects = find_suspects(monitor, readings.values, z, pfa)
        nodes = _nodes(monitor, readings)
        _check(settings, readings, nodes, z, p_value[1:])

    event = expectations.number_events(p_value <= pfa, settings.window)
    names = nodes.node.to_numpy(object)
    suspects = suspects.assign(event=event[suspects.window])
    alarmed = suspects[suspects.event > 0]
    ranked = rank_suspects(alarmed, settings.window)
    ranked["node"] = names[ranked.sensor]
    ranked["offset_sigma"] = ranked.offset / monitor.predictor.deviation[ranked.sensor]

    times = pd.RangeIndex(len(z)) if readings.times is None else readings.times
    windows = pd.DataFrame(
        {
            "start": times[: len(p_value)],
            "end": times[settings.window - 1 :],
            "p_value": p_value,
            "alarm": event > 0,
            "suspects": _lists(names[suspects.sensor], suspects.window, len(p_value)),
            "event": event,
        }
    )[1:].reset_index(drop=True)
    smallest = expectations.smallest_offsets(monitor.judge, pfa)
    nodes.insert(2, "smallest_offset", nodes.sigma * smallest[1])
    nodes.insert(3, "alarms", np.bincount(alarmed.sensor, minlength=len(nodes)))
    false_events = expectations.false_events_per_window(monitor.judge, pfa)
    return Detection(
        windows,
        _events(windows, ranked),
        ranked[["event", "rank", "node", "offset", "offset_sigma", "peak", "windows"]],
        nodes,
        monitor.network.graph,
        settings.pfa,
        1000 * false_events,
        seconds and false_events * DAY / seconds,
        smallest,
        [record.getMessage() for record in notes],
    )


@contextmanager
def _noting() -> Iterator[list[logging.LogRecord]]:
    """Keep the warnings for the result and its page."""
    handler, logger = BufferingHandler(10**6), logging.getLogger("mcbench")
    handler.setLevel(logging.WARNING)
    # Python prints warnings by itself only while no handler at all is set.
    handlers = [handler] if logger.hasHandlers() else [handler, logging.lastResort or handler]
    logger.handlers.extend(handlers)
    try:
        yield handler.buffer
    finally:
        for added in handlers:
            logger.removeHandler(added)


def _nodes(monitor: Monitor, readings: Recording) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "node": monitor.network.names,
            "sigma": monitor.predictor.deviation,
            "missing": np.isnan(readings.values).sum(axis=0) - monitor.stuck,
            "stuck": monitor.stuck,
            "constant": np.isin(np.arange(len(monitor.stuck)), monitor.constants.sensors),
        }
    )


def _check(
    settings: Settings, readings: Recording, nodes: pd.DataFrame, z: np.ndarray, p_value: np.ndarray
) -> None:
    """Say what limits the answer."""
    if (unjudged := np.isnan(p_value)).all():
        raise InputError(
            f"No sensor in {readings.label} has {settings.window + 1} frames in a row without a "
            "gap, a jump in time or a stuck value. Give fuller readings, or a shorter window."
        )
    for column, what in (("missing", "Gaps"), ("stuck", "Stuck")):
        some = nodes[nodes[column] > 0].sort_values(column, ascending=False, kind="stable")
        counted = (f"{n} ({count:,})" for n, count in zip(some.node, some[column], strict=True))
        note(f"{what}, and left out of those windows (frames)", counted)
    if jumps := readings.breaks[1:].sum():
        hint = " To take the rows as evenly spaced, exclude the column of times."
        often = bool(jumps > len(z) / 20)
        log.warning("Jumps in time, after which prediction starts anew: %d.%s", jumps, hint * often)
    if unjudged.any():
        log.warning("Windows with no p-value, for lack of readings: %d.", unjudged.sum())
    typical = np.nanmedian(np.abs(z[:: max(z.size // 10**6, 1)])) / MEDIAN_OF_NORMAL
    if settings.sigma and abs(np.log(typical + 1e-30)) > 0.1 + 4 / np.sqrt(z.size):
        log.warning(
            "The residuals' deviation is about %.3g, not sigma = %g, so the false-alarm rate will "
            "not hold. Check Φ and sigma, or give a history.",
            typical * settings.sigma,
            settings.sigma,
        )


def _lists(values: np.ndarray, owners: pd.Series, count: int) -> list[list]:
    """The values of each of the owners 0 … count − 1, which are sorted."""
    bounds, flat = np.searchsorted(owners, np.arange(count + 1)).tolist(), values.tolist()
    return [flat[start:stop] for start, stop in pairwise(bounds)]


def _events(windows: pd.DataFrame, ranked: pd.DataFrame) -> pd.DataFrame:
    events = (
        windows[windows.alarm]
        .groupby("event", as_index=False)
        .agg(
            start=("start", "first"),
            end=("end", "last"),
            p_value=("p_value", "min"),
            windows=("alarm", "size"),
        )
    )
    for name, column in (("suspects", ranked.node), ("offsets", ranked.offset)):
        events[name] = pd.Series(
            _lists(column.to_numpy(), ranked.event - 1, len(events)), dtype=object
        )
    return events
