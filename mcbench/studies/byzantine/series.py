"""The key and the info of a Byzantine study's series."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from mcbench.results import series
from mcbench.results.series import Record

STUDY = "byzantine"
TESTS = "tests"  # stands beside the estimators' names, for the two tests for an attack


class Key(NamedTuple):
    estimator: str
    alpha: Any  # these two are None in `NULL` alone
    sigma2: Any

    def stored(self) -> dict[str, Any]:
        return self._asdict()


NULL = Key(TESTS, None, None)


@dataclass(kw_only=True)
class Info(series.Info):
    """The null holds these for its whole point."""

    pfa: list[float] = field(default_factory=list)  # all that runs have asked for
    labels: dict[str, Any] = field(default_factory=dict)  # of H and θ
    binnings: dict[str, list[float]] = field(default_factory=dict)  # each test's centre and scale


Series: TypeAlias = series.Series[Key, Info]


def typed(record: Record) -> Series:
    key, info = Key(**record.key), Info(**record.info)
    return series.Series(record.study, record.config, key, info, record.tally)
