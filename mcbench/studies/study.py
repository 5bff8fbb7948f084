"""Defines what a study declares, and reads its series, results and tables with that."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pandas as pd

from mcbench.results.frames import frame_of, label_cells
from mcbench.results.loading import stored_records
from mcbench.results.result import Result, Schema, with_distinct_labels
from mcbench.results.selection import Labels, select
from mcbench.results.series import Record, Series, SeriesInfo, SeriesKey
from mcbench.results.store import Store
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.versions import fingerprint, superseded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mcbench.reports.page import Section

log = logging.getLogger(__name__)

Folder: TypeAlias = str | PathLike[str]
Results: TypeAlias = Folder | pd.DataFrame  # stored, or as `mcbench.load` returns them


class Figures(Protocol):
    """Draws a study's results. A module with these two functions is one."""

    def sections(
        self, series: Sequence[Series], store: Store, settings: ReportSettings
    ) -> list[Section]:
        """Return the study's part of a report on these series, which may have no results yet."""

    def curve(
        self, axis: Axes, source: Results, x: str | None, y: str | None, choice: dict[str, Any]
    ) -> None:
        """Draw the measure `y` against the label `x` for `plot.curve`. None takes the usual one."""


@dataclass(frozen=True, kw_only=True)
class Study:
    """Declares a study on the engine, for the code that stores, loads, picks and reports."""

    schema: Schema
    key: type[SeriesKey]
    info: type[SeriesInfo] = SeriesInfo
    # From series to the results that they give, at these false-alarm rates or else at those that
    # were asked for. A series without enough trials gives none.
    evaluate: Callable[[Sequence[Any], Sequence[float] | None], Iterable[Result]]
    # Makes its figures of the study. The name of such a function, or of a module that is the
    # figures, lets only drawing load matplotlib.
    figures: Callable[[Study], Figures] | str
    # What a table's `attrs` tell of the series, beside the names of the parameters.
    notes: Callable[[Sequence[Any]], dict[str, Any]] = lambda series: {}

    @property
    def name(self) -> str:
        """Return the study's name, as its stored records and the column `study` have it."""
        return self.schema.study

    def drawing(self) -> Figures:
        """Return the study's figures, and import them if need be."""
        named = resolve_name(self.figures) if isinstance(self.figures, str) else self.figures
        return named(self) if callable(named) else named

    def typed(self, record: Record) -> Series:
        """Return the series that a stored record of this study holds."""
        key, info = self.key.of(record.key), self.info(**record.info)
        return Series(record.study, record.config, key, info, record.tally)

    def own_series(self, records: Sequence[Record]) -> list[Series]:
        """Return the series in those of the records that belong to this study."""
        return [self.typed(record) for record in records if record.study == self.name]

    def results(
        self, series: Sequence[Series], pfas: Sequence[float] | None = None
    ) -> list[Result]:
        """Return the results of some series, with labels whose names do not clash."""
        return with_distinct_labels(list(self.evaluate(series, pfas)), self.schema)

    def table(self, series: Sequence[Series], pfas: Sequence[float] | None = None) -> pd.DataFrame:
        """Return the results of some series as the table that users get, with a row for each."""
        results, outdated = self.results(series, pfas), superseded(series)
        if not results:
            return pd.DataFrame()

        def origin(own: Series) -> dict[str, Any]:
            """Return the cells that name a series' point, and the version of any user's code."""
            if not (code := fingerprint(own)):
                return {"point": own.point} | ({"superseded": True} if own.name in outdated else {})
            return {"point": own.point, "fingerprint": code, "superseded": own.name in outdated}

        table = frame_of(
            [{"study": self.name}] * len(results),
            *zip(*(label_cells(result, self.schema) for result in results), strict=True),
            [result.measures.columns() for result in results],
            [origin(result.series[0]) for result in results],
        )
        if "superseded" in table:
            table["superseded"] = table["superseded"].eq(True)
        params = dict.fromkeys(key for result in results for key in result.params)
        table.attrs["params"] = [key for key in params if key not in self.schema.options]
        table.attrs.update(self.notes(series))
        return table


def stored_series(study: Study, out: Folder, point: str = "*", rows: bool = False) -> list[Series]:
    """Read a study's series from a folder. Only with `rows` do they have their named nodes."""
    return study.own_series(stored_records(out, point, rows))


def chosen_series(
    studies: Sequence[Study],
    records: Sequence[Record],
    choice: Mapping[str, Any],
    other_keys: Iterable[str] = (),
) -> list[Series]:
    """Return the series behind the results that have the chosen labels, in the records' order.

    Superseded ones, as of code that was edited since, are left out. With nothing chosen, series
    that give no result yet stay in. `other_keys` are those that the caller takes itself.
    """
    current: list[Series] = []
    results: list[Result] = []
    labels: list[Labels] = []
    for study in studies:
        stored = study.own_series(records)
        if outdated := superseded(stored):
            log.info("%d superseded series are left out.", len(outdated))
        latest = [series for series in stored if series.name not in outdated]
        current += latest
        for result in study.results(latest) if choice else ():
            own = {study.schema.subject: result.name, **result.params, **result.case}
            results.append(result)
            labels.append(Labels(result.settings, own))
    if not results:
        return current
    places = select(labels, choice, other_keys)
    needed = {series.name for place in places for series in results[place].series}
    return [series for series in current if series.name in needed]
