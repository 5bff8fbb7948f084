"""Wait for futures in short steps, because on Windows Ctrl-C acts only once a wait has ended."""

import math
import time
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

T = TypeVar("T")

_STEP_SECONDS = 0.1


def first_done(futures: Collection[Future[T]], seconds: float = math.inf) -> set[Future[T]]:
    """Wait until any future is done and return those that are, or none after so many seconds."""
    deadline = time.monotonic() + seconds
    while futures and time.monotonic() < deadline:
        if done := wait(futures, _STEP_SECONDS, FIRST_COMPLETED).done:
            return done
    return set()


def result_of(future: Future[T]) -> T:
    """Wait for a future, and return its result or raise its error."""
    first_done([future])
    return future.result()
