"""A user's function, with the arguments that it asks for by name."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mcbench.errors import InputError, require_choice
from mcbench.own.finding import find
from mcbench.own.fingerprint import IMPORTED, Snapshot, digest_of, snapshot
from mcbench.own.tracebacks import users_errors

F = TypeVar("F", bound=Callable)
# What the engine can give a function, by name. Each is worked out only if it is asked for.
Offers = Mapping[str, Callable[[], Any]]

# For each function, the variables that it was seen to change: caches and counters, not constants.
_state: dict[int, tuple[Any, set[str]]] = {}


def solver(function: F) -> F:
    """Mark a function from [draws, nodes] weights to sets, so that `run` makes a detector of it.

    It returns positions padded with −1: [draws, max_nodes, max_nodes] as `best_sets` does, or any
    other [draws, sets, width], or [draws, width]. `run` checks each set and adds up its weights.
    """
    if not callable(function) or not hasattr(function, "__dict__"):
        raise InputError(f"solver got {function!r}; put @mcbench.solver above your function.")
    vars(function)["is_mcbench_solver"] = True
    return function


class OwnFunction:
    def __init__(
        self,
        given: Callable | str,
        params: Mapping[str, Any],
        offered: Collection[str],
        label: str | None = None,
    ) -> None:
        """Its first parameter takes the data. Values that a `partial` binds stay as they are."""
        self.function = find(given) if isinstance(given, str) else given
        self.core, self._positional, bound = _unbound(self.function)
        spelled = given.rpartition(":")[2] if isinstance(given, str) else None
        self.name = label or spelled or _name_of(self.core)
        try:
            parameters = list(inspect.signature(self.function).parameters.values())[1:]
        except (TypeError, ValueError):  # some functions written in C have none
            parameters = []
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        free = [p.name for p in named if p.name not in bound]
        self.settable = [name for name in free if name not in offered]
        self._asked = [name for name in free if name in offered]
        self._given = {name: params[name] for name in self.settable if name in params}

        values = {p.name: p.default for p in named if p.name not in self._asked} | bound
        values |= self._given
        for name, value in values.items():
            if value is inspect.Parameter.empty:
                raise InputError(
                    f"{self.name} needs a value for {name}; give params.{name}, or a default. "
                    f"mcbench itself gives: {', '.join(offered)}."
                )
        plain = {name: _plain(value) for name, value in values.items()}
        self.params = {name: value for name, value in plain.items() if value is not None}
        self._other_values = {k: v for k, v in values.items() if k not in self.params}

    @property
    def is_solver(self) -> bool:
        return any(hasattr(one, "is_mcbench_solver") for one in (self.function, self.core))

    def bound(self, offers: Offers) -> Callable[[Any], Any]:
        """A function of the data alone. An error in it shows the user's own lines."""
        keywords = {name: offers[name]() for name in self._asked} | self._given
        file = getattr(getattr(inspect.unwrap(self.core), "__code__", None), "co_filename", "")

        def call(data: Any) -> Any:
            with users_errors(self.name, file):
                return self.function(data, **keywords)

        return call

    def tried(self, probe: Callable[[], Any]) -> tuple[Any, str]:
        """The result of a first call, and a fingerprint of all but the values in `params`."""
        before, result, after = self._snapshot(), probe(), self._snapshot()
        changed = {
            path
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path) and (path in before or IMPORTED not in path)
        }
        _, state = _state.setdefault(id(self.core), (self.core, set()))
        state |= changed
        return result, digest_of(sorted(item for item in after.items() if item[0] not in state))

    def _snapshot(self) -> Snapshot:
        values = self._other_values | {"by position": self._positional}
        return snapshot(self.core, values, without=[*self.params, *self._other_values])


def returned_array(name: str, values: Any) -> np.ndarray:
    """Return what a user's function gave as an array, with NaN where it was masked."""
    with users_errors(f"Reading what {name} returned as an array"):
        if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values)


def require_takers(params: Mapping[str, Any], functions: Sequence[OwnFunction]) -> None:
    """Refuse a parameter that would change nothing."""
    known = list(dict.fromkeys(name for function in functions for name in function.settable))
    for name in params:
        if not known:
            raise InputError(
                f"params.{name} is given, but no function of your own has a parameter to set."
            )
        require_choice("parameter", name, known)


def labelled(what: str, given: Any) -> list[tuple[str | None, Any]]:
    """One function or name, several, or a dict of them by label."""
    if isinstance(given, Mapping):
        entries = list(given.items())
    else:
        several = (
            isinstance(given, Collection) and not isinstance(given, str) and not callable(given)
        )
        entries = [(None, one) for one in (given if several else [given])]
    if not entries:
        raise InputError(f"{what} is empty; give at least one.")
    for label, one in entries:
        if not (label is None or (isinstance(label, str) and label.strip())):
            raise InputError(f"{what} has the label {label!r}; give a word or two.")
        if not (isinstance(one, str) or callable(one)):
            raise InputError(f"{what} holds {one!r}; give a name, a function or file.py:name.")
    return [entry for at, entry in enumerate(entries) if entry not in entries[:at]]


def _unbound(function: Callable) -> tuple[Callable, tuple, dict[str, Any]]:
    if not isinstance(function, partial):
        return function, (), {}
    core, positional, keywords = _unbound(function.func)
    return core, positional + function.args, keywords | function.keywords


def _name_of(function: Callable) -> str:
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _plain(value: Any) -> Any:
    """The value as a column can hold it, without loss; otherwise None."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    if isinstance(value, list | tuple) and len(value) <= 16:
        parts = list(map(_plain, value))
        return None if None in parts else str(parts)
    return value if type(value) in (bool, int, float, str) else None
