"""Prints all that a command shows. Users' text is never read as markup or as a terminal's codes."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console

# Control characters, and those that break a line or turn the direction of the text around.
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code)).strip("'") for code in _CONTROLS}


def escaped(text: str) -> str:
    """Return the text on one line, with each control character spelled out as in Python."""
    return text.translate(_ESCAPES)


def printable(text: str) -> str:
    """Spell out the control characters of a text, but keep its line breaks."""
    return "\n".join(map(escaped, text.split("\n")))


class _Console(Console):
    """This console spells out control characters, and ends cleanly if it cannot write."""

    def print(self, *objects: Any, **options: Any) -> None:
        """Print as Rich does. If the standard output fails, exit with a message."""
        safe = (printable(item) if isinstance(item, str) else item for item in objects)
        try:
            super().print(*safe, **options)
        except OSError as error:
            if self.stderr:
                return  # messages are not worth a run
            # Python would flush once more as it exits, and complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
            sys.exit(f"mcbench: Cannot write to the standard output: {error.strerror}.")


out = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


class _Messages(logging.Handler):
    """This log handler prints each message once, however many points of a sweep give it."""

    def __init__(self) -> None:
        """Start with no message printed yet."""
        super().__init__()
        self.seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record's message unless it was printed before, in yellow if it warns."""
        if (message := record.getMessage()) not in self.seen:
            self.seen.add(message)
            say(message, "yellow" if record.levelno >= logging.WARNING else None)


def show_messages() -> None:
    """Print mcbench's log messages, from INFO up, on the standard error."""
    logger = logging.getLogger("mcbench")
    if not any(isinstance(handler, _Messages) for handler in logger.handlers):
        logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def say(message: str, style: str | None = None) -> None:
    """Print a message on the standard error, in a Rich style such as "red"."""
    err.print(message, style=style)


def echo(*lines: str) -> None:
    """Print lines of results on the standard output."""
    out.out(*lines, sep="\n")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Show a progress bar on a terminal, and give the function that moves it.

    That function takes what is running, the work done and the work in all.
    """
    from rich import progress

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
            task, description=escaped(label), completed=done, total=total
        )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table of texts, with the first column aligned left and the others right.

    It takes its full width, so that no figure is cut short to fit. Rich's own tables are slow.
    """
    lines = [list(map(escaped, cells)) for cells in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        """Join one row's cells, each padded to the width of its column."""
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        return "  ".join([cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:])])

    head, *body = map(aligned, lines)
    out.print(f"\n{escaped(title)}", style="bold")
    out.out(head, style="bold")
    echo(("-" if out.options.ascii_only else "─") * cell_len(head), *body)


def number(value: Any, spec: str = "") -> str:
    """Format a value by `spec`, or give a dash for NaN.

    Without `spec`, any value is written as short as it can be.
    """
    if value != value:
        return "–"
    if isinstance(value, float) and not spec:
        spec = ".12g"
    return format(value, spec)
