"""`byzantine` as a `Study`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mcbench.results.selection import Labelled
from mcbench.results.store import Store
from mcbench.studies.byzantine import table
from mcbench.studies.byzantine.series import STUDY, TESTS, Series, typed
from mcbench.studies.report_settings import ReportSettings
from mcbench.studies.versions import superseded

if TYPE_CHECKING:
    from mcbench.reports.page import Section


class _Byzantine:
    name = STUDY
    typed = staticmethod(typed)
    table = staticmethod(table.table)

    def labelled(self, series: Sequence[Series]) -> list[Labelled]:
        """The tests belong to every estimator, and the null to every alpha and sigma2. Results of
        code that the user has edited since are left out."""
        outdated = superseded(series)
        return [
            Labelled(
                one,
                one.config,
                {k: v for k, v in table.key_columns(one).items() if v not in (None, TESTS)},
            )
            for one in series
            if one.name not in outdated
        ]

    def sections(
        self, series: Sequence[Series], store: Store, settings: ReportSettings
    ) -> list[Section]:
        from mcbench.studies.byzantine.report import sections

        return sections(series, settings)


BYZANTINE = _Byzantine()
