"""The key and the info of a detection study's series."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias

from mcbench.results import series
from mcbench.results.series import Record, digest

STUDY = "detection"


class Hypothesis(StrEnum):
    """Each has noise of its own, which its value names."""

    ATTACK = "attack"
    NULL = "null"
    ASSUMED_NULL = "assumed null"  # as the detector's own model has it


@dataclass(frozen=True)
class Key:
    detector: str
    options: dict[str, Any]  # the settings that change the detector's answers
    hypothesis: Hypothesis
    onr: float = 0.0  # the attack's; a null has one only where it depends on σ

    def stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"detector": self.detector, "options": self.options, "onr": None}
        if self.hypothesis is Hypothesis.ATTACK:
            return stored | {"onr": self.onr}
        if self.hypothesis is Hypothesis.ASSUMED_NULL:
            return stored | {"assumed": True}
        return stored | {"sigma_of": self.onr} if self.onr else stored

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Key":
        detector, options = stored["detector"], stored["options"]
        if stored["onr"] is not None:
            return cls(detector, options, Hypothesis.ATTACK, stored["onr"])
        if "assumed" in stored:
            return cls(detector, options, Hypothesis.ASSUMED_NULL)
        return cls(detector, options, Hypothesis.NULL, stored.get("sigma_of", 0.0))

    @property
    def variant(self) -> str:
        """The same for all series of one detector with one set of options."""
        return digest([self.detector, self.options])


@dataclass(kw_only=True)
class Info(series.Info):
    graph: str  # its label
    pfa: list[float] = field(default_factory=list)  # all that runs have asked for
    axis: str | None = None  # "onr" or "snr": how the last run gave its strengths
    binning: list[float] = field(default_factory=list)  # the statistic's centre and scale
    attacked: list[list[int]] = field(default_factory=list)  # [frames, size], of the first instance
    spent: float = 1.0  # the share of the nominal ONR that the attack uses
    # Under `precision`: the trials of the step in hand, and the names of its series.
    check: tuple[int, list[str]] | None = None


Series: TypeAlias = series.Series[Key, Info]


def typed(record: Record) -> Series:
    key, info = Key.of(record.key), Info(**record.info)
    return series.Series(record.study, record.config, key, info, record.tally)
