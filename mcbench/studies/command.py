"""Turn a study's settings class into a typed function."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any, ParamSpec, TypeVar

from mcbench.engine.devices import DEVICES
from mcbench.engine.jobs import MAX_TRIALS
from mcbench.errors import InputError, require_between, require_choice, require_whole

P = ParamSpec("P")
Settings = TypeVar("Settings")
Result = TypeVar("Result")


@dataclass(kw_only=True)
class StudySettings:
    """What every study on the engine takes."""

    trials: int = 10_000
    seed: int = 0
    device: str = "auto"
    batch: int | None = None
    out: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        self.trials = require_whole("trials", self.trials, 1, MAX_TRIALS)
        self.seed = require_whole("seed", self.seed, 0, 2**63 - 1)
        require_choice("device", self.device, DEVICES)
        if self.batch is not None:
            self.batch = require_whole("batch", self.batch, 1, 1024)


def command(
    settings: Callable[P, Settings], study: Callable[[Settings], Result]
) -> Callable[P, Result]:
    """`study`, called with the fields of its settings, and documented by them."""

    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        return study(settings(*args, **kwargs))

    call.__doc__ = settings.__doc__
    returns = inspect.signature(study).return_annotation
    call.__dict__["__signature__"] = inspect.signature(settings).replace(return_annotation=returns)
    return call


def distinct(what: str, values: Any) -> list:
    """One value or several, as a list without repeats."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    found: list = []
    for value in values if several else [values]:
        if value not in found:
            found.append(value)
    if not found:
        raise InputError(f"{what} is empty; give at least one value.")
    return found


def false_alarm_rates(pfa: Any) -> list[float]:
    return [require_between("pfa", value, 0, 1) for value in distinct("pfa", pfa)]
