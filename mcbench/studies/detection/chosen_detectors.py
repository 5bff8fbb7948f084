"""The detectors that a run was given: built in or the user's own, with or without labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mcbench.constraints.registry import CONSTRAINTS
from mcbench.detectors.registry import DETECTORS
from mcbench.errors import InputError, require_choice
from mcbench.own.finding import is_own
from mcbench.own.function import OwnFunction, labelled

OFFERED = ("graph", "frames", "phi", *CONSTRAINTS.owners)  # to a function with such a parameter


class Chosen(NamedTuple):
    name: str  # in the results
    detector: str | OwnFunction  # a built-in one's name, or the user's function


def chosen_detectors(given: Any, params: Mapping[str, Any]) -> list[Chosen]:
    found: list[Chosen] = []
    for label, one in labelled("detectors", given):
        if is_own(one):
            function = OwnFunction(one, params, OFFERED, label)
            if function.name == "lambda" and (earlier := sum(map(_is_lambda, found))):
                function.name = f"lambda {earlier + 1}"
            new = Chosen(function.name, function)
        else:
            require_choice("detector", one, DETECTORS)
            new = Chosen(label or one, one)
        takes_a_name = new.name in DETECTORS and new.detector != new.name
        if takes_a_name or any(_clash(new, other) for other in found):
            raise InputError(
                f"Two detectors are called {new.name!r}. Rename yours, or label them in a dict: "
                'detectors={"mine": function}.'
            )
        found.append(new)
    return found


def _is_lambda(chosen: Chosen) -> bool:
    return chosen.name.startswith("lambda")


def _clash(a: Chosen, b: Chosen) -> bool:
    """One function may stand twice under its name, with other parameters."""
    if isinstance(a.detector, OwnFunction) and isinstance(b.detector, OwnFunction):
        twins = a.detector.core is b.detector.core and a.detector.params != b.detector.params
        return a.name == b.name and not twins
    return a.name == b.name
