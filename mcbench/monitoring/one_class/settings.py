"""Declares the settings of `novelty` and of `NoveltyDetector`, and checks them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mcbench.errors import InputError, require_between, require_choice, require_whole
from mcbench.settings import DEVICES, Option, setting

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
Patterns: TypeAlias = str | Sequence[str]
Label: TypeAlias = str | int | float

MAX_ROWS = 30_000  # of training data, whose distances then take 3.8 GB
MAX_GAMMAS = 10_000
MIN_NU = 1e-5  # α is about ν, and moves in steps of 6·10⁻⁸
DEFAULT_PFA = 0.01  # of a study without labels
PAPER_GAMMAS = tuple(round(0.002 * k, 3) for k in range(1, 751))
WEIGHTS = {
    "accuracy": 1.0,
    "sensitivity": 1.0,
    "specificity": 2.0,
    "precision": 2.0,
    "false_discovery": 3.0,  # 1 − precision, which the paper calls FPR
    "support_vectors": 2.0,  # in place of the paper's time, so that results repeat
}


def _typed_groups(texts: list[str]) -> dict[str, list[str]]:
    """Parse the values of `--group`, as `pumps=F_*,S_*`. A pattern without a name names itself."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, patterns = text.partition("=")
        groups.setdefault(name, []).extend((patterns or name).split(","))
    return groups


def _typed_weights(texts: list[str]) -> dict[str, float]:
    """Parse the values of `--weights`, as `sensitivity=2.5`."""
    pairs = [pair.partition("=") for text in texts for pair in text.split(",") if pair]
    try:
        return {name.strip(): float(weight) for name, _, weight in pairs}
    except ValueError:
        raise InputError(f"--weights is {' '.join(texts)!r}; write sensitivity=2.5.") from None


def _typed_gammas(text: str) -> ArrayLike:
    """Parse the value of `--gammas`, which is `FIRST:LAST:COUNT` or a list such as `0.01,0.1`."""
    try:
        if ":" not in text:
            return [float(part) for part in text.split(",")]
        first, last, number = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"--gammas is {text!r}; write 0.002:1.5:750 or 0.01,0.1,1.") from None
    first, last = (require_between("γ", end, 0, 1e30) for end in (first, last))
    return np.linspace(first, last, require_whole("The count of --gammas", number, 1, MAX_GAMMAS))


@dataclass(kw_only=True, eq=False, repr=False)
class DetectorOptions:
    """These settings say how a detector is built.

    The values stay as they were given, as scikit-learn requires; `checked` tests them.
    """

    missing: Label | Sequence[Label] = setting(
        (),
        "further words or numbers that mean no reading; a saved detector remembers them",
        heading="Reading files",
        option=Option("VALUE", several=True),
    )
    groups: Mapping[str, Patterns] | None = setting(
        None,
        "each device's name and columns, with * for any text; by default the relays R1 to R4 of "
        "the MSU/ORNL data, or else one group",
        heading="Columns",
        key="group",
        option=Option("[NAME=]PATTERN[,PATTERN]", several=True, parse=_typed_groups),
    )
    relative_angles: bool | Patterns = setting(
        False,
        "refer phase angles to the first in their group: those of the MSU/ORNL data, or the "
        "columns, in degrees, that fit a pattern",
        option=Option("PATTERN", alone=True),
    )
    pfa: float | None = setting(
        None,
        "the share of normal rows that may raise an alarm, for which a threshold is set on "
        f"held-out rows; a study without labels takes {DEFAULT_PFA}, and otherwise the threshold "
        "is the SVMs' own boundary",
        heading="The detector",
        option=Option("RATE"),
    )
    gammas: ArrayLike | None = setting(
        None,
        "the values of γ to choose from, by default 0.002, 0.004, … 1.5; without labels, the one "
        "nearest 1 / columns is taken",
        option=Option("FIRST:LAST:COUNT | A,B,C", parse=_typed_gammas),
    )
    nu: float = setting(0.05, "about the share of training rows left outside an SVM's boundary")
    weights: Mapping[str, float] | None = setting(
        None,
        "of the criteria that choose γ; by default "
        + " ".join(f"{name}={weight:g}" for name, weight in WEIGHTS.items()),
        option=Option("NAME=WEIGHT", several=True, parse=_typed_weights),
    )
    tie: str = setting("normal", "what an even vote counts as: normal or attack")
    max_train: int = setting(
        12_000, f"more training rows than this are thinned evenly; up to {MAX_ROWS:,}"
    )
    device: str = setting("auto", "auto, cpu or gpu", heading="Running")

    @property
    def marks(self) -> list[str]:
        """Return the values of `missing` as a list of texts."""
        return [str(mark) for mark in np.ravel(np.array(self.missing, object))]

    @property
    def named_columns(self) -> list[str]:
        """Return the names and patterns in `groups`.

        A column that a group names in full is a signal, even if it looks like a label.
        """
        groups = (self.groups or {}).values()
        return [name for patterns in groups for name in pattern_list(patterns)]

    def options(self) -> dict[str, Any]:
        """Return the values of these settings by name, without those of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(DetectorOptions)}

    def checked(self) -> DetectorOptions:
        """Refuse bad values. Return a copy in plain Python values, with the defaults filled in."""
        require_choice("tie", self.tie, ("normal", "attack"))
        require_choice("device", self.device, DEVICES)
        if not isinstance(self.groups, Mapping | None):
            raise InputError(f"groups is {self.groups!r}; give a mapping, as {{'pumps': 'F_*'}}.")
        gammas = PAPER_GAMMAS if self.gammas is None else self.gammas
        return replace(
            DetectorOptions(**self.options()),
            missing=self.marks,
            groups=self.groups and {str(name): _plain(fits) for name, fits in self.groups.items()},
            relative_angles=_plain(self.relative_angles),
            pfa=None if self.pfa is None else require_between("pfa", self.pfa, 0, 1),
            gammas=np.unique(checked_gammas(gammas)).tolist(),
            nu=require_between("nu", self.nu, MIN_NU, 1),
            weights=_checked_weights(self.weights),
            max_train=require_whole("max_train", self.max_train, 2, MAX_ROWS),
        )


@dataclass(eq=False, repr=False)
class _StudySettings:
    """These settings say which rows a study reads, how it splits them, and where it writes."""

    files: Source | Sequence[Source] | None = setting(
        None,
        "labelled rows that follow one another in time; without labels, the rows to score",
        heading="Rows",
        option=Option("FILE", positional=True, several=True),
    )
    label: str | None = setting(None, "the column of labels", option=Option("COLUMN"))
    normal: Label | Sequence[Label] | None = setting(
        None, "the labels of normal rows", option=Option("VALUE", several=True)
    )
    attack: Label | Sequence[Label] | None = setting(
        None,
        "the labels of attacks, or ranges such as 7-12; by default all others. The MSU/ORNL "
        "scenarios have names: no-events, natural-events, data-injection",
        option=Option("VALUE", several=True),
    )
    train: Source | None = setting(
        None, "clean rows to train on; by default half of the normal rows", is_path=True
    )
    exclude: Patterns = setting(
        (),
        "names or patterns of columns that are no readings",
        heading="Columns",
        option=Option("PATTERN", several=True),
    )
    split: str = setting(
        "blocks",
        "of labelled rows. blocks tests every order of the time blocks; forward only train, "
        "validation, test, in a third of the time; random shuffles the rows, which flatters a "
        "detector where neighbouring rows are alike",
        heading="Rows",
    )
    seed: int = setting(0, "of that shuffle and of the isolation forest")
    day_first: bool | None = setting(
        None,
        "how to read 04/07/16, where the files do not settle it",
        heading="Reading files",
        option=Option(opposite="month-first"),
    )
    time: str | Sequence[str] | None = setting(
        None,
        "the column or columns that tell the time, by name or by position from 1, or none; by "
        "default they are found",
        option=Option("COLUMN", several=True),
    )
    out: str | os.PathLike[str] | None = setting(
        None,
        "a folder for the results; the command's default is a new one in outputs/novelty",
        heading="Output",
        option=Option("DIR"),
    )


@dataclass(eq=False, repr=False)
class NoveltySettings(DetectorOptions, _StudySettings):
    """Learn the normal rows of each device with one-class SVMs, and fuse the devices by vote.

    With labelled `files`, γ is chosen by weighted criteria, and the result is tested beside
    baselines. Otherwise the detector learns from `train`, gets a threshold for `pfa`, and scores
    any `files`. Each of these is a path or a data frame. Files are written only if `out` is given.

    Returns:
        A result with the fitted `detector`, its `verdict`, and the path of its `page`. With labels,
        it also has the tables `devices`, `methods`, `by_order`, `scores` and `criteria`. Without
        labels, it has the tables `blocks`, `held_out` and `predictions`.

    Example:
        >>> import mcbench, numpy as np, pandas as pd
        >>> rows = np.random.default_rng(0).normal(size=(300, 2))
        >>> clean = pd.DataFrame(rows, columns=["flow", "level"])
        >>> today = pd.DataFrame({"flow": [0.1, 9.5], "level": [0.2, 0.3]})
        >>> result = mcbench.novelty(today, train=clean, pfa=0.01)
        >>> result.verdict.passed, result.predictions.attack.tolist()
        (True, [False, True])

    Parameters:
    """

    def __post_init__(self) -> None:
        """Refuse settings that do not fit together."""
        require_choice("split", self.split, ("blocks", "forward", "random"))
        self.seed = require_whole("seed", self.seed, 0, 2**32 - 1)
        if (self.label is None) != (self.normal is None):
            raise InputError("Give --label COLUMN and --normal VALUE together, or neither.")
        if self.train is None and not self.is_labelled:
            raise InputError(
                "Give --label COLUMN and --normal VALUE to train on labelled files, --train FILE "
                "to train on clean rows, or --detector FILE to apply a saved detector."
            )
        for name in ("attack", "weights", "split"):
            if not self.is_labelled and getattr(self, name) not in (None, "blocks"):
                raise InputError(
                    f"--{name} is for labelled files. Give those, with --label and --normal, or "
                    "leave it out."
                )

    @property
    def is_labelled(self) -> bool:
        """Tell whether the study has labelled files, from which it can choose γ."""
        return self.files is not None and self.label is not None

    @property
    def excluded(self) -> list[str]:
        """Return the patterns of `exclude` as a list."""
        return pattern_list(self.exclude)


def pattern_list(patterns: str | Iterable[object]) -> list[str]:
    """Return one pattern, or any collection of them, as a list of texts."""
    if isinstance(patterns, str):
        return [patterns]
    return [str(pattern) for pattern in patterns]


def _plain(patterns: Any) -> Any:
    """Return a collection of patterns as a list, which can be saved, and other values unchanged."""
    if isinstance(patterns, Iterable) and not isinstance(patterns, str):
        return pattern_list(patterns)
    return patterns


def checked_gammas(gammas: ArrayLike) -> np.ndarray:
    """Return one γ or several as an array. Refuse too many, or a value out of range."""
    values = np.atleast_1d(as_numbers("gammas", gammas))
    if values.ndim != 1 or not 1 <= len(values) <= MAX_GAMMAS:
        raise InputError(f"gammas has the shape {values.shape}; give 1 to {MAX_GAMMAS:,} values.")
    if (wrong := ~((values > 1e-30) & (values < 1e30))).any():
        raise InputError(f"gammas holds {values[wrong][0]:g}; give values from 1e-30 to 1e30.")
    return values


def as_numbers(name: str, values: ArrayLike) -> np.ndarray:
    """Return the values of the argument `name` as an array of floats, or refuse them."""
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}.") from None


def _checked_weights(given: Mapping[str, float] | None) -> dict[str, float]:
    """Return the weight of each criterion: the given one, or else its default."""
    weights = dict(WEIGHTS)
    for written, weight in (given or {}).items():
        name = str(written).lower().replace("-", "_")
        require_choice("criterion", name, WEIGHTS)
        if not isinstance(weight, Real) or not 0 <= float(weight) < 1e100:
            raise InputError(f"The weight of {written} is {weight!r}; give a number, 0 or more.")
        weights[name] = float(weight)
    if not any(weights.values()):
        raise InputError("All weights are 0; give at least one criterion a weight.")
    return weights
