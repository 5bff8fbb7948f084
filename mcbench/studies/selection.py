"""Pick stored series by their settings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from mcbench.errors import InputError, listed, require_choice
from mcbench.graphs.generators import GENERATORS
from mcbench.results.series import Series
from mcbench.settings import distinct
from mcbench.studies.byzantine.trial import TESTS
from mcbench.studies.detection import table

UNSET = "null"
STRENGTHS = ("onr", "snr")


def graph_names(series: Sequence[Series]) -> dict[str, str]:
    """For each point on a graph, a name that it shares only with points on the same graph.

    The graphs that one generator draws from several seeds count as the same.
    """
    points = {one.point: one for one in series if "graph_hash" in one.config}
    hashes = defaultdict(set)
    for one in points.values():
        label, config = one.info["graph"], one.config
        draw = (config["nodes"], config["seed"]) if label in GENERATORS else None
        hashes[label, draw].add(config["graph_hash"])
    shared = {label for (label, _), found in hashes.items() if len(found) > 1}
    return {
        point: one.info["graph"]
        + f" {one.config['graph_hash'][:6]}" * (one.info["graph"] in shared)
        for point, one in points.items()
    }


def plain(value: Any) -> Any:
    """A setting as a number or as text, so that it can be sorted, grouped and shown."""
    if value is None:
        return UNSET
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, Real) else str(value)


def shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def select(series: Sequence[Series], wanted: Mapping[str, Any]) -> list[Series]:
    """The series with one of the wanted values of each key.

    A key that tells a point's series apart leaves in those that lack it: a strength leaves the
    nulls in, and `size_rule` the detectors that have none.
    """
    graphs = graph_names(series)
    found = [(one, _settings(one, graphs)) for one in series]
    for key, values in wanted.items():
        require_choice("setting", key, {name: None for _, known in found for name in known})
        if any(key in ("graph", *one.config) for one in series):  # some points may not store it
            found = [(one, {key: UNSET} | known) for one, known in found]
        stored = dict.fromkeys(known[key] for _, known in found if key in known)
        values = [plain(value) for value in distinct(key, values)]
        for value in values:
            if not any(_same(value, other) for other in stored):
                raise InputError(
                    f"No results have {key}={shown(value)}; choose from: "
                    f"{listed(map(shown, stored))}."
                )
        found = [
            (one, known)
            for one, known in found
            if key not in known or any(_same(value, known[key]) for value in values)
        ]
    return [one for one, _ in found]


def _settings(series: Series, graphs: dict[str, str]) -> dict[str, Any]:
    key = {name: value for name, value in series.key.items() if value not in (None, TESTS)}
    key |= key.pop("options", {})
    if series.key.get("onr") is not None:
        key |= {name: value for name, value in table.labels(series).items() if name in STRENGTHS}
    graph = {"graph": graphs[series.point]} if series.point in graphs else {}
    settings = graph | series.config | key
    return {name: plain(value) for name, value in settings.items() if name != "graph_hash"}


def _same(wanted: Any, stored: Any) -> bool:
    """Also where a number was given as text."""
    if isinstance(wanted, str) and not isinstance(stored, str):
        with suppress(ValueError):
            wanted = int(wanted) if wanted.isdigit() else float(wanted)
    if isinstance(stored, float) and not isinstance(wanted, str):
        return math.isclose(wanted, stored)
    return bool(wanted == stored)
