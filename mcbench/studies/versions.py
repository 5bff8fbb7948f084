"""Telling the versions of a user's code apart, by when each was last run."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from mcbench.results.series import Series


def older(
    series: Sequence[Series],
    group: Callable[[Any], Hashable],
    version: Callable[[Any], Hashable],
) -> set[str]:
    """The names of the series whose group was run in another version later."""
    in_order = sorted(series, key=lambda one: one.info.last_run or 0)
    newest = {group(one): version(one) for one in in_order}
    return {one.name for one in series if version(one) != newest[group(one)]}
