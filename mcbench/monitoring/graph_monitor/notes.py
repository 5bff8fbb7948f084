"""Log what was left out, filled in or assumed as it happens, and keep it for the result."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from mcbench.errors import listed

log = logging.getLogger(__name__)


def note(what: str, names: Iterable[object]) -> None:
    """Warn of what befell these sensors or times, unless there are none."""
    if names := list(names):
        log.warning("%s: %s.", what, listed(names))


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """Give a list, which is filled with the warnings of the block when that ends."""
    handler, logger = BufferingHandler(10**6), logging.getLogger("mcbench")
    handler.setLevel(logging.WARNING)
    # Python prints warnings by itself only while no handler at all is set.
    handlers = [handler] if logger.hasHandlers() else [handler, logging.lastResort or handler]
    logger.handlers.extend(handlers)
    notes: list[str] = []
    try:
        yield notes
        notes.extend(record.getMessage() for record in handler.buffer)
    finally:
        for added in handlers:
            logger.removeHandler(added)
