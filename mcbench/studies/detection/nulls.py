"""A null's series, with that of its tail, as the `Null` from which thresholds come."""

from collections.abc import Iterable

from mcbench.engine.subset import Levels
from mcbench.results.null import Null
from mcbench.results.tail import Tail
from mcbench.studies.detection.series import TAIL_OF, Series, binning, distribution


def null_of(null: Series, series: Iterable[Series]) -> Null:
    """Its tail, if it has one, is found among the series."""
    key = null.key
    wanted = TAIL_OF[key.hypothesis], key.onr, key.variant, null.point
    tails = (
        tail_of(one)
        for one in series
        if (one.key.hypothesis, one.key.onr, one.key.variant, one.point) == wanted
    )
    return Null(distribution(null), next(tails, None))


def tail_of(series: Series) -> Tail | None:
    return Tail.of(Levels.of(series.tally), binning(series)) if series.tally.trials else None
