"""Gives the points of a study on graphs their settings, as results show them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from mcbench.graphs.generators import GENERATORS
from mcbench.results.result import is_hash
from mcbench.results.series import Series


def point_labels(series: Iterable[Series]) -> dict[str, dict[str, Any]]:
    """Return the settings of each point, with the graph's name and without hashes.

    Each series has its graph's label in `info.graph`. Different graphs of one label get the start
    of their hash added to it, but those that one generator draws from several seeds do not.
    """
    points = {each.point: (each.info.graph, each.config) for each in series}
    hashes = defaultdict(set)
    for label, config in points.values():
        draw = (config["nodes"], config["seed"]) if label in GENERATORS else None
        hashes[label, draw].add(config["graph_hash"])
    ambiguous = {label for (label, _), graphs in hashes.items() if len(graphs) > 1}

    def settings(label: str, config: dict[str, Any]) -> dict[str, Any]:
        """Return a point's settings without hashes, and with a distinct name for its graph."""
        graph = f"{label} {config['graph_hash'][:6]}" if label in ambiguous else label
        return {"graph": graph} | {k: v for k, v in config.items() if not is_hash(k)}

    return {point: settings(label, config) for point, (label, config) in points.items()}
