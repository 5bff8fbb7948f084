"""Check and name the detectors that a run was given, built in or the user's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.registry import DETECTORS
from mcbench.own.choosing import choices
from mcbench.own.function import OwnFunction

# A user's function gets these where it has a parameter of that name; a measurement has no H.
OFFERED_TO_METERS = ("graph", "adjacency", "frames", "phi", *CONSTRAINTS.owners)
OFFERED = (*OFFERED_TO_METERS, "H")


class Chosen(NamedTuple):
    """This is one of a run's detectors, with its name in the results."""

    name: str  # in the results
    detector: str | OwnFunction  # a built-in one's name, or the user's function


def chosen_detectors(given: Any, params: Mapping[str, Any]) -> list[Chosen]:
    """Return the detectors that the setting `detectors` stands for."""
    return [Chosen(*pair) for pair in choices("detector", given, DETECTORS, params, OFFERED)]
