"""A fingerprint covers a function's code, and every value that the code can reach.

Comments, docstrings, line numbers and the code of installed libraries play no part.
"""

import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mcbench.own.tracebacks import in_a_library

Entries: TypeAlias = Iterator[tuple[str, str]]

IMPORTED = "import "  # marks the path of a module that a function imports as it runs
_DEEPEST = 32  # levels of objects that are followed at once, well within Python's stack
_MOST_TEXTS = 100  # of one container, that are taken as possible names of files
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...), np.generic)
_NOT_BEHAVIOUR = {"__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__"}
_NOT_BEHAVIOUR |= {"__slotnames__", "__annotations__", "__dataclass_fields__", "_abc_impl"}


class Snapshot(NamedTuple):
    """A snapshot describes all that a function can reach at one moment."""

    tokens: dict[str, str]  # a digest of each variable's value, by the variable's path
    codes: list[CodeType]  # of the user's functions
    texts: set[str]  # among the values and the code's constants


def digest_of(value: object) -> str:
    """Return a short hash of a value's `repr`."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def snapshot(function: Any, values: dict[str, Any], without: Iterable[str]) -> Snapshot:
    """Describe all that a function and some further values can reach.

    The defaults of the parameters that `without` names are left out.
    """
    walk = _Walk(getattr(function, "__module__", None) or "")
    tokens = dict(walk.entries(function, ""))
    for name, value in values.items():
        tokens |= dict(walk.entries(value, f"argument {name}"))
    left_out = {f"{start}.default {name}" for name in without for start in ("", ".wrapped")}
    tokens = {path: token for path, token in tokens.items() if path not in left_out}
    return Snapshot(tokens, walk.codes, walk.texts)


class _Walk:
    """A walk follows all that one function refers to, and yields a path and a token for each.

    A *token* is a text that changes whenever the value does.
    """

    def __init__(self, module: str) -> None:
        """Start a walk from a function of this module, whose package counts as the user's own."""
        self.package = module.partition(".")[0]  # the user's own, even where it is installed
        # Both hold the objects, so that no id is used again.
        self.seen: dict[int, Any] = {}  # those that have a path
        self.tokens: dict[int, tuple[Any, str]] = {}  # those within them
        self.depth = 0  # of the tokens that are being worked out
        self.postponed: list[Any] = []
        self.codes: list[CodeType] = []
        self.texts: set[str] = set()

    def entries(self, value: Any, path: str, names: Iterable[str] = ()) -> Entries:
        """Yield the path and token of a value, and those of the values within it.

        `names` are those that the code uses, and pick among a module's attributes.
        """
        self._collect_texts(value)
        if isinstance(value, _PLAIN):
            yield path, repr(value)
        elif isinstance(value, ModuleType):
            yield from self._module(value, path, names)
        elif isinstance(value, type) and not self._is_users(sys.modules.get(value.__module__)):
            yield path, f"{value.__module__}.{value.__qualname__}"
        elif id(value) in self.seen:
            yield path, "as before"
        elif self.depth or path.count(".") >= _DEEPEST:
            yield path, self._token_of_object(value)
        else:
            self.seen[id(value)] = value
            yield from self._object(value, path)

    def _object(self, value: Any, path: str) -> Entries:
        """Yield the paths and tokens that describe a function, class, container or instance."""
        if isinstance(value, FunctionType):
            yield from self._function(value, path)
        elif isinstance(value, type):
            yield path, self._token(value.__bases__)
            yield from self._attributes(vars(value), path)
        elif isinstance(value, MethodType):
            yield from self._attributes({"code": value.__func__, "self": value.__self__}, path)
        elif isinstance(value, partial):
            yield from self._attributes({"code": value.func, "args": value.args}, path)
            yield from self._attributes(value.keywords, path)
        elif isinstance(value, property):
            yield from self.entries(value.fget, path)
        elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
            # Each entry has a path, so one that serves as a cache does not hide the others.
            yield path, digest_of(list(value))
            for key, item in value.items():
                yield from self.entries(item, f"{path}.{key!r}")
        elif isinstance(value, dict | list | tuple | set | frozenset):
            yield path, self._container(value)
        else:
            yield from self._instance(value, path)

    def _instance(self, value: Any, path: str) -> Entries:
        """Yield the paths and tokens of an instance's attributes, or of a library's state."""
        if self._is_users(sys.modules.get(type(value).__module__)):
            slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
            state = getattr(value, "__dict__", {}) | slots
            yield from self._attributes({"class": type(value), **state}, path)
        elif (inner := _wrapped(value)) is not None:
            yield from self.entries(inner, f"{path}.wrapped")
        else:
            yield path, self._token(_state(value))

    def _function(self, function: FunctionType, path: str) -> Entries:
        """Yield the paths and tokens of a function's code, defaults, closure and globals."""
        code = function.__code__
        positional = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            yield f"{path}.default {name}", self._token(value)
        names = sorted(set(_names(code)))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a cell that is still empty
                yield from self.entries(cell.cell_contents, f"{path}.{name}", names)
        home = function.__globals__.get("__name__", "")
        if in_a_library(code.co_filename) and home.partition(".")[0] != self.package:
            yield path, f"{home}.{code.co_qualname}"
            return
        yield path, self._code(code)
        yield from self._attributes(vars(function), path)
        for name in names:
            if name in function.__globals__:
                yield from self.entries(function.__globals__[name], f"{path}.{name}", names)
            elif self._is_users(module := sys.modules.get(name)):
                yield from self.entries(module, f"{path}.{IMPORTED}{name}", names)

    def _code(self, code: CodeType) -> str:
        """Return a digest of the instructions, which leave out a docstring and line numbers."""
        self.codes.append(code)
        steps = []
        for step in dis.get_instructions(code):
            if step.opcode in dis.hasconst:
                self._collect_texts(step.argval)
            operand = step.argval if step.opcode not in dis.hasjrel else step.arg
            token = self._code(operand) if isinstance(operand, CodeType) else _constant(operand)
            steps.append((step.opname, token))
        return digest_of(steps)

    def _module(self, module: ModuleType, path: str, names: Iterable[str]) -> Entries:
        """Yield a module's path and name and, if it is the user's, the attributes that are used.

        `names` are those that the code uses.
        """
        yield path, module.__name__
        if self._is_users(module) and path.count(".") < _DEEPEST:  # modules may import each other
            for name in names:
                if name in vars(module) and vars(module)[name] is not module:
                    yield from self.entries(vars(module)[name], f"{path}.{name}", names)

    def _attributes(self, values: Any, path: str) -> Entries:
        """Yield the path and token of each named value in `values`, and of those within it.

        A token is a text that changes whenever the value does. Names such as `__doc__`, which
        cannot change what the function returns, are skipped.
        """
        for name in sorted(set(values) - _NOT_BEHAVIOUR):
            yield from self.entries(values[name], f"{path}.{name}")

    def _container(self, values: Any) -> str:
        """Return one token for all the items of a container."""
        items = values.items() if isinstance(values, dict) else values
        tokens = [repr(item) if isinstance(item, _PLAIN) else self._token(item) for item in items]
        return digest_of(sorted(tokens) if isinstance(values, set | frozenset) else tokens)

    def _token(self, value: Any) -> str:
        """Return one token for a value and all within it.

        Whether two values are one object plays no part, unless one holds itself.
        """
        return self._with_postponed(self._one_level_down(self.entries(value, "")))

    def _token_of_object(self, value: Any) -> str:
        """Return one token for an object, which is opened only once.

        Among objects that refer to each other, the paths are countless.
        """
        if id(value) not in self.tokens:
            if self.depth >= _DEEPEST:
                self.postponed.append(value)
                self.tokens[id(value)] = value, f"postponed {len(self.postponed)}"
            else:
                self.tokens[id(value)] = value, f"open at depth {self.depth}"
                opened = self._one_level_down(self._object(value, ""))
                self.tokens[id(value)] = value, self._with_postponed(opened)
        return self.tokens[id(value)][1]

    def _one_level_down(self, entries: Entries) -> str:
        """Hash the entries of a nested object into one digest, and keep count of the depth."""
        self.depth += 1
        digest = digest_of(list(entries))  # the generator runs only here, at the new depth
        self.depth -= 1
        return digest

    def _with_postponed(self, token: str) -> str:
        """Fold into the outermost token the objects that were too deeply nested to visit.

        Any other token is returned as it is.
        """
        if self.depth:
            return token
        for value in self.postponed:  # the list grows meanwhile
            token = digest_of((token, self._one_level_down(self._object(value, ""))))
        self.postponed.clear()
        return token

    def _collect_texts(self, value: Any) -> None:
        """Keep a text or a path, or those that a container holds directly."""
        is_container = isinstance(value, list | tuple | set | frozenset)
        for item in islice(value, _MOST_TEXTS) if is_container else [value]:
            if isinstance(item, str | PurePath):
                self.texts.add(str(item))

    def _is_users(self, module: ModuleType | None) -> bool:
        """Return whether a module is the user's own, and not a library's."""
        if module is None or module.__name__ == "builtins":
            return False
        file = getattr(module, "__file__", None)
        return module.__name__.partition(".")[0] == self.package or bool(
            file and not in_a_library(file)
        )


def _constant(value: Any) -> str:
    """Spell a constant of the code, with a set's items in a fixed order."""
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def _names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names that code uses, in its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _wrapped(value: Any) -> Any:
    """Return the function within `jax.jit`, `lru_cache` and the like, or None."""
    inner = getattr(value, "__wrapped__", None) or getattr(value, "__dict__", {}).get("func")
    return inner if callable(inner) else None


def _state(value: Any) -> Any:
    """Return what a library's object holds, as plainer values."""
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if kind.startswith("networkx.") and hasattr(value, "adj"):  # it caches views as it is used
        return kind, list(value.nodes(data=True)), list(value.edges(data=True))
    if kind.startswith("scipy.sparse."):  # likewise
        entries = value.tocoo()
        return value.shape, entries.coords, entries.data
    if kind.startswith(("numpy.ndarray", "jax")) and hasattr(value, "shape"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return array.tolist()
        return array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()
    with suppress(Exception):  # files, locks and the like cannot be pickled, and set no answer
        reduced = value.__reduce_ex__(2)
        if isinstance(reduced, str):
            return reduced
        return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]], kind
    return kind, getattr(value, "__name__", "")
