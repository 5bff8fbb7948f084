"""Check and name the detectors or estimators that a run was given, built in or the user's own."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from mcbench.errors import InputError, require_choice
from mcbench.own.finding import is_own
from mcbench.own.function import OwnFunction, labelled

# Its name in the results; and a built-in one's own name, or the user's function.
Choice: TypeAlias = tuple[str, str | OwnFunction]


def choices(
    what: str,
    given: Any,
    built_in: Collection[str],
    params: Mapping[str, Any],
    offered: Collection[str],
    leading: int = 1,
) -> list[Choice]:
    """Return each detector or estimator that was given, with its name in the results.

    `what` is "detector" or "estimator". A user's function gets those of the `offered` values for
    which it has a parameter, after its `leading` ones, which take the data. Two that would share a
    name are refused.
    """
    chosen: list[Choice] = []
    for label, entry in labelled(f"{what}s", given):
        if is_own(entry):
            entry = OwnFunction(entry, params, offered, label, leading)
            lambdas = sum(name.startswith("lambda") for name, _ in chosen)
            if entry.name == "lambda" and lambdas:
                entry.name = f"lambda {lambdas + 1}"
            name = entry.name
        else:
            require_choice(what, entry, built_in)
            name = label or entry
        hides_a_built_in = name in built_in and entry != name
        namesakes = [other for taken, other in chosen if taken == name]
        if hides_a_built_in or not all(_twins(entry, other) for other in namesakes):
            raise InputError(
                f"Two {what}s are called {name!r}. Rename yours, or label them in a dict: "
                f'{what}s={{"mine": function}}.'
            )
        chosen.append((name, entry))
    return chosen


def _twins(a: str | OwnFunction, b: str | OwnFunction) -> bool:
    """Return whether two are one function with other parameters, and so may share its name."""
    if isinstance(a, OwnFunction) and isinstance(b, OwnFunction):
        return a.core is b.core and a.params != b.params
    return False
