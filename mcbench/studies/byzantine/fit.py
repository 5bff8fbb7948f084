"""Fits the estimators to a user's own H and z."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from mcbench.errors import InputError, public, require_choice
from mcbench.settings import distinct
from mcbench.studies.byzantine.attackers import Attackers, variance
from mcbench.studies.byzantine.estimators import (
    Coefficients,
    EstimatorOutput,
    Mixture,
    SensorReadings,
)
from mcbench.studies.byzantine.inputs import (
    Source,
    decompose,
    read_labelled,
    read_measurements,
    read_theta,
)
from mcbench.studies.byzantine.settings import ESTIMATORS
from mcbench.studies.byzantine.shrinkage import SHRINKAGE
from mcbench.studies.byzantine.weighting import WEIGHTING

MAX_READING = 1e14  # in honest errors, of which float64 then resolves a hundredth
_NEEDS = {
    "oracle_rank": ("true_theta",),
    "huber": ("sigma1",),
    "em": ("sigma1", "alpha", "sigma2"),
    "known_sensors": ("sigma1", "sigma2", "attacked"),
}


@dataclass(frozen=True, eq=False)
class Fit:
    """Holds what one estimator made of the measurements; None where a field does not apply."""

    theta: np.ndarray  # [parameters]
    fitted: np.ndarray  # Hθ, [sensors]
    rank: int | None
    mse_estimate: float | None  # of `fitted`
    suspicion: np.ndarray | None  # each sensor's probability of being attacked
    converged: bool

    @property
    def attacked(self) -> np.ndarray | None:
        """Return the positions of the sensors that are more likely attacked than not."""
        return None if self.suspicion is None else np.flatnonzero(self.suspicion > 0.5)


@public
def fit_estimators(
    design: Source,
    z: Source,
    *,
    sigma1: float | None = None,
    alpha: float | None = None,
    sigma2: float | None = None,
    groups: Sequence[Sequence[float]] = (),
    attacked: ArrayLike | None = None,
    true_theta: Source | None = None,
    estimators: str | Sequence[str] | None = None,
) -> dict[str, Fit]:
    """Estimate θ from z = Hθ + noise; by default with every estimator that the arguments allow.

    Args:
        design: H as [sensors, parameters]: an array, a data frame or a file.
        z: The measurements as [sensors] or [sensors, repeats]. Where z and H both name their rows,
            they are matched by name. The results and `attacked` follow the order of H.
        sigma1: The standard deviation of an honest sensor's noise, which "huber" needs.
        alpha: The probability that a sensor is attacked, which "em" needs. Without it, the rank
            and the soft threshold use the variance of the least-squares residuals.
        sigma2: The standard deviation of an attacked sensor's noise.
        groups: Further attackers, each as a fraction and a sigma.
        attacked: The attacked sensors' positions or their mask, for "known_sensors".
        true_theta: The true θ, for "oracle_rank". It is matched to H's columns by name, where both
            have names.
        estimators: The names of the estimators to fit, as in `byzantine`.

    Returns:
        Each estimator's fit, by its name. A fit has `theta`, `fitted` (Hθ) and `converged`, and
        where they apply `rank`, `mse_estimate`, each sensor's `suspicion`, and `attacked`.

    Example:
        >>> import mcbench
        >>> design = [[1, 0], [0, 1], [1, 1]]
        >>> fits = mcbench.fit_estimators(design, [1, 2, 3], estimators="full_rank")
        >>> fits["full_rank"].theta.round(6).tolist()
        [1.0, 2.0]
    """
    given = {"sigma1": sigma1, "alpha": alpha, "sigma2": sigma2}
    names = _names(estimators, given | {"attacked": attacked, "true_theta": true_theta})
    attackers = Attackers.of(1.0 if sigma1 is None else sigma1, groups)
    mixture = _mixture(attackers, given)
    matrix = read_labelled("H", design)
    basis, values, directions = decompose(matrix.values)
    z = read_measurements(z, matrix)
    repeats, means = z.shape[1], z.mean(axis=1)

    unit = attackers.sigma1 / np.sqrt(repeats)
    if not WEIGHTING.keys().isdisjoint(names):
        _require_resolved(means, unit)
    coefficients = basis.T @ means / unit
    residual = means / unit - basis @ coefficients
    scatter = ((z - means[:, None]) ** 2).sum(axis=1) / attackers.sigma1**2
    if alpha is not None:
        assumed = variance(mixture, averaged=False)
    elif freedom := z.size - len(values):
        assumed = (residual @ residual + scatter.sum()) / freedom
    else:
        raise InputError(
            "With as many measurements as parameters, no residual is left to show the noise. Give "
            "sigma1 and alpha (0 for no attack)."
        )
    scales = np.where(_mask(attacked, len(z)), mixture.scales[1], 1)
    sensors = SensorReadings(basis, residual[None], scatter[None], scales[None], mixture, repeats)

    fits = {}
    for name in names:
        # An estimator gives its error: here, how far it moves from a reference.
        reference = coefficients
        if name == "oracle_rank" and true_theta is not None:
            theta = read_theta(true_theta, len(values), matrix.column_labels)
            reference = values * (directions @ theta) / unit
        seen = Coefficients(reference, (coefficients - reference)[None], assumed)
        with jax.enable_x64(True):
            output = _estimate(name, seen if name in SHRINKAGE else sensors)
        error, rank, estimate, suspicion, converged = jax.tree.map(lambda x: np.array(x)[0], output)
        signal = (reference + error) * unit
        fits[name] = Fit(
            theta=directions.T @ (signal / values),
            fitted=basis @ signal,
            rank=None if rank is None else int(rank),
            mse_estimate=None if estimate is None else float(estimate * unit**2),
            suspicion=suspicion,
            converged=converged is None or bool(converged),
        )
    return fits


@partial(jax.jit, static_argnums=0)
def _estimate(name: str, seen: Any) -> EstimatorOutput:
    """Run one built-in estimator on the coefficients or the sensors that it takes."""
    return SHRINKAGE[name](seen) if name in SHRINKAGE else WEIGHTING[name](seen)


def _names(estimators: str | Sequence[str] | None, given: dict[str, Any]) -> list[str]:
    """Return the estimators to fit, and refuse one that needs an argument that is not given."""
    lacking = {n: [need for need in _NEEDS.get(n, ()) if given[need] is None] for n in ESTIMATORS}
    if estimators is None:
        return [name for name in ESTIMATORS if not lacking[name]]
    names = distinct("estimators", estimators)
    for name in names:
        require_choice("estimator", name, ESTIMATORS)
        if lacking[name]:
            raise InputError(f"{name} needs more to go on; give {' and '.join(lacking[name])}.")
    return names


def _mixture(attackers: Attackers, given: dict[str, Any]) -> Mixture:
    """Return the kinds of sensors that sigma1, alpha and sigma2 describe, if they go together."""
    sigma1, alpha, sigma2 = given.values()
    fraction = 0.0 if alpha is None else attackers.fraction("alpha", alpha)
    if sigma1 is None and (alpha is not None or sigma2 is not None):
        raise InputError("alpha and sigma2 need sigma1; give it too, or leave them out.")
    if sigma2 is None and fraction:
        raise InputError(f"alpha={alpha} needs sigma2, the attacked sensors' standard deviation.")
    if alpha is None and attackers.groups:
        raise InputError("groups attack beside alpha; give it too, or alpha=0.")
    sigma = attackers.sigma1 if sigma2 is None else attackers.sigma("sigma2", sigma2)
    return attackers.mixture(fraction, sigma)


def _require_resolved(means: np.ndarray, unit: float) -> None:
    """Refuse a reading so many honest errors large that float64 cannot resolve those errors."""
    if abs(means[far := np.abs(means).argmax()]) > MAX_READING * unit:
        raise InputError(
            f"z is {means[far]:g} in row {far + 1}, so large beside sigma1 that rounding would "
            "hide the other sensors' noise. Leave that sensor out of H and z, or correct sigma1."
        )


def _mask(attacked: ArrayLike | None, sensors: int) -> np.ndarray:
    """Return a mask of the attacked sensors, given their positions, their mask or None."""
    chosen = np.ravel([] if attacked is None else attacked)
    if chosen.dtype == bool and len(chosen) == sensors:
        return chosen
    # Positions are distinct, so that a mask of 0 and 1 is never taken for sensors 0 and 1.
    mask = np.isin(np.arange(sensors), chosen)
    if chosen.dtype == bool or mask.sum() != len(chosen):
        raise InputError(
            f"attacked is {np.array2string(chosen, threshold=8)}; give distinct positions from 0 "
            f"to {sensors - 1}, or {sensors} booleans."
        )
    return mask
