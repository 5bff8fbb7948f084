"""`mcbench.detect`: is anything wrong in these readings, when, and at which nodes?"""

import os
from collections.abc import Callable
from dataclasses import replace

from mcbench.errors import InputError
from mcbench.monitoring.graph_monitor.folder import reserved
from mcbench.monitoring.graph_monitor.monitor import Monitor, fit_monitor
from mcbench.monitoring.graph_monitor.recordings import label_of
from mcbench.monitoring.graph_monitor.result import Detection
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.settings import command

Outcome = tuple[Monitor, Detection]


def fit_and_detect(settings: Settings, to_keep: bool = False) -> Outcome:
    """A monitor `to_keep` watches all of the history's sensors, and may start on a few rows."""
    if settings.readings is None:
        raise InputError("No readings are given. Give a file, a data frame or an array of them.")
    monitor, readings = fit_monitor(settings, for_readings=not to_keep)
    assert readings is not None
    if len(readings.values) <= settings.window and not to_keep:
        raise InputError(
            f"There are {len(readings.values)} frames in {readings.label}, and a window of "
            f"{settings.window} needs {settings.window + 1}: the first only predicts the next. "
            "Give more frames, or a shorter window."
        )
    result = monitor.detect(readings)
    if result.windows.p_value.isna().all() and not to_keep:
        raise InputError(
            f"No sensor in {readings.label} has {settings.window + 1} frames in a row without a "
            "gap or a jump in time. Give fuller readings, or a shorter window."
        )
    return monitor, replace(result, notes=list(dict.fromkeys([*monitor.notes, *result.notes])))


def with_output(
    work: Callable[[], Outcome], readings: object, out: str | os.PathLike[str] | None
) -> Outcome:
    """Do the work and write its tables and page. A folder that will not do is refused first."""
    if out is None:
        return work()
    from mcbench.monitoring.graph_monitor import output  # Matplotlib is slow to import

    with reserved(out, output.FILES) as scratch:
        monitor, result = work()
        output.write(result, monitor.model, label_of(readings, "readings"), scratch)
    return monitor, replace(result, page=scratch.with_name("index.html"))


def run_detection(settings: Settings) -> Detection:
    return with_output(lambda: fit_and_detect(settings), settings.readings, settings.out)[1]


detect = command(Settings, run_detection)
