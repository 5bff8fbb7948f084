"""Picks a study's results from a folder, or from a table such as `mcbench.load` returns."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mcbench.errors import InputError
from mcbench.results.frames import chosen_rows, results_in
from mcbench.results.loading import stored_records
from mcbench.results.result import Result
from mcbench.results.series import Series
from mcbench.settings import false_alarm_rates
from mcbench.studies.study import Folder, Results, Study, chosen_series


def series_in(
    study: Study, out: Folder, choice: Mapping[str, Any]
) -> tuple[list[Series], list[float] | None]:
    """Return a folder's series with the chosen labels, and the chosen false-alarm rates if any.

    Stored series give a result at any P_fa, so that key picks none of them.
    """
    labels, pfa = dict(choice), None
    if "pfa" in study.schema.cases:
        pfa = labels.pop("pfa", None)
    series = chosen_series([study], stored_records(out, rows=False), labels)
    return series, None if pfa is None else false_alarm_rates(pfa)


def chosen_results(study: Study, source: Results, choice: Mapping[str, Any]) -> list[Result]:
    """Return the study's results that have the chosen labels, and raise if there are none."""
    schema = study.schema
    if isinstance(source, pd.DataFrame):
        return results_in(chosen_rows(source, schema, choice), schema, schema.cases)
    if not (results := study.results(*series_in(study, source, choice))):
        raise InputError(f"{source} has no results of a {study.name} study yet.")
    return results
