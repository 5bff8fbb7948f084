"""`run` as a `Study`."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mcbench.graphs.generators import GENERATORS
from mcbench.results.selection import Labelled
from mcbench.results.store import Store
from mcbench.studies.detection import table
from mcbench.studies.detection.series import STUDY, Hypothesis, Series, typed
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.versions import superseded

if TYPE_CHECKING:
    from mcbench.reports.page import Section

log = logging.getLogger(__name__)

STRENGTHS = ("onr", "snr")


class _Detection:
    name = STUDY
    typed = staticmethod(typed)
    table = staticmethod(table.table)

    def labelled(self, series: Sequence[Series]) -> list[Labelled]:
        """Without the results of code that the user has edited since."""
        outdated = superseded(series)
        current = [one for one in series if one.name not in outdated]
        if older := len(series) - len(current):
            log.info("%d series of earlier versions of your code are left out.", older)
        points, found = point_labels(current), []
        for one in current:
            own = {"detector": one.key.detector, **own_labels(one)}
            if one.key.hypothesis is Hypothesis.ATTACK:
                labels = table.labels(one)
                own |= {name: labels[name] for name in STRENGTHS}
            found.append(Labelled(one, points[one.point], own))
        return found

    def sections(
        self, series: Sequence[Series], store: Store, settings: ReportSettings
    ) -> list[Section]:
        from mcbench.studies.detection.reporting.report import sections

        return sections(series, store, settings)


DETECTION = _Detection()


def point_labels(series: Sequence[Series]) -> dict[str, dict[str, Any]]:
    """The settings of each point, without hashes."""
    graphs = _graph_names(series)
    configs = {one.point: one.config for one in series}
    return {
        point: {"graph": graphs[point]}
        | {name: value for name, value in config.items() if not name.endswith("_hash")}
        | {"instances": config.get("instances", 1)}
        for point, config in configs.items()
    }


def own_labels(series: Series) -> dict[str, Any]:
    """The options or parameters of its detector."""
    return series.key.options | series.key.params


def _graph_names(series: Sequence[Series]) -> dict[str, str]:
    """For each point, a name that it shares only with points on the same graph.

    The graphs that one generator draws from several seeds count as the same.
    """
    points = {one.point: one for one in series}
    hashes = defaultdict(set)
    for one in points.values():
        label, config = one.info.graph, one.config
        draw = (config["nodes"], config["seed"]) if label in GENERATORS else None
        hashes[label, draw].add(config["graph_hash"])
    shared = {label for (label, _), found in hashes.items() if len(found) > 1}

    def name(one: Series) -> str:
        label = one.info.graph
        return f"{label} {one.config['graph_hash'][:6]}" if label in shared else label

    return {point: name(one) for point, one in points.items()}
