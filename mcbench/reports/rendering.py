"""From drawn figures to PNG and PDF, which is most of a report's time."""

import gc
import signal
import warnings
from collections.abc import Iterable
from io import BytesIO
from multiprocessing import current_process
from typing import NamedTuple

import loky
from matplotlib.figure import Figure

from mcbench.reports import plots

DPI = 200
FIGURES_PER_WORKER = 5  # fewer do not repay the start of a process


class Rendered(NamedTuple):
    png: bytes
    pdf: bytes
    inches: float  # wide


def render_all(figures: Iterable[Figure], count: int) -> list[Rendered]:
    """Worker processes render the first figures while the later ones are drawn."""
    workers = min(loky.cpu_count(), count // FIGURES_PER_WORKER)
    if workers < 2 or current_process().daemon:  # a pool's worker may start no process
        return list(map(_render, figures))
    pool = loky.ProcessPoolExecutor(workers, initializer=_start_worker)
    try:
        return list(pool.map(_render, figures))
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    gc.set_threshold(20_000)  # by default a fifth of the time goes to collecting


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
