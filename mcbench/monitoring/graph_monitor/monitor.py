"""`mcbench.Monitor`: fit once, then judge readings as they come."""

from __future__ import annotations

import logging
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcbench.errors import InputError, require_choice
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor import overlap, saving
from mcbench.monitoring.graph_monitor.clock import in_seconds, time_kind, usual_step
from mcbench.monitoring.graph_monitor.events import window_table
from mcbench.monitoring.graph_monitor.model import Model
from mcbench.monitoring.graph_monitor.network import Network, graph_of
from mcbench.monitoring.graph_monitor.notes import collected_notes
from mcbench.monitoring.graph_monitor.recordings import Recording, read_inputs, require_same_step
from mcbench.monitoring.graph_monitor.result import Detection, describe, promised
from mcbench.monitoring.graph_monitor.rows import RowReader
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.monitoring.graph_monitor.stream import Findings, Progress, advance, nothing_found
from mcbench.settings import declared

log = logging.getLogger(__name__)

_TELLING_ROWS = 20  # fewer do not show a feed's usual step


class Monitor:
    """Judges readings as they come, with the same result as one call of `mcbench.detect`.

    Make one with `Monitor.fit` or `Monitor.load`. `notes` lists what the fit left out or assumed.
    """

    READING_SETTINGS = ("time", "missing", "exclude", "day_first", "device")

    def __init__(self, model: Model, notes: list[str], progress: Progress | None = None) -> None:
        self.model, self.notes = model, notes
        self._progress = progress or Progress.start(model)
        self._reader = RowReader(model.layout, model.settings)

    def __repr__(self) -> str:
        sensors, frames = len(self.model.network.positions), self._progress.frames
        head = f"Monitor of {sensors:,} sensors at P_fa {self.model.settings.pfa:g}."
        return "\n".join([f"{head} Rows judged: {frames:,}.", *promised(self.model).summary])

    @classmethod
    def fit(
        cls, history: Any = None, graph: Any = None, pfa: float = 0.01, **options: Any
    ) -> Monitor:
        """Learn what is normal from a history, or take it from `phi` and `sigma`.

        The arguments are those of `mcbench.detect`, without `readings` and `out`.
        """
        names = [one.name for one in declared(Settings) if one.name not in ("readings", "out")]
        for keyword in options:
            require_choice("keyword", keyword, names)
        return fit_monitor(Settings(None, graph, history, pfa, **options))[0]

    @classmethod
    def load(cls, path: saving.FilePath, **options: Any) -> Monitor:
        """A saved monitor, which goes on where it stopped.

        `time`, `missing`, `exclude`, `day_first` and `device` replace those of the fit.
        """
        for keyword in options:
            require_choice("keyword", keyword, cls.READING_SETTINGS)
        saved = saving.load(path)
        model = saved["model"]
        model = replace(model, settings=replace(model.settings, **options))
        return cls(model, saved["notes"], saved["progress"])

    def save(self, path: saving.FilePath) -> None:
        """Write the model and the progress to one file, whole or not at all."""
        saving.save(path, {"model": self.model, "notes": self.notes, "progress": self._progress})

    def update(self, rows: Any) -> pd.DataFrame:
        """Judge the rows that are new, and return the rows of `windows` that they complete.

        `rows` is a path, a data frame or a [rows, sensors] array; or one row as a series, a
        dictionary or a flat array. If this raises an error, the monitor is as it was before.
        """
        findings, _ = self._advance(rows)
        return window_table(self.model, findings)

    def detect(self, rows: Any) -> Detection:
        """Like `update`, but with the events, suspects and nodes of those windows too."""
        with collected_notes() as notes:
            findings, recording = self._advance(rows)
            result = describe(self.model, findings, recording)
        return replace(result, notes=[*recording.notes, *notes])

    def _advance(self, rows: Any) -> tuple[Findings, Recording]:
        """Also the rows that were new."""
        recording = self._reader.read(rows)
        if len(recording.values):
            self._require_like_times(recording)
            self._drop_judged(recording)
        if not len(recording.values):
            return nothing_found(self.model, self._progress), recording
        progress = deepcopy(self._progress)
        findings = advance(self.model, progress, recording.values, recording.times)
        last = slice(-overlap.REMEMBERED, None)
        times = None if recording.times is None else recording.times[last]
        digests = overlap.digests(recording.values[last], times)
        progress.digests = np.append(progress.digests, digests)[last]
        self._progress = progress
        if self.model.layout.names is None and recording.names:
            self._take_names(recording.names)
        return findings, recording

    def _require_like_times(self, recording: Recording) -> None:
        times, frames = recording.times, self._progress.frames
        if frames and (now := time_kind(times)) != (before := time_kind(self._progress.times)):
            raise InputError(
                f"There are {now} in {recording.label}, but the monitor's earlier rows had "
                f"{before}. Give all rows their times alike."
            )
        telling = len(recording.values) > (_TELLING_ROWS if frames else self.model.settings.window)
        if telling and times is not None and in_seconds(times):
            model = self.model
            require_same_step(recording.label, usual_step(times), model.layout.label, model.clock)

    def _drop_judged(self, recording: Recording) -> None:
        values, times, progress = recording.values, recording.times, self._progress
        new = overlap.new_rows(values, times, progress.digests, progress.times, self.model.clock)
        if old := (~new).sum():
            log.info("Rows that are no later than those judged before, and skipped: %d.", old)
            recording.values, recording.times = values[new], None if times is None else times[new]

    def _take_names(self, names: list[str]) -> None:
        """A model without names takes those of its first readings, and goes by them from then."""
        model, graph = self.model, self.model.network.graph
        layout_names = [f"column {at + 1}" for at in range(model.layout.count)]
        labels = list(graph.labels)
        for name, column, node in zip(
            names, model.layout.watched, model.network.positions, strict=True
        ):
            layout_names[column] = name
            labels[node] = name if labels[node] == column else labels[node]
        network = Network(Graph(graph.nodes, graph.edges, labels), model.network.positions)
        layout = replace(model.layout, names=layout_names)
        self.model = replace(model, layout=layout, network=network)
        self._reader = RowReader(layout, model.settings)


def fit_monitor(settings: Settings, for_readings: bool = False) -> tuple[Monitor, Recording | None]:
    """Also the readings, unjudged. A monitor `for_readings` watches only the columns they have."""
    # Fitting needs libraries that a scheduled call has no time to import.
    from mcbench.monitoring.graph_monitor import fitting, known_model

    settings.require_a_basis()
    with collected_notes() as notes:
        graph = graph_of(settings)
        nodes = list(graph.names or ()) if graph else []
        if settings.history is None:
            phi, names = known_model.read_transition(settings.phi)
            history, readings = read_inputs(settings, [*nodes, *(names or ())])
            model = known_model.from_known(settings, graph, phi, names, readings)
        else:
            history, readings = read_inputs(settings, nodes)
            assert history is not None
            only = readings if for_readings else None
            model = fitting.from_history(settings, graph, history, only)
    return Monitor(model, [*history.notes, *notes] if history else notes), readings
