"""`run` as a `Study`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcbench.graphs.generators import GENERATORS
from mcbench.results.selection import Labelled
from mcbench.results.store import Store
from mcbench.studies.detection import table
from mcbench.studies.detection.series import STUDY, Hypothesis, Series, typed

if TYPE_CHECKING:
    from mcbench.reports.page import Section

STRENGTHS = ("onr", "snr")


class _Detection:
    name = STUDY
    typed = staticmethod(typed)
    table = staticmethod(table.table)

    def labelled(self, series: Sequence[Series]) -> list[Labelled]:
        graphs, found = graph_names(series), []
        for one in series:
            config = {name: value for name, value in one.config.items() if name != "graph_hash"}
            own = {"detector": one.key.detector, **one.key.options}
            if one.key.hypothesis is Hypothesis.ATTACK:
                labels = table.labels(one)
                own |= {name: labels[name] for name in STRENGTHS}
            found.append(Labelled(one, {"graph": graphs[one.point]} | config, own))
        return found

    def sections(
        self, series: Sequence[Series], store: Store, pfas: Sequence[float] | None
    ) -> list[Section]:
        from mcbench.studies.detection.report import sections

        return sections(series, store, pfas)


DETECTION = _Detection()


def graph_names(series: Sequence[Series]) -> dict[str, str]:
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
