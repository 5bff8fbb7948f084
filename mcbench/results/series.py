"""The unit of results: one tally, and what it is a tally of."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Generic, Protocol, TypeVar

from mcbench.engine.tally import Tally


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    import jax
    import numpy

    return {"mcbench": version("mcbench"), "jax": jax.__version__, "numpy": numpy.__version__}


@dataclass
class Record:
    """A series as it is stored. Its study gives the key and the info their types."""

    study: str
    config: dict[str, Any]  # the settings that affect the whole point, `trials` aside
    key: dict[str, Any]
    info: dict[str, Any] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    @cached_property
    def point(self) -> str:
        return digest([self.study, self.config])

    @cached_property
    def name(self) -> str:
        return digest([self.point, self.key])


class Key(Protocol):
    """What tells a point's series apart, such as the detector and the strength."""

    def stored(self) -> dict[str, Any]: ...


@dataclass(kw_only=True)
class Info:
    """What a series knows beside its counts. It plays no part in the name."""

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def version_text(self) -> str:
        return ", ".join(f"{package} {number}" for package, number in self.versions.items())

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


K = TypeVar("K", bound=Key)
I = TypeVar("I", bound=Info)  # noqa: E741


@dataclass
class Series(Generic[K, I]):
    """Two series with the same study, config and key count the same trials, in the same order."""

    study: str
    config: dict[str, Any]
    key: K
    info: I
    tally: Tally = field(default_factory=Tally)

    @cached_property
    def point(self) -> str:
        return self.record().point

    @cached_property
    def name(self) -> str:
        return self.record().name

    def record(self) -> Record:
        return Record(self.study, self.config, self.key.stored(), self.info.stored(), self.tally)
