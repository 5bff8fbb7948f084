"""From a folder of results to a page."""

import inspect
from os import PathLike
from pathlib import Path
from typing import Any

from mcbench.reports.folder import PAGE, reserved_page
from mcbench.reports.page import item_files, write_page
from mcbench.reports.rendering import collecting_rarely, started_workers
from mcbench.results.loading import stored_records
from mcbench.results.selection import select
from mcbench.results.store import Store
from mcbench.settings import declared, described, distinct
from mcbench.studies.registry import STUDIES
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import own_series

_TITLE = "mcbench report:"
_LARGE_SWEEP = 300  # series
_FIGURES_OF_A_SWEEP = 20


@collecting_rarely()
def report(out: str | PathLike[str], **keywords: Any) -> Path:
    """Write the page, figures and tables of the results in `out`, and return the page's path.

    Other keywords than those below pick results, as in `nodes=500, seed=[0, 1]`.
    """
    keys = {one.name for one in declared(ReportSettings)}
    settings = ReportSettings(**{key: value for key, value in keywords.items() if key in keys})
    choice = {key: value for key, value in keywords.items() if key not in keys}
    store, records = Store(out), stored_records(out, rows=False)
    labelled = [one for study in STUDIES for one in study.labelled(own_series(study, records))]
    series = select(labelled, choice, keys)
    chosen = [f"{k}={','.join(map(str, distinct(k, v)))}" for k, v in choice.items()]
    title = " ".join([_TITLE, store.folder.resolve().name, *chosen])
    folder = Store(settings.to).folder if settings.to else store.folder / "report"
    # The tables of a large sweep take long enough for workers to start meanwhile.
    with started_workers(_FIGURES_OF_A_SWEEP if len(series) >= _LARGE_SWEEP else 0) as workers:
        sections = [
            section
            for study in STUDIES
            if (own := [one for one in series if one.study == study.name])
            for section in study.sections(own, store, settings)
        ]
        with reserved_page(folder, "report", _TITLE, item_files(sections)) as scratch:
            write_page(scratch, title, sections, workers)
    return folder / PAGE


report.__doc__ = f"{inspect.getdoc(report)}\n\n{described(declared(ReportSettings))}"
