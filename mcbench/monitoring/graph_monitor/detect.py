"""Provide `mcbench.detect`, which says whether anything is wrong in readings, when and where."""

import os
from collections.abc import Callable
from dataclasses import replace

from mcbench.errors import InputError
from mcbench.files.writing import reserved
from mcbench.monitoring.graph_monitor.monitor import Monitor, fit_monitor
from mcbench.monitoring.graph_monitor.recordings import label_of
from mcbench.monitoring.graph_monitor.result import Detection
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.settings import command

Outcome = tuple[Monitor, Detection]


def fit_and_detect(settings: DetectSettings, to_keep: bool = False) -> Outcome:
    """Fit a monitor and judge the readings with it.

    A monitor `to_keep` watches all of the history's sensors, and may start on a few rows.
    """
    if settings.readings is None:
        raise InputError("No readings are given. Give a file, a data frame or an array of them.")
    monitor, readings = fit_monitor(settings, for_readings=not to_keep)
    assert readings is not None
    result = monitor.detect_rows(readings, last=not to_keep)
    if result.windows.empty and not to_keep:
        raise InputError(
            f"There are {len(result.readings)} frames in {readings.label}, and a window of "
            f"{settings.window} needs {settings.window + 1}: the first only predicts the next. "
            "Give more frames, or a shorter window."
        )
    if result.windows.p_value.isna().all() and not to_keep:
        raise InputError(f"No window of {readings.label} has readings to judge. Give fuller ones.")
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


def run_detection(settings: DetectSettings) -> Detection:
    """Fit, judge the readings, and write the output if a folder is given."""
    return with_output(lambda: fit_and_detect(settings), settings.readings, settings.out)[1]


detect = command(DetectSettings, run_detection)
