"""What `load`, `report` and the plots need of a study on the engine."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Protocol

import pandas as pd

from mcbench.results.loading import stored_records
from mcbench.results.selection import Labelled
from mcbench.results.series import Record, Series
from mcbench.results.store import Store
from mcbench.studies.report_settings import ReportSettings

if TYPE_CHECKING:
    from mcbench.reports.page import Section


class Study(Protocol):
    name: str

    def typed(self, record: Record) -> Series:
        """The series that a stored record holds."""

    def labelled(self, series: Sequence[Series]) -> list[Labelled]:
        """With the values by which each can be picked."""

    def table(self, series: Sequence[Series], pfas: Sequence[float] | None) -> pd.DataFrame:
        """Without `pfas`, at each P_fa that was asked for when the series were run."""

    def sections(
        self, series: Sequence[Series], store: Store, settings: ReportSettings
    ) -> list[Section]:
        """Its part of the report."""


def stored_series(
    study: Study, out: str | PathLike[str], point: str = "*", rows: bool = False
) -> list[Series]:
    return own_series(study, stored_records(out, point, rows))


def own_series(study: Study, records: Sequence[Record]) -> list[Series]:
    return [study.typed(record) for record in records if record.study == study.name]
