"""Messages, progress and tables. Users' text is printed as it is, never read as markup."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.cells import cell_len
from rich.console import Console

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
    """At its full width: a figure is never cut short to fit. Rich's own tables are slow."""
    lines = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join([cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:])])

    head, *body = map(aligned, lines)
    out.print(f"\n{title}", style="bold", soft_wrap=True)
    out.out(head, style="bold")
    out.out(("-" if out.options.ascii_only else "─") * cell_len(head), *body, sep="\n")


def number(value: float, spec: str) -> str:
    """A dash where there is no value."""
    return format(value, spec) if value == value else "–"
