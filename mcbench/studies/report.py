"""From a folder of results to a page."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from mcbench.reports.page import write_page
from mcbench.results.store import Store
from mcbench.settings import distinct, false_alarm_rates
from mcbench.studies import loading, selection


def report(
    out: str | PathLike[str],
    *,
    pfa: float | Sequence[float] | None = None,
    to: str | PathLike[str] | None = None,
    **settings: Any,
) -> Path:
    """Write the page, figures and tables of the results in `out`, and return the page's path.

    pfa: false-alarm rates, in place of those that the runs asked for; no trial is run.
    to: the report's folder, by default `out`/report.
    settings: only the results with these values, such as `nodes=500, seed=[0, 1]`.
    """
    store = Store(out)
    series = selection.select(loading.stored_series(out, rows=False), settings)
    if pfa is not None:
        pfas = false_alarm_rates(pfa)
        for one in series:
            one.info["pfa"] = pfas
    sections = [
        section
        for study, own in loading.by_study(series).items()
        for section in loading.study_module(study, "report").sections(own, store)
    ]
    chosen = [f"{k}={','.join(map(str, distinct(k, v)))}" for k, v in settings.items()]
    title = " ".join(["mcbench report:", store.folder.resolve().name, *chosen])
    folder = Store(to).folder if to else store.folder / "report"
    return write_page(folder, title, sections)
