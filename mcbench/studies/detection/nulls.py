"""A null's series as the `Null` from which thresholds come."""

from collections.abc import Sequence

from mcbench.results.null import Null
from mcbench.studies.detection import table
from mcbench.studies.detection.series import Series


def null_of(null: Series, series: Sequence[Series]) -> Null:
    return Null(table.distribution(null))
