"""Renders drawn figures as PNG and PDF, on several cores, since that is most of a report's time."""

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

from mcbench.engine.waiting import result_of
from mcbench.reports import plots

DPI = 160
FIGURES_PER_WORKER = 5  # fewer do not repay the start of a process
_GC_THRESHOLD = 50_000  # at the default, a fifth of the time goes to collecting garbage


class Rendered(NamedTuple):
    """Holds the content of a figure's two files, and the figure's width."""

    png: bytes
    pdf: bytes
    inches: float  # wide


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Make Python collect garbage less often, which speeds up the drawing of figures."""
    usual_thresholds = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*usual_thresholds)


@contextmanager
def started_workers(figures: int) -> Iterator[Executor | None]:
    """Start processes to render about so many figures, or give None if that would not pay.

    The processes load their libraries while the caller goes on, and are ended on leaving.
    """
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
    """Render `count` figures in their order, with the given workers or with new ones.

    The workers render the first figures while the iterable still draws the later ones.
    """
    with nullcontext(workers) if workers else started_workers(count) as pool:
        if pool is None:
            return [_render(figure) for figure in figures]
        futures = [pool.submit(_render, figure) for figure in figures]
        return [result_of(future) for future in futures]


def _start_worker() -> None:
    """Prepare a worker process, so that its first figure takes no longer than the others."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    gc.set_threshold(_GC_THRESHOLD)
    warm_up = Figure((1, 1))  # loads the fonts and the backends
    warm_up.text(0, 0, "$x$")
    _render(warm_up)


def _render(figure: Figure) -> Rendered:
    """Lay out one figure, and save it as PNG and as PDF in memory."""
    png, pdf = BytesIO(), BytesIO()
    with plots.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)  # else each file is drawn twice
        figure.savefig(png, format="png", dpi=DPI)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Rendered(png.getvalue(), pdf.getvalue(), figure.get_figwidth())
