"""Call a user's function with the arguments that it asks for by name."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mcbench.errors import InputError, require_choice
from mcbench.own.finding import find
from mcbench.own.fingerprint import IMPORTED, Snapshot, digest_of, snapshot
from mcbench.own.reads import Reads
from mcbench.own.tracebacks import users_errors

F = TypeVar("F", bound=Callable)
# What the engine can give a function, by name. Each is worked out only if it is asked for.
Offers = Mapping[str, Callable[[], Any]]

# For each function, the variables that it was seen to change: caches and counters, not constants.
_state: dict[int, tuple[Any, set[str]]] = {}


def solver(function: F) -> F:
    """Mark a function from [draws, nodes] weights to sets, so that `run` makes a detector of it.

    `run` checks each set that the function returns, passes over those that are not feasible, and
    adds up the weights itself.

    function: takes the weights, and by name any of `graph`, `max_nodes` and the other limits. It
        returns positions padded with −1: [draws, max_nodes, max_nodes] as `best_sets` does, or any
        other [draws, sets, width], or [draws, width].

    Returns the same function, marked.

    >>> import mcbench
    >>> @mcbench.solver
    ... def heaviest_node(weights):
    ...     return weights.argmax(axis=1)[:, None]
    >>> table = mcbench.run(nodes=12, max_nodes=1, snr=100, trials=1000, detectors=heaviest_node)
    >>> table.recovered.tolist()
    [1.0]
    """
    if not callable(function) or not hasattr(function, "__dict__"):
        raise InputError(f"solver got {function!r}; put @mcbench.solver above your function.")
    vars(function)["is_mcbench_solver"] = True
    return function


class OwnFunction:
    """This wraps a user's function, and knows where each of its arguments comes from.

    Its `leading` parameters take the data. Any other takes what a `partial` has bound, what mcbench
    has `offered` under that name, the user's value in `params`, or its default.
    """

    def __init__(
        self,
        given: Callable | str,
        params: Mapping[str, Any],
        offered: Collection[str],
        label: str | None = None,
        leading: int = 1,
    ) -> None:
        """Find the user's function, and settle which arguments mcbench and `params` supply.

        `given` is the function or its `file.py:name`. `offered` names the values that mcbench can
        give, and `leading` counts the parameters that take the data.
        """
        self.function = find(given) if isinstance(given, str) else given
        self.core, self._positional, fixed = _unbound(self.function)
        self.name = label or _name_of(given if isinstance(given, str) else self.core)

        defaults = _keyword_defaults(self.function, leading)
        free = [name for name in defaults if name not in fixed]
        self.asked = [name for name in free if name in offered]  # of mcbench
        self.settable = [name for name in free if name not in offered]  # by `params`
        self._given = {name: params[name] for name in self.settable if name in params}

        values = {name: value for name, value in defaults.items() if name not in self.asked}
        values |= fixed | self._given
        _require_values(self.name, values, offered)
        # Plain values become columns of the results; the others go into the fingerprint.
        plain = {name: _plain(value) for name, value in values.items()}
        self.params = {name: value for name, value in plain.items() if value is not None}
        self._other_values = {name: values[name] for name in values if name not in self.params}
        self._texts = snapshot(None, {name: values[name] for name in self.params}, ()).texts
        self.reads = Reads()

    @property
    def is_solver(self) -> bool:
        """Return whether the function was marked with `mcbench.solver`."""
        return any(
            hasattr(function, "is_mcbench_solver") for function in (self.function, self.core)
        )

    def bound(self, offers: Offers) -> Callable[..., Any]:
        """Return the user's function with its keywords filled in, so that it takes only the data.

        `offers` works out, by name, each value that it asks of mcbench, such as the graph. An error
        in the function shows the user's own lines.
        """
        keywords = {name: offers[name]() for name in self.asked} | self._given
        file = getattr(getattr(inspect.unwrap(self.core), "__code__", None), "co_filename", "")

        def call(*data: Any) -> Any:
            """Call the user's function on the data, and report its exceptions as the user's."""
            with users_errors(self.name, file):
                return self.reads.during(partial(self.function, *data, **keywords))

        return call

    def tried(self, probe: Callable[[], Any]) -> tuple[Any, str]:
        """Run `probe`, which calls the function. Return its result and the code's fingerprint.

        The fingerprint leaves out the values in `params`, and the variables that the call changed.
        Afterwards `reads` knows the files and the variables of the environment that it uses.
        """
        before, result = self._snapshot().tokens, probe()
        after, codes, texts = self._snapshot()
        self.reads.within_reach(codes, texts | self._texts)
        changed = {
            path
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path) and (path in before or IMPORTED not in path)
        }
        _, state = _state.setdefault(id(self.core), (self.core, set()))
        state |= changed
        return result, digest_of(sorted(item for item in after.items() if item[0] not in state))

    def _snapshot(self) -> Snapshot:
        """Describe all that the function can reach, but for its `params`."""
        values = self._other_values | {"by position": self._positional}
        return snapshot(self.core, values, without=[*self.params, *self._other_values])


def returned_array(name: str, values: Any) -> np.ndarray:
    """Return what a user's function gave as an array, with NaN where it was masked."""
    with users_errors(f"Reading what {name} returned as an array"):
        if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values)


def require_takers(params: Mapping[str, Any], functions: Sequence[OwnFunction]) -> None:
    """Refuse a name in `params` that none of the user's functions takes."""
    known = list(dict.fromkeys(name for function in functions for name in function.settable))
    for name in params:
        if not known:
            raise InputError(
                f"params.{name} is given, but no function of your own has a parameter to set."
            )
        require_choice("parameter", name, known)


def labelled(what: str, given: Any) -> list[tuple[str | None, Any]]:
    """Return (label or None, choice) pairs, from one choice, several, or a dict by label.

    A choice is a name or a function. Repeats are dropped.
    """
    if isinstance(given, Mapping):
        entries = list(given.items())
    elif isinstance(given, Collection) and not isinstance(given, str) and not callable(given):
        entries = [(None, choice) for choice in given]
    else:
        entries = [(None, given)]
    if not entries:
        raise InputError(f"{what} is empty; give at least one.")
    for label, choice in entries:
        if not (label is None or (isinstance(label, str) and label.strip())):
            raise InputError(f"{what} has the label {label!r}; give a word or two.")
        if not (isinstance(choice, str) or callable(choice)):
            raise InputError(f"{what} holds {choice!r}; give a name, a function or file.py:name.")
    return [entry for place, entry in enumerate(entries) if entry not in entries[:place]]


def _unbound(function: Callable) -> tuple[Callable, tuple, dict[str, Any]]:
    """Return the function within any `partial`s, and the arguments and keywords that they bind."""
    if not isinstance(function, partial):
        return function, (), {}
    core, positional, keywords = _unbound(function.func)
    return core, positional + function.args, keywords | function.keywords


def _keyword_defaults(function: Callable, leading: int) -> dict[str, Any]:
    """Return the default of each parameter after the leading ones that can be given by name."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[leading:]
    except (TypeError, ValueError):  # some functions written in C have no signature
        return {}
    by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return {p.name: p.default for p in parameters if p.kind in by_name}


def _require_values(function: str, values: Mapping[str, Any], offered: Collection[str]) -> None:
    """Refuse a function with a parameter that neither the user nor mcbench gives a value."""
    for name, value in values.items():
        if value is inspect.Parameter.empty:
            raise InputError(
                f"{function} needs a value for {name}; give params.{name}, or a default. "
                f"mcbench itself gives: {', '.join(offered)}."
            )


def _name_of(function: Callable | str) -> str:
    """Return the name of a function, or the name that ends `file.py:name`."""
    if isinstance(function, str):
        return function.rpartition(":")[2]
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _plain(value: Any) -> Any:
    """Return a parameter's value as a table's column can hold it, or None if no column can."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    if isinstance(value, list | tuple) and len(value) <= 16:
        parts = list(map(_plain, value))
        return None if None in parts else str(parts)
    return value if type(value) in (bool, int, float, str) else None
