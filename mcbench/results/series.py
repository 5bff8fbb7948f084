"""Defines the series, the unit of stored results: one tally, and what it is a tally of."""

import hashlib
import json
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from mcbench.engine.tally import Tally


def digest(value: Any) -> str:
    """Return a short hash of anything that JSON can hold. The order of keys plays no part."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    """Return the installed versions of the packages on which counts may depend."""
    import jax
    import numpy

    return {"mcbench": version("mcbench"), "jax": jax.__version__, "numpy": numpy.__version__}


@dataclass
class Record:
    """Holds a series as it is stored. Its study gives the key and the info their types."""

    study: str
    config: dict[str, Any]  # the settings that affect the whole point, `trials` aside
    key: dict[str, Any]
    info: dict[str, Any] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    @cached_property
    def point(self) -> str:
        """Return the name of its point, which is a hash of the study and the config."""
        return digest([self.study, self.config])

    @cached_property
    def name(self) -> str:
        """Return the series' name, which is a hash of the point and the key."""
        return digest([self.point, self.key])


class OwnCode(NamedTuple):
    """Identifies the user's function behind a series, so that its versions can be told apart."""

    name: str  # in the results
    fingerprint: str  # of its code; the same at every point
    place: Hashable  # within a point, series with the same place are versions of each other
    version: Hashable  # changes with the code, and with its answers at this point


class SeriesKey(Protocol):
    """Tells the series of a point apart, for example by the detector and the strength.

    `of(key.stored())` must equal the key. The stored form names the series, so a field that is
    added later must be left out of it while it has its default.
    """

    def stored(self) -> dict[str, Any]:
        """Return the key as plain values that JSON can hold."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        """Return the key that has this stored form."""

    @property
    def identity(self) -> OwnCode | None:
        """Return the identity of the user's function, or None if the series has none."""


@dataclass(frozen=True, kw_only=True)
class SubjectKey:
    """Is a ready `SeriesKey` for one detector or estimator. A subclass adds fields of its case."""

    name: str  # in the results
    params: dict[str, Any] = field(default_factory=dict)
    code: str = ""  # of a user's function: its fingerprint,
    answers: str = ""  # and a tag for each version of that code that answered otherwise

    def stored(self) -> dict[str, Any]:
        """Return the fields that depart from their defaults."""
        defaults = {each.name: each.default for each in fields(self)}
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        """Return the key that has this stored form."""
        return cls(**stored)

    @property
    def identity(self) -> OwnCode | None:
        """Return the identity of the user's function, or None if the series has none."""
        if not self.code:
            return None
        return OwnCode(self.name, self.code, digest([self.name, self.params]), self.version)

    @property
    def version(self) -> str:
        """Return a hash that all series of one detector's or estimator's code and params share."""
        return digest([self.name, self.params, self.code, self.answers])


@dataclass(kw_only=True)
class SeriesInfo:
    """Holds what a series knows beside its counts. It plays no part in the name."""

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    last_run: float | None = None  # seconds since 1970, where a user's own code is part of it
    replaces: str | None = None  # the name of a stored series whose counts were wrong
    # The digests of the files and variables that a user's detector or estimator read, by name.
    reads: dict[str, str] | None = None
    measurement_reads: dict[str, str] | None = None  # likewise for a user's measurement

    @property
    def version_text(self) -> str:
        """Return the versions of the packages in one line, as the results show them."""
        return ", ".join(f"{package} {number}" for package, number in self.versions.items())

    def stored(self) -> dict[str, Any]:
        """Return the fields that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}


K = TypeVar("K", bound=SeriesKey)
I = TypeVar("I", bound=SeriesInfo)  # noqa: E741


@dataclass
class Series(Generic[K, I]):
    """Holds one tally of a point, with the key and the info of its study.

    Two series with the same study, config and key count the same trials, in the same order.
    """

    study: str
    config: dict[str, Any]
    key: K
    info: I
    tally: Tally = field(default_factory=Tally)

    @cached_property
    def point(self) -> str:
        """Return the name of its point, which is a hash of the study and the config."""
        return self.record().point

    @cached_property
    def name(self) -> str:
        """Return the series' name, which is a hash of the point and the key."""
        return self.record().name

    def record(self) -> Record:
        """Return the series in the form in which it is stored."""
        return Record(self.study, self.config, self.key.stored(), self.info.stored(), self.tally)
