"""Defines the key and the info of a Byzantine study's series."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from mcbench.results import series
from mcbench.results.series import OwnCode, SeriesInfo

STUDY = "byzantine"
TESTS = "tests"  # stands beside the estimators' names, for the two tests for an attack


class ByzantineKey(NamedTuple):
    """Tells a point's series apart by the estimator, alpha and sigma2."""

    estimator: str
    alpha: Any  # these two are None in `NULL` alone
    sigma2: Any
    built_in: str = ""  # its own name, where `estimator` is a label for a built-in one
    # Of a user's function: its parameters, its fingerprint and the tag of its version.
    params: tuple[tuple[str, Any], ...] = ()
    code: str = ""
    answers: str = ""

    @property
    def kind(self) -> str:
        """Return a built-in estimator's own name, whatever its label, or a user's one's name."""
        return self.built_in or self.estimator

    @property
    def cell(self) -> tuple[Any, Any]:
        """Return the series' cell, which is its alpha and its sigma2."""
        return self.alpha, self.sigma2

    @property
    def identity(self) -> OwnCode | None:
        """Return what identifies the code behind the name, so that a change can be noticed.

        It is None for a built-in estimator under its own name.
        """
        if not (fingerprint := self.code or self.built_in):
            return None
        return OwnCode(self.estimator, fingerprint, self._replace(code="", answers=""), self)

    def at(self, alpha: Any, sigma2: Any) -> "ByzantineKey":
        """Return the key of the same estimator at another alpha and sigma2."""
        return self._replace(alpha=alpha, sigma2=sigma2)

    def stored(self) -> dict[str, Any]:
        """Return the key as it is stored, without the fields that have their defaults."""
        values = self._asdict() | {"params": dict(self.params)}
        return {k: v for k, v in values.items() if v or k not in self._field_defaults}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "ByzantineKey":
        """Return the key that has this stored form."""
        return cls(**stored)._replace(params=tuple(sorted(stored.get("params", {}).items())))


NULL = ByzantineKey(TESTS, None, None)


@dataclass(kw_only=True)
class ByzantineInfo(SeriesInfo):
    """Holds what the null knows for its whole point. The other series leave these empty."""

    pfa: list[float] = field(default_factory=list)  # all that runs have asked for
    labels: dict[str, Any] = field(default_factory=dict)  # of H and θ
    binnings: dict[str, list[float]] = field(default_factory=dict)  # each test's centre and scale


Series: TypeAlias = series.Series[ByzantineKey, ByzantineInfo]
