"""Messages, progress and tables. Users' text is printed as it is, never read as markup."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


class _Messages(logging.Handler):
    """Prints each message once, however many points of a sweep give it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.seen:
            self.seen.add(message)
            say(message, "yellow" if record.levelno >= logging.WARNING else None)


def show_messages() -> None:
    logger = logging.getLogger("mcbench")
    if not any(isinstance(handler, _Messages) for handler in logger.handlers):
        logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def say(message: str, style: str | None = None) -> None:
    err.print(message, style=style, soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that takes what is running, the work done and the work in all."""
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=err, transient=True, disable=not err.is_terminal
    ) as bar:
        task = bar.add_task("preparing", total=None)
        yield lambda label, done, total: bar.update(
            task, description=label, completed=done, total=total
        )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """At its full width: a figure is never cut short to fit."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", no_wrap=True)
    for row in rows:
        table.add_row(*row)
    out.print(f"\n{title}", style="bold", soft_wrap=True)
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def number(value: float, spec: str) -> str:
    """A dash where there is no value."""
    return format(value, spec) if value == value else "–"
