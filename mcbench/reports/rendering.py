"""From drawn figures to PNG and PDF, which is most of a report's time."""

import gc
import signal
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from io import BytesIO
from multiprocessing import current_process
from typing import NamedTuple

import loky
from matplotlib.figure import Figure

from mcbench.reports import plots

DPI = 160
FIGURES_PER_WORKER = 5  # fewer do not repay the start of a process
_GC_THRESHOLD = 50_000  # at the default, a fifth of the time goes to collecting garbage


class Rendered(NamedTuple):
    png: bytes
    pdf: bytes
    inches: float  # wide


@contextmanager
def collecting_rarely() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def started_workers(figures: int) -> Iterator[Executor | None]:
    """Processes for about so many figures, if they are worth it. They get ready meanwhile."""
    count = min(loky.cpu_count(), figures // FIGURES_PER_WORKER)
    if count < 2 or current_process().daemon:  # a pool's worker may start no process
        yield None
        return
    pool = loky.ProcessPoolExecutor(count, initializer=_start_worker)
    try:
        pool.submit(int)  # the first task starts them
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def render_all(figures: Iterable[Figure], count: int, workers: Executor | None) -> list[Rendered]:
    """Worker processes render the first figures while the later ones are drawn."""
    with nullcontext(workers) if workers else started_workers(count) as pool:
        return list(pool.map(_render, figures) if pool else map(_render, figures))


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    gc.set_threshold(_GC_THRESHOLD)
    first = Figure((1, 1))  # loads the fonts and the backends
    first.text(0, 0, "$x$")
    _render(first)


def _render(figure: Figure) -> Rendered:
    png, pdf = BytesIO(), BytesIO()
    with plots.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)  # else each file is drawn twice
        figure.savefig(png, format="png", dpi=DPI)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Rendered(png.getvalue(), pdf.getvalue(), figure.get_figwidth())
