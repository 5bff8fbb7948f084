"""The detectors or estimators that a run was given: built in or the user's own, with any labels."""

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
) -> list[Choice]:
    """`what` is "detector" or "estimator". `offered` go to a function with such a parameter."""
    found: list[Choice] = []
    for label, one in labelled(f"{what}s", given):
        if is_own(one):
            one = OwnFunction(one, params, offered, label)
            lambdas = sum(name.startswith("lambda") for name, _ in found)
            if one.name == "lambda" and lambdas:
                one.name = f"lambda {lambdas + 1}"
            name = one.name
        else:
            require_choice(what, one, built_in)
            name = label or one
        takes_a_name = name in built_in and one != name
        if takes_a_name or any(name == taken and not _twins(one, other) for taken, other in found):
            raise InputError(
                f"Two {what}s are called {name!r}. Rename yours, or label them in a dict: "
                f'{what}s={{"mine": function}}.'
            )
        found.append((name, one))
    return found


def _twins(a: str | OwnFunction, b: str | OwnFunction) -> bool:
    """One function may stand twice under its name, with other parameters."""
    if isinstance(a, OwnFunction) and isinstance(b, OwnFunction):
        return a.core is b.core and a.params != b.params
    return False
