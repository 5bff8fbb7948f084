"""Estimators that weight the sensors, all by iteratively reweighted least squares."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from mcbench.studies.byzantine.estimators import Estimate, Sensors

HUBER_CONSTANT = 1.345
# By the bytes of a float: the relative step at which a fit has converged, and the most rounds.
_LIMITS = {4: (1e-3, 300), 8: (1e-11, 5000)}


def huber(sensors: Sensors) -> Estimate:
    def weights(residual: Array) -> Array:
        return HUBER_CONSTANT / jnp.maximum(jnp.abs(residual), HUBER_CONSTANT)

    return _reweighted(sensors, weights, sensors.noise @ sensors.basis)


def em(sensors: Sensors) -> Estimate:
    """The mixture's likelihood, climbed from Huber's fit: from least squares, a strong attack
    would make every sensor look attacked."""
    fractions, scales = (x[:, None, None] for x in sensors.mixture)
    prior = jnp.log(fractions) - sensors.repeats * jnp.log(scales)

    def posterior(residual: Array) -> Array:
        return jax.nn.softmax(prior - (residual**2 + sensors.scatter) / (2 * scales**2), axis=0)

    def weights(residual: Array) -> Array:
        return (posterior(residual) / scales**2).sum(axis=0)

    found = _reweighted(sensors, weights, huber(sensors).error)
    honest = posterior(sensors.noise - found.error @ sensors.basis.T)[0]
    return found._replace(suspicion=1 - honest)


def known_sensors(sensors: Sensors) -> Estimate:
    """The best unbiased estimator for one who knows each sensor's noise level."""
    return _reweighted(sensors, lambda _: sensors.scales**-2, sensors.noise @ sensors.basis)


WEIGHTING: dict[str, Callable[[Sensors], Estimate]] = {
    "huber": huber,
    "em": em,
    "known_sensors": known_sensors,
}


def _reweighted(sensors: Sensors, weigh: Callable[[Array], Array], start: Array) -> Estimate:
    """A trial stands still once it has converged, so the rest of its block leaves no trace."""
    basis, (tolerance, most) = sensors.basis, _LIMITS[start.dtype.itemsize]

    def improve(state: tuple) -> tuple:
        rounds, fit, moving = state
        residual = sensors.noise - fit @ basis.T
        weights = weigh(residual)
        step = _solve(basis, weights, jnp.where(moving, (weights * residual) @ basis, 0))
        large = _dot(step, step) > tolerance**2 * (basis.shape[1] + _dot(fit, fit))
        return rounds + 1, fit + step, moving & large

    state = 0, start, jnp.ones((len(start), 1), bool)
    _, fit, moving = lax.while_loop(lambda s: (s[0] < most) & s[2].any(), improve, state)
    return Estimate(fit, converged=~moving[:, 0])


def _solve(basis: Array, weights: Array, gradient: Array) -> Array:
    """Roughly (UᵀWU)⁻¹ gradient, by conjugate gradients: all trials share the products with U.

    The weights' range bounds the condition number, so the goal at least halves the error.
    """
    size = _dot(gradient, gradient)
    goal = size / 4 * weights.min(axis=1, keepdims=True) / weights.max(axis=1, keepdims=True)

    def advance(state: tuple) -> tuple:
        steps, solution, left, direction, size = state
        image = (weights * (direction @ basis.T)) @ basis
        length = jnp.where(size > goal, size / _dot(direction, image), 0)
        solution, left = solution + length * direction, left - length * image
        smaller = _dot(left, left)
        direction = left + jnp.where(smaller > goal, smaller / size, 0) * direction
        return steps + 1, solution, left, direction, smaller

    state = 0, jnp.zeros_like(gradient), gradient, gradient, size
    most = 10 * basis.shape[1]
    return lax.while_loop(lambda s: (s[0] < most) & (s[4] > goal).any(), advance, state)[1]


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=1, keepdims=True)
