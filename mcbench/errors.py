"""The errors that users are meant to read."""

import difflib
import inspect
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")


class InputError(ValueError):
    """Bad input. The message names the value and the remedy; commands show it with no traceback."""


def public(function: Callable[P, Result]) -> Callable[P, Result]:
    """Let a wrong call, such as one with an unknown keyword, raise an `InputError`."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        for keyword in kwargs:
            require_choice("keyword", keyword, signature.parameters)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"The call is wrong: {error}. See its help().") from None
        return function(*args, **kwargs)

    return call


def listed(names: Iterable[object], most: int = 12) -> str:
    """The first few names, for a message."""
    texts = [text if text.isprintable() else repr(text) for text in map(str, names)]
    first = ", ".join(texts[:most])
    return first if len(texts) <= most else f"{first} and {len(texts) - most:,} more"


def counted(count: int, thing: str, plural: str = "s") -> str:
    return f"{count:,} {thing}{'' if count == 1 else plural}"


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a name that is not among the choices, and suggest the nearest one."""
    choices = list(choices)
    if isinstance(value, Hashable) and value in choices:
        return
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def require_whole(what: str, value: object, low: int, high: int) -> int:
    """The value as an int; 1e6 is as good as 1000000."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number: Any = value
        if low <= number <= high and number == int(number):
            return int(number)
    raise InputError(f"{what} is {value!r}; give a whole number from {low:,} to {high:,}.")


def require_between(what: str, value: object, low: float, high: float) -> float:
    """The value as a float strictly between the bounds."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    raise InputError(f"{what} is {value!r}; give a number above {low:g} and below {high:g}.")


def zero_or_between(what: str, value: object, high: float) -> float:
    return 0.0 if isinstance(value, Real) and value == 0 else require_between(what, value, 0, high)
