"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the value and the remedy; commands show it with no traceback."""


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a name that is not among the choices, and suggest the nearest one."""
    choices = list(choices)
    if value in choices:
        return
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")
