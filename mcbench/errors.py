"""Defines the error that users are meant to read, and the checks that raise it."""

import difflib
import inspect
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")


class InputError(ValueError):
    """Reports bad input. Its message names the value and the remedy.

    It is a `ValueError`. Commands show its message without a traceback.

    Example:
        >>> import mcbench
        >>> try:
        ...     mcbench.run(trials=0)
        ... except mcbench.InputError as error:
        ...     print(error)
        trials is 0; give a whole number from 1 to ...
    """


def public(function: Callable[P, Result]) -> Callable[P, Result]:
    """Let a wrong call, such as one with an unknown keyword, raise an `InputError`."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        """Call the function, or raise an `InputError` if the arguments do not fit it."""
        for keyword in kwargs:
            require_choice("keyword", keyword, signature.parameters)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"The call is wrong: {error}. See its help().") from None
        return function(*args, **kwargs)

    return call


def listed(names: Iterable[object], most: int = 12) -> str:
    """Join the first few names with commas, for a message, and say how many more there are."""
    texts = [text if text.isprintable() else repr(text) for text in map(str, names)]
    first = ", ".join(texts[:most])
    return first if len(texts) <= most else f"{first} and {len(texts) - most:,} more"


def counted(count: int, thing: str, plural: str = "s") -> str:
    """Write a count with its thing, as in "1 row" or "1,200 rows"."""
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
    """Return a whole number within the bounds as an int, or refuse it. 1e6 is whole."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number: Any = value
        if low <= number <= high and number == int(number):
            return int(number)
    raise InputError(f"{what} is {value!r}; give a whole number from {low:,} to {high:,}.")


def require_between(what: str, value: object, low: float, high: float) -> float:
    """Return a number strictly between the bounds as a float, or refuse it."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    raise InputError(f"{what} is {value!r}; give a number above {low:g} and below {high:g}.")


def zero_or_between(what: str, value: object, high: float) -> float:
    """Return a number from 0 up to, but not at, `high` as a float, or refuse it."""
    if isinstance(value, Real) and value is not True and 0 <= float(value) < high:
        return abs(float(value))  # −0 would name another point
    raise InputError(f"{what} is {value!r}; give a number of at least 0 and below {high:g}.")
