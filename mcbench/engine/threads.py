"""Share tasks among threads that an error or Ctrl-C stops together."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from operator import length_hint
from typing import TypeVar

from mcbench.engine.waiting import result_of

T = TypeVar("T")
Task = TypeVar("Task")

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def in_threads(work: Callable[[Iterator[Task]], T], tasks: Iterable[Task], threads: int) -> list[T]:
    """Call `work` in several threads that share the tasks, and return each thread's result.

    A block runs outside the interpreter lock, so threads fill a CPU's cores, and on a GPU one
    thread's work on the host overlaps another's block.
    """
    threads = min(threads, length_hint(tasks, threads))
    if threads <= 1:
        return [work(iter(tasks))]
    shared, taking, stop = iter(tasks), threading.Lock(), threading.Event()

    def own_tasks() -> Iterator[Task]:
        """Yield the tasks that this thread takes from the shared ones, until none is left."""
        while True:
            check_stop()
            with taking:
                task = next(shared, None)
            if task is None:
                return
            yield task

    def take() -> list[T]:
        """Do one thread's work and return its result in a list. An error stops the others."""
        _stop.set(stop)
        try:
            return [work(own_tasks())]
        except CancelledError:
            return []
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(take) for _ in range(threads)]
            return [result for future in futures for result in result_of(future)]
        finally:
            stop.set()


def check_stop() -> None:
    """End this thread's task if the others are stopping. Ctrl-C reaches only the main thread."""
    if (stop := _stop.get()) is not None and stop.is_set():
        raise CancelledError
