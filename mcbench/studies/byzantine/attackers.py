"""Describes who adds how much noise, and works out the variance that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mcbench.errors import InputError, require_between
from mcbench.studies.byzantine.estimators import Mixture

MAX_GROUPS = 16
SCALES = 1e-2, 1e4  # of an attacker's noise over σ₁: what float32 resolves


@dataclass(frozen=True)
class Attackers:
    """Holds the honest noise level, and the groups that attack beside the one of alpha."""

    sigma1: float
    groups: tuple[tuple[float, float], ...]  # a fraction of the sensors, and its sigma

    @classmethod
    def of(cls, sigma1: float, groups: Any) -> "Attackers":
        """Check the honest noise `sigma1` and the further groups of attackers, and hold them.

        A group is a fraction of the sensors with its sigma. The groups are put in a fixed order.
        """
        alone = cls(require_between("sigma1", sigma1, 1e-100, 1e100), ())
        if not _is_list(groups) or not all(_is_list(g) and len(g) == 2 for g in groups):
            raise InputError(
                f"groups is {groups!r}; give a list of [fraction, sigma], as in [[0.1,3]]."
            )
        if len(groups) > MAX_GROUPS:
            raise InputError(f"There are {len(groups)} groups; give at most {MAX_GROUPS}.")
        checked = [
            (alone.fraction("A group's fraction", f), alone.sigma("A group's sigma", s))
            for f, s in groups
        ]
        return cls(alone.sigma1, tuple(sorted(checked)))

    def fraction(self, what: str, value: Any) -> float:
        """Check that a fraction of the sensors can attack beside the other groups; round it."""
        if not _is_number(value) or not 0 <= value <= 1:
            raise InputError(f"{what} is {value!r}; give a fraction from 0 to 1.")
        others = sum(fraction for fraction, _ in self.groups)
        if value + others > 1 + 1e-9:
            raise InputError(
                f"{what} is {value:g} and the groups take {others:g} of the sensors; lower one of "
                "them, so that they add up to 1 at most."
            )
        return _tidy(value)

    def sigma(self, what: str, value: Any) -> float:
        """Check that an attacker's deviation is neither tiny nor huge beside sigma1; round it."""
        low, high = (_tidy(scale * self.sigma1) for scale in SCALES)
        if not _is_number(value) or not low <= value <= high:
            raise InputError(
                f"{what} is {value!r}; with sigma1={self.sigma1:g}, give a standard deviation from "
                f"{low:g} to {high:g}."
            )
        return _tidy(value)

    def mixture(self, alpha: float, sigma2: float) -> Mixture:
        """Return the share and the noise level of each kind of sensor, at this alpha and sigma2.

        The honest kind comes first, and the levels are in units of sigma1.
        """
        fractions, sigmas = np.transpose([(0, self.sigma1), (alpha, sigma2), *self.groups])
        fractions[0] = max(1 - fractions.sum(), 0)
        return Mixture(fractions, sigmas / self.sigma1)


def variance(mixture: Mixture, averaged: bool) -> Any:
    """Return the variance of a mixture's noise, in units of an honest sensor's.

    This is the paper's (3). With `averaged`, return its (5): the variance of the parts' average.
    """
    return (mixture.fractions ** (2 if averaged else 1) * mixture.scales**2).sum(axis=-1)


def _is_list(value: Any) -> bool:
    """Return whether a value is a sequence or an array, and no text."""
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)


def _is_number(value: Any) -> bool:
    """Return whether a value is a real number, and no boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)


def _tidy(value: float) -> float:
    """Round a number, so that 3 × 0.1 and 0.3 name the same results."""
    return float(f"{float(value):.12g}") + 0.0
