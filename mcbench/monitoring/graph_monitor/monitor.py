"""Provide `mcbench.Monitor`, which is fitted once and then judges readings as they come."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import pandas as pd

from mcbench.errors import require_choice
from mcbench.files.archives import FilePath
from mcbench.files.notes import collected_notes
from mcbench.graphs.graph import Graph
from mcbench.monitoring.graph_monitor.feed import Feed
from mcbench.monitoring.graph_monitor.findings import Findings
from mcbench.monitoring.graph_monitor.model import MonitorModel
from mcbench.monitoring.graph_monitor.network import Network, graph_of
from mcbench.monitoring.graph_monitor.recordings import Recording, read_inputs
from mcbench.monitoring.graph_monitor.result import Detection, describe, promised
from mcbench.monitoring.graph_monitor.rows import RowReader
from mcbench.monitoring.graph_monitor.saving import MONITOR_FILE
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.monitoring.graph_monitor.stream import Checkpoint
from mcbench.settings import declared


class Monitor:
    """A monitor judges readings as they come, with the alarms of one call of `mcbench.detect`.

    Make one with `Monitor.fit` or `Monitor.load`.

    Attributes:
        notes: what the fit left out or assumed, in sentences.
        unjudged: the new rows that the last call could not judge, counted by reason: "too_late"
            or "far_ahead". It is empty if there were none.

    >>> import numpy as np
    >>> import mcbench
    >>> rng = np.random.default_rng(0)
    >>> monitor = mcbench.Monitor.fit(rng.standard_normal((1000, 8)))
    >>> len(monitor.update(rng.standard_normal((10, 8))))  # the first window ends at row 5
    6
    >>> windows = monitor.update([0, 0, 20, 0, 0, 0, 0, 0])
    >>> windows.alarm.item(), windows.suspects.item()
    (True, [2])
    """

    READING_SETTINGS = ("time", "missing", "exclude", "day_first", "device")

    def __init__(self, model: MonitorModel, notes: list[str], feed: Feed | None = None) -> None:
        """Make a monitor of a fitted model, which goes on from `feed` if one is given."""
        self.model, self.notes = model, notes
        self.unjudged: dict[str, int] = {}
        self._feed = feed or Feed([Checkpoint.start(model)])
        self._reader = RowReader(model.layout, model.settings)

    def __repr__(self) -> str:
        """Describe the monitor: its sensors, its P_fa, its rows so far and what it promises."""
        sensors, rows = len(self.model.network.positions), self._feed.count
        head = f"Monitor of {sensors:,} sensors at P_fa {self.model.settings.pfa:g}."
        return "\n".join([f"{head} Rows taken: {rows:,}.", *promised(self.model).summary])

    @classmethod
    def fit(
        cls, history: Any = None, graph: Any = None, pfa: float = 0.01, **options: Any
    ) -> Monitor:
        """Learn what is normal from a history, or take it from the options `phi` and `sigma`.

        Args:
            history: readings of normal operation: a path, a data frame or an array, or a list.
            graph: a path or a networkx graph. Left out, it is learned, or is the pattern of Φ.
            pfa: the share of clean windows that may raise an alarm.
            options: any others of `mcbench.detect`, but for `readings` and `out`.

        Returns:
            A monitor that has judged no rows yet.
        """
        allowed = [setting.name for setting in declared(DetectSettings)]
        for keyword in options:
            require_choice("keyword", keyword, sorted(set(allowed) - {"readings", "out"}))
        return fit_monitor(DetectSettings(None, graph, history, pfa, **options))[0]

    @classmethod
    def load(cls, path: FilePath, **options: Any) -> Monitor:
        """Open a saved monitor.

        Args:
            path: a file that `save` or `mcbench detect --save` wrote, in this release or before.
            options: `time`, `missing`, `exclude`, `day_first` or `device`, in place of the fit's.

        Returns:
            The monitor, which goes on where it stopped.
        """
        for keyword in options:
            require_choice("keyword", keyword, cls.READING_SETTINGS)
        saved = MONITOR_FILE.load(path)
        model = replace(saved["model"], settings=replace(saved["model"].settings, **options))
        return cls(model, saved["notes"], saved["feed"])

    def save(self, path: FilePath) -> None:
        """Write the monitor to the file `path`, whole or not at all. Only a monitor is replaced."""
        MONITOR_FILE.save(path, {"model": self.model, "notes": self.notes, "feed": self._feed})

    def update(self, rows: Any) -> pd.DataFrame:
        """Judge the rows that are new. If this raises an error, the monitor is as it was before.

        Args:
            rows: a path, a data frame or a [rows, sensors] array; or one row as a series, a
                dictionary or a flat array. Dated rows may come late, or more than once.

        Returns:
            The rows of the table `windows` that these rows complete. A window that a late row
            changes is returned again, and replaces the earlier one with the same `end`.
        """
        return self._take(self._reader.read(rows)).windows

    def detect(self, rows: Any) -> Detection:
        """Judge `rows` as `update` does, and return all the tables that `mcbench.detect` has."""
        return self.detect_rows(rows, last=False)

    def detect_rows(self, rows: Any, last: bool) -> Detection:
        """Judge the rows and return all the tables, as `detect` does.

        A monitor whose call was its `last` is of no further use.
        """
        with collected_notes() as notes:
            recording = self._reader.read(rows)
            result = describe(self._take(recording, last))
        return replace(result, notes=[*recording.notes, *notes])

    def _take(self, recording: Recording, last: bool = False) -> Findings:
        """Give rows to a copy of the feed, and keep that copy if they are not refused."""
        model, feed = self.model, copy(self._feed)
        if model.layout.names is None and recording.names:
            model = _with_names(model, recording.names)
        findings = feed.take(model, recording, last)
        if model is not self.model:
            self.model, self._reader = model, RowReader(model.layout, model.settings)
        self._feed, self.unjudged = feed, findings.unjudged
        return findings


def _with_names(model: MonitorModel, names: list[str]) -> MonitorModel:
    """Return a copy of a model whose sensors have no names, with these names for them.

    They are those of its first readings, and later readings are matched by them.
    """
    graph, positions = model.network.graph, model.network.positions
    columns = [f"column {place + 1}" for place in range(model.layout.count)]
    labels = list(graph.labels)
    for name, column, node in zip(names, model.layout.watched, positions, strict=True):
        columns[column] = name
        if labels[node] == column:
            labels[node] = name
    network = Network(Graph(graph.nodes, graph.edges, labels), positions)
    return replace(model, layout=replace(model.layout, names=columns), network=network)


def fit_monitor(
    settings: DetectSettings, for_readings: bool = False
) -> tuple[Monitor, Recording | None]:
    """Fit a monitor. Return it with the readings, which it has not judged yet.

    A monitor `for_readings` watches only the columns that they have.
    """
    # Fitting needs libraries that a scheduled call has no time to import.
    from mcbench.files.node_matrices import read_square_matrix
    from mcbench.monitoring.graph_monitor import fitting, known_model

    settings.require_a_basis()
    with collected_notes() as notes:
        graph = graph_of(settings)
        nodes = list(graph.names or ()) if graph else []
        if settings.history is None:
            phi, names = read_square_matrix("phi", settings.phi)
            history, readings = read_inputs(settings, [*nodes, *(names or ())])
            model = known_model.from_known(settings, graph, phi, names, readings)
        else:
            history, readings = read_inputs(settings, nodes)
            assert history is not None
            model = fitting.from_history(
                settings, graph, history, readings if for_readings else None
            )
    return Monitor(model, [*history.notes, *notes] if history else notes), readings
