"""The unit of results: one tally, and what it is a tally of."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from mcbench.engine.tally import Tally


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    import jax
    import numpy

    return {"mcbench": version("mcbench"), "jax": jax.__version__, "numpy": numpy.__version__}


@dataclass
class Series:
    """Two series with the same study, config and key count the same trials, in the same order."""

    study: str
    config: dict[str, Any]  # all that affects the whole point, `trials` aside
    key: dict[str, Any]  # what tells the point's series apart, such as the detector and the ONR
    info: dict[str, Any] = field(default_factory=dict)  # the rest: labels, versions, device
    tally: Tally = field(default_factory=Tally)

    @cached_property
    def point(self) -> str:
        return digest([self.study, self.config])

    @cached_property
    def name(self) -> str:
        return digest([self.point, self.key])
