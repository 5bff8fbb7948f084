"""Note the data files and the variables of the environment that a user's function reads.

Python reports each file that it opens, but no variable and no file that compiled code opens. Those
count as read where a text within the function's reach names them.
"""

# ruff: noqa: PTH113, PTH118, PTH120 (pathlib fails on a text that cannot be a path)

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from mcbench.own.tracebacks import in_a_library

# A digest of the content, by a file's path as the function spells it, or by `$NAME` for a variable.
Digests: TypeAlias = dict[str, str]

_CODE = (".py", ".pyc", ".nbc", ".nbi", "-cache")  # sources, and Numba's and JAX's compiled code
_SYSTEM = ("/proc/", "/sys/")


class _Opening(NamedTuple):
    """This records that a file was opened during a call."""

    path: str
    writes: bool
    callers: list[CodeType]


_openings: ContextVar[list[_Opening] | None] = ContextVar("openings", default=None)
# What each piece of code has read only once, by the code's id. Behind a cache it opens nothing the
# next time, even where another point or another function calls it.
_maybe_cached: dict[int, tuple[CodeType, Digests]] = {}


class Reads:
    """This notes what one user's function reads at one point of a sweep."""

    def __init__(self) -> None:
        """Start with nothing read."""
        self._own: Digests = {}  # what its calls have opened, and what its texts name
        self._opened: set[str] = set()  # by its earlier calls
        self._written: set[str] = set()  # real paths, such as a log's, which is no input
        self._codes: Collection[CodeType] = ()

    def during(self, call: Callable[[], Any]) -> Any:
        """Make a call of the function, note the files that it opens, and return its answer."""
        _listen()
        openings: list[_Opening] = []
        outer = _openings.set(openings)
        try:
            answer = call()
        finally:
            _openings.reset(outer)
        self._written.update(os.path.realpath(each.path) for each in openings if each.writes)
        inputs = [
            each for each in openings if not in_a_library(each.path) and self._note(each.path)
        ]
        for path, _, callers in inputs:
            for code in callers:
                _, cached = _maybe_cached.setdefault(id(code), (code, {}))
                if path in self._opened:  # again, so no cache holds it
                    cached.pop(path, None)
                else:
                    cached[path] = self._own[path]
        self._opened.update(each.path for each in inputs)
        return answer

    def within_reach(self, codes: Collection[CodeType], texts: Collection[str]) -> None:
        """Take in the code that the function can call, and note what its texts name."""
        self._codes = codes
        folders = {os.path.dirname(text) if text.endswith(".py") else text for text in texts}
        for folder in {"", *filter(os.path.isdir, folders)}:
            for text in texts:
                if "." in text:
                    self._note(os.path.join(folder, text))
        for text in set(texts) & set(os.environ) - {"_"}:  # a shell sets that for each command
            self._note(f"${text}")

    @property
    def digests(self) -> Digests:
        """Return all on which the function's answers so far may rest."""
        digests = dict(self._own)
        for code in self._codes:
            if id(code) in _maybe_cached:
                digests |= _maybe_cached[id(code)][1]
        return digests

    def changed_since(self, notes: Sequence[Digests]) -> str:
        """Name a file or a variable that is not as some stored notes have it, or return "".

        All in the notes must be unchanged, and all that the function reads now must be in each.
        """
        current = cache(self._current)
        for stored in notes:
            for name in sorted({*stored, *self._own}):
                if stored.get(name) != current(name):
                    return name
        return ""

    def cached_otherwise(self, notes: Sequence[Digests]) -> str:
        """Name a file of the notes that the function last read with other content, or return ""."""
        used = self.digests.items()
        names = (name for stored in notes for name, new in used if stored.get(name, new) != new)
        return next(names, "")

    def _note(self, name: str) -> bool:
        """Note a file or a variable as it is when first read. Return whether it is an input."""
        if (digest := self._current(name)) is None or os.path.realpath(name) in self._written:
            return False
        self._own[name] = digest
        return True

    def _current(self, name: str) -> str | None:
        """Return the digest of a file or a variable, and hash none twice that was noted."""
        return self._own.get(name) or _digest(name)


def _digest(name: str) -> str | None:
    """Return a digest of a variable or a data file, or None if there is none of this name."""
    if name.startswith("$") and name[1:] in os.environ:
        return hashlib.sha256(os.fsencode(os.environ[name[1:]])).hexdigest()[:16]
    if name.endswith(_CODE) or name.startswith(_SYSTEM) or not os.path.isfile(name):
        return None
    try:
        with Path(name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None


@cache
def _listen() -> None:
    """Have Python report its events from now on, which cannot be undone."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple) -> None:
    """Record a file that a user's function opens, unless an import does so for itself."""
    if event != "open" or (openings := _openings.get()) is None:
        return
    path, _, flags = arguments
    if isinstance(path, int):  # a file that is already open
        return
    callers, frame = [], inspect.currentframe()
    while frame and frame.f_code is not Reads.during.__code__:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        callers.append(frame.f_code)
        frame = frame.f_back
    writes = bool(flags & (os.O_WRONLY | os.O_CREAT))
    openings.append(_Opening(os.fsdecode(path), writes, callers))
