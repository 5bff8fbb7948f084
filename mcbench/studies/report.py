"""From a folder of results to a page."""

import inspect
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from mcbench.reports.page import write_page
from mcbench.results.loading import stored_records
from mcbench.results.selection import select
from mcbench.results.store import Store
from mcbench.settings import declared, described, distinct, false_alarm_rates
from mcbench.studies.registry import STUDIES
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import own_series


def report(
    out: str | PathLike[str],
    *,
    pfa: float | Sequence[float] | None = None,
    to: str | PathLike[str] | None = None,
    **settings: Any,
) -> Path:
    """Write the page, figures and tables of the results in `out`, and return the page's path.

    Further keywords keep only the results with their values, as in `nodes=500, seed=[0, 1]`.
    """
    store = Store(out)
    pfas, records = None if pfa is None else false_alarm_rates(pfa), stored_records(out, rows=False)
    labelled = [one for study in STUDIES for one in study.labelled(own_series(study, records))]
    series = select(labelled, settings)
    sections = [
        section
        for study in STUDIES
        if (own := [one for one in series if one.study == study.name])
        for section in study.sections(own, store, pfas)
    ]
    chosen = [f"{k}={','.join(map(str, distinct(k, v)))}" for k, v in settings.items()]
    title = " ".join(["mcbench report:", store.folder.resolve().name, *chosen])
    folder = Store(to).folder if to else store.folder / "report"
    return write_page(folder, title, sections)


report.__doc__ = f"{inspect.getdoc(report)}\n\n{described(declared(ReportSettings))}"
