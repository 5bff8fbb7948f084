"""Join a null's series and that of its tail into the `Null` from which thresholds come."""

from collections.abc import Iterable

from mcbench.engine.tail_state import TailState
from mcbench.results.null import Null
from mcbench.results.tail import Tail
from mcbench.studies.detection.series import TAIL_OF, Series, binning, distribution


def null_of(null: Series, series: Iterable[Series]) -> Null:
    """Return a null's plain trials together with its tail, if that is among the series."""
    key = null.key
    wanted = TAIL_OF[key.hypothesis], key.onr, key.variant, null.point
    tails = (
        tail_of(other)
        for other in series
        if (other.key.hypothesis, other.key.onr, other.key.variant, other.point) == wanted
    )
    return Null(distribution(null), next(tails, None))


def tail_of(series: Series) -> Tail | None:
    """Return the tail that a series stores, or None if it has not begun."""
    return Tail.of(TailState.of(series.tally), binning(series)) if series.tally.trials else None
