"""Makes a sweep of the results of `mcbench run`, from a folder, from series or from a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mcbench.errors import InputError
from mcbench.results.frames import chosen_rows, results_in
from mcbench.results.store import Store
from mcbench.studies.detection.evaluation import pairs
from mcbench.studies.detection.measures import SCHEMA, STRENGTHS
from mcbench.studies.detection.reporting.sweep import DetectionSweep
from mcbench.studies.detection.series import Series
from mcbench.studies.detection.study import DETECTION
from mcbench.studies.sources import series_in
from mcbench.studies.study import Results


def pick(source: Results, choice: Mapping[str, Any], axis: str | None = None) -> DetectionSweep:
    """Return the sweep of the results that have the chosen labels, each a value or several.

    Its strength is `axis`, or else the one that is chosen, or else the one that the runs gave.
    """
    axis = axis or next((key for key in STRENGTHS if key in choice), None)
    if isinstance(source, pd.DataFrame):
        return _of_table(source, choice, axis)
    series, pfas = series_in(DETECTION, source, choice)
    if not any(pairs(series)):
        raise InputError(
            f"{source} has no trials of both the null and an attack; use `mcbench run`."
        )
    return of_series(series, Store(source), pfas, axis)


def of_series(
    series: Sequence[Series],
    store: Store | None,
    pfas: Sequence[float] | None,
    axis: str | None = None,
) -> DetectionSweep:
    """Return the sweep of some series, at `pfas` or else at each P_fa that any was run for."""
    pfas = pfas or sorted({pfa for each in series for pfa in each.info.pfa})
    results = DETECTION.results(series, pfas)
    given = {result.series[0].info.axis for result in results}
    used = [key for key in STRENGTHS if key in given] or STRENGTHS
    fewest = min(used, key=lambda key: len({result.case[key] for result in results}))
    return DetectionSweep(results, axis or fewest, store)


def _of_table(table: pd.DataFrame, choice: Mapping[str, Any], axis: str | None) -> DetectionSweep:
    """Return the sweep of the chosen rows of a user's table."""
    strengths = [key for key in STRENGTHS if key in table]
    if not strengths or not {"detector", "pfa", axis or strengths[0]} <= set(table.columns):
        raise InputError(
            f"The table needs the columns detector, pfa, and {axis or 'onr or snr'}; give what "
            "mcbench.run or mcbench.load returns."
        )
    rows = chosen_rows(table, SCHEMA, choice)
    used = [key for key in strengths if key in table.attrs.get("axes", ())] or strengths
    axis = axis or min(used, key=lambda key: rows[key].nunique())
    return DetectionSweep(results_in(rows, SCHEMA, [axis, "pfa"]), axis)
