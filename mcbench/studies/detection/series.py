"""Defines the key and the info of a detection study's series."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

from mcbench.engine.binning import Binning
from mcbench.engine.ordered_binning import OrderedBinning
from mcbench.results import series as stored_form
from mcbench.results.metrics import Distribution
from mcbench.results.series import OwnCode, SeriesInfo, digest

STUDY = "detection"
# The fields of a key that are stored only where they are set.
_OPTIONAL = ("built_in", "params", "code", "answers", "model", "recounted")


class Hypothesis(StrEnum):
    """Says what a series simulates. Each has noise of its own, which its value names."""

    ATTACK = "attack"
    NULL = "null"
    ASSUMED_NULL = "assumed null"  # as the detector's own model has it
    # The far tails of the two nulls. Their tallies are those of subset simulation, not of trials.
    TAIL = "tail"
    ASSUMED_TAIL = "assumed tail"


TAIL_OF = {Hypothesis.NULL: Hypothesis.TAIL, Hypothesis.ASSUMED_NULL: Hypothesis.ASSUMED_TAIL}


@dataclass(frozen=True)
class Key:
    """Tells a point's series apart by the detector, the hypothesis and the strength."""

    detector: str
    options: dict[str, Any]  # the settings that change the detector's answers
    hypothesis: Hypothesis
    onr: float = 0.0  # the attack's; a null has one only where it depends on σ
    built_in: str = ""  # its own name, where `detector` is a label for a built-in one
    # Of a user's function: its parameters by their stored names, its fingerprint, and the tag
    # of a version of that code that answered otherwise.
    params: dict[str, Any] = field(default_factory=dict)
    code: str = ""
    answers: str = ""
    model: str = ""  # that the detector assumes for a user's attack, where it was chosen for it
    recounted: bool = False  # where the folder holds a miscounted series under the plain key

    def stored(self) -> dict[str, Any]:
        """Return the key as it is stored, which names the series."""
        stored: dict[str, Any] = {"detector": self.detector, "options": self.options, "onr": None}
        stored |= {name: value for name in _OPTIONAL if (value := getattr(self, name))}
        if self.hypothesis is Hypothesis.ATTACK:
            return stored | {"onr": self.onr}
        if self.is_tail:
            stored["tail"] = True
        if self.hypothesis in (Hypothesis.ASSUMED_NULL, Hypothesis.ASSUMED_TAIL):
            return stored | {"assumed": True}
        return stored | {"sigma_of": self.onr} if self.onr else stored

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Key":
        """Return the key that has this stored form."""
        if stored["onr"] is not None:
            hypothesis, onr = Hypothesis.ATTACK, stored["onr"]
        else:
            hypothesis = Hypothesis.ASSUMED_NULL if "assumed" in stored else Hypothesis.NULL
            hypothesis = TAIL_OF[hypothesis] if "tail" in stored else hypothesis
            onr = stored.get("sigma_of", 0.0)
        optional = {name: stored[name] for name in _OPTIONAL if name in stored}
        return cls(stored["detector"], stored["options"], hypothesis, onr, **optional)

    @property
    def is_tail(self) -> bool:
        """Tell whether the series holds a far tail from subset simulation, and no plain trials."""
        return self.hypothesis in TAIL_OF.values()

    @property
    def kind(self) -> str:
        """Return a built-in detector's own name, whatever its label, or a user's one's name."""
        return self.built_in or self.detector

    @cached_property
    def version(self) -> str:
        """Return a hash that all series of one detector's code and options share."""
        parts = self.detector, self.options, self.built_in, self.params, self.code, self.answers
        return digest(parts)

    @property
    def variant(self) -> str:
        """Return a name that only series with one and the same statistic share."""
        return f"{self.version} {self.model}"

    @cached_property
    def identity(self) -> OwnCode | None:
        """Return what identifies a user's detector, or None for a built-in one."""
        if not self.code:
            return None
        place = digest([self.detector, self.params, self.options])
        return OwnCode(self.detector, self.code, place, self.version)


@dataclass(kw_only=True)
class Info(SeriesInfo):
    """Holds what a detection series knows beside its counts."""

    graph: str  # its label
    pfa: list[float] = field(default_factory=list)  # all that runs have asked for
    axis: str | None = None  # "onr" or "snr": how the last run gave its strengths
    binning: list[float] = field(default_factory=list)  # a centre and a scale, or anchors
    attacked: list[list[int]] = field(default_factory=list)  # [frames, size], of the first instance
    instances: int = 1  # of the attack, as drawn
    attacked_cells: float | None = None  # their mean of attacked nodes, summed over the frames
    hit_bins: int | None = None  # see `Scoring`
    groups: int | None = None  # of instances, in the histogram `groups`; None for one instance
    naming_groups: int | None = None  # likewise in the histograms `naming` and `errors`
    attacked_range: list[int] | None = None  # the fewest and most nodes, where instances differ
    attack_model: str | None = None  # the model that was chosen for a user's attack
    standing: str | None = None  # of `bayes`: whether it is the true optimum
    normal_score: bool | None = None  # True where the statistic is one, in place of an energy
    own_noise: bool | None = None  # True where it draws only what its detector reads
    theory: bool | None = None  # True where the last run asked for the thesis's curves
    needed: float | None = None  # the P_d that a run last searched for
    probe: bool | None = None  # True where only that search has asked for this strength
    attack_scale: float | None = None  # under rescale=false: the factor on a user's outliers
    spent: float = 1.0  # the share of the nominal ONR that the attack uses
    # Under `precision`: the trials of the step in hand, and the names of its series.
    check: tuple[int, list[str]] | None = None


Series: TypeAlias = stored_form.Series[Key, Info]


def binning(series: Series) -> Binning | OrderedBinning:
    """Return the bins in which a series counts its statistic."""
    stored = series.info.binning
    return Binning.of(*stored) if len(stored) == 2 else OrderedBinning.of(*stored)


def distribution(series: Series) -> Distribution:
    """Return the counts of a series' statistic, with the edges of their bins."""
    return Distribution.of(series.tally.histograms["statistic"], binning(series))
