"""Turns a folder of results into a page, with the sections of each study that it holds."""

import inspect
import textwrap
from os import PathLike
from pathlib import Path
from typing import Any

from mcbench.reports.folder import PAGE, reserved_page
from mcbench.reports.page import item_files, write_page
from mcbench.reports.rendering import collecting_rarely, started_workers
from mcbench.results.loading import stored_records
from mcbench.results.store import Store
from mcbench.settings import declared, described, distinct
from mcbench.studies.registry import STUDIES
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.study import chosen_series

_TITLE = "mcbench report:"
_LARGE_SWEEP = 300  # series
_FIGURES_OF_A_SWEEP = 20


@collecting_rarely()
def report(out: str | PathLike[str], **keywords: Any) -> Path:
    """Write a page with the figures and tables of stored results, and return the page's path.

    Beside the page lie each figure as PDF and PNG and each table as CSV and LaTeX. No trial is run.
    Of the files that are already there, only those of the last report are replaced.

    Args:
        out: The `out` folder of a run, of any study.
        **keywords: The settings that are listed below. Any other keyword picks results, with a
            value or a list, as in `nodes=500, seed=[0, 1]`. A parameter of yours that is named
            like one of those settings is picked as `param_NAME`.

    Returns:
        The path of `index.html`.

    Example:
        >>> import tempfile, mcbench
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = mcbench.run(nodes=12, detectors="energy", snr=2, trials=1000, out=out)
        ...     page = mcbench.report(out, pfa=0.05)
        ...     print(page.name, page.with_name("roc.pdf").exists())
        index.html True
    """
    keys = {setting.name for setting in declared(ReportSettings)}
    settings = ReportSettings(**{key: value for key, value in keywords.items() if key in keys})
    choice = {key: value for key, value in keywords.items() if key not in keys}
    store, records = Store(out), stored_records(out, rows=False)
    chosen = chosen_series(list(STUDIES.values()), records, choice, keys)
    folder = Store(settings.to).folder if settings.to else store.folder / "report"
    # The tables of a large sweep take long enough for workers to start meanwhile.
    with started_workers(_FIGURES_OF_A_SWEEP if len(chosen) >= _LARGE_SWEEP else 0) as workers:
        sections = []
        for study in STUDIES.values():
            if of_study := [series for series in chosen if series.study == study.name]:
                sections += study.drawing().sections(of_study, store, settings)
        with reserved_page(folder, "report", _TITLE, item_files(sections)) as scratch:
            write_page(scratch, _title(store, choice), sections, workers)
    return folder / PAGE


def _title(store: Store, choice: dict[str, Any]) -> str:
    """Return the page's title, which names the folder and the values that picked the results."""
    picked = [f"{key}={','.join(map(str, distinct(key, value)))}" for key, value in choice.items()]
    return " ".join([_TITLE, store.folder.resolve().name, *picked])


_SETTINGS_HELP = textwrap.indent(described(declared(ReportSettings)), "    ")
report.__doc__ = f"{inspect.getdoc(report)}\n\nSettings:\n{_SETTINGS_HELP}"
