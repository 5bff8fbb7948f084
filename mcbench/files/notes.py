"""Log what was left out, filled in or assumed as it happens, and keep it for the result."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mcbench.errors import listed

log = logging.getLogger(__name__)

# The notes are kept apart from the log, which a user may silence and which all threads share.
_notes: ContextVar[list[str]] = ContextVar("notes")


def warn(template: str, *values: object) -> None:
    """Log a warning, and add it to the notes if those are being collected."""
    log.warning(template, *values)
    _notes.get([]).append(template % values)


def note(what: str, names: Iterable[object]) -> None:
    """Warn of what befell these sensors or times, unless there are none."""
    if names := list(names):
        warn("%s: %s.", what, listed(names))


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Give a list, which gathers the warnings of the block."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)
