"""Check and name the detectors that a run was given, built in or the user's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.registry import DETECTORS
from mcbench.own.choosing import choices
from mcbench.own.function import OwnFunction

OFFERED = ("graph", "frames", "phi", *CONSTRAINTS.owners)  # to a function with such a parameter


class Chosen(NamedTuple):
    """This is one of a run's detectors, with its name in the results."""

    name: str  # in the results
    detector: str | OwnFunction  # a built-in one's name, or the user's function


def chosen_detectors(given: Any, params: Mapping[str, Any]) -> list[Chosen]:
    """Return the detectors that the setting `detectors` stands for."""
    return [Chosen(*pair) for pair in choices("detector", given, DETECTORS, params, OFFERED)]
