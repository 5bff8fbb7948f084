"""Defines the estimators that weight the sensors, all by iteratively reweighted least squares."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mcbench.ops.arrays import Operand
from mcbench.studies.byzantine.estimators import EstimatorOutput, SensorReadings

HUBER_CONSTANT = 1.345
MAX_STEPS = 20_000
# By the bytes of a float: how near, relative to its error, a fit comes to its own weighted fit.
_TOLERANCES = {4: 3e-3, 8: 1e-11}
_SHARES, _TURN = 8, 6  # one share of a block's trials takes a turn of so many steps

# The sensors' weights, from their residuals and from what else is known of each.
Weigh = Callable[[Array, Array], Array]


def huber(sensors: SensorReadings) -> EstimatorOutput:
    """Fit by Huber's loss, which weights a sensor down once its residual is large."""

    def weigh(residual: Array, _: Array) -> Array:
        """Return each sensor's weight: 1, or less if its residual passes Huber's constant."""
        return HUBER_CONSTANT / jnp.maximum(jnp.abs(residual), HUBER_CONSTANT)

    return _reweighted(sensors, weigh, sensors.scales, sensors.noise @ sensors.basis)


def em(sensors: SensorReadings) -> EstimatorOutput:
    """Fit by expectation–maximisation, and give each sensor's probability of being attacked.

    It starts from Huber's fit. From least squares, a strong attack would make every sensor look
    attacked.
    """
    fractions, scales = sensors.mixture
    priors, precisions = jnp.log(fractions) - sensors.repeats * jnp.log(scales), scales**-2

    def odds(residual: Array, scatter: Array) -> list[Array]:
        """Return the odds of each kind of sensor, as a list, which fuses into one loop."""
        energy = (residual**2 + scatter) / 2
        logs = [prior - energy * each for prior, each in zip(priors, precisions, strict=True)]
        return [jnp.exp(log - reduce(jnp.maximum, logs)) for log in logs]

    def weigh(residual: Array, scatter: Array) -> Array:
        """Return each sensor's weight, which is its expected precision given its readings."""
        kinds = odds(residual, scatter)
        return sum(map(jnp.multiply, kinds, precisions)) / reduce(jnp.add, kinds)

    fit = _reweighted(sensors, weigh, sensors.scatter, huber(sensors).error)
    kinds = odds(sensors.noise - fit.error @ sensors.basis.T, sensors.scatter)
    return fit._replace(suspicion=1 - kinds[0] / sum(kinds))


def known_sensors(sensors: SensorReadings) -> EstimatorOutput:
    """Fit by the best unbiased estimator for one who knows each sensor's noise level."""
    start = sensors.noise @ sensors.basis
    return _reweighted(sensors, lambda _, weights: weights, sensors.scales**-2, start)


WEIGHTING: dict[str, Callable[[SensorReadings], EstimatorOutput]] = {
    "huber": huber,
    "em": em,
    "known_sensors": known_sensors,
}


class _Climb(NamedTuple):
    """Holds where each trial's iteration stands."""

    steps: Array
    moving: Array
    fit: Array
    residual: Array
    direction: Array
    gradient: Array


def _reweighted(
    sensors: SensorReadings, weigh: Weigh, known: Array, start: Array
) -> EstimatorOutput:
    """Fit by iteratively reweighted least squares, with the sensors' weights from `weigh`.

    `weigh` gets the residuals and `known`, which is what else is known of each sensor. The
    iteration begins at the error `start`. The trials that have not converged take turns, so that
    the slowest holds up no others.
    """
    trials = len(start)

    def waiting(climb: _Climb) -> Array:
        """Tell for each trial whether its fit still moves, and has steps left."""
        return (climb.moving & (climb.steps < MAX_STEPS))[:, 0]

    def turn(climb: _Climb) -> _Climb:
        """Take a few steps of the reweighted fit, for a share of the unconverged trials."""
        (chosen,) = jnp.nonzero(waiting(climb), size=-(-trials // _SHARES), fill_value=trials)
        some, facts = jax.tree.map(lambda x: x.at[chosen].get(mode="clip"), (climb, known))
        step = partial(_step, sensors.basis, weigh, facts)
        some = lax.fori_loop(0, _TURN, lambda _, state: step(state), some)
        return jax.tree.map(lambda x, new: x.at[chosen].set(new, mode="drop"), climb, some)

    climb = _Climb(
        steps=jnp.zeros((trials, 1), int),
        moving=jnp.ones((trials, 1), bool),
        fit=start,
        residual=sensors.noise - start @ sensors.basis.T,
        direction=jnp.zeros_like(start),
        gradient=jnp.ones_like(start),
    )
    climb = lax.while_loop(lambda state: waiting(state).any(), turn, climb)
    return EstimatorOutput(climb.fit, converged=~climb.moving[:, 0])


def _step(basis: Operand, weigh: Weigh, known: Array, climb: _Climb) -> _Climb:
    """Take one step of the reweighted fit: weigh the sensors, and search along one line.

    The line is Polak and Ribière's conjugate direction, and the step goes to its best point for
    those weights. A trial stands still once it has converged, so others leave no trace in it.
    """
    steps, moving, fit, residual, direction, earlier = climb
    weights = weigh(residual, known)
    pull = weights * residual
    gradient = pull @ basis
    # The weighted fit is no farther away than the gradient over the least weight.
    near = (_TOLERANCES[fit.dtype.itemsize] * weights.min(axis=1, keepdims=True)) ** 2
    rounding = (4 * jnp.finfo(fit.dtype).eps) ** 2 * _dot(pull, pull)
    moving &= _dot(gradient, gradient) > near * (fit.shape[1] + _dot(fit, fit)) + rounding
    kept = jnp.maximum(_dot(gradient, gradient - earlier) / _dot(earlier, earlier), 0)
    direction = jnp.where(moving, gradient + kept * direction, 0)
    image = direction @ basis.T
    length = jnp.where(moving, _dot(gradient, direction) / _dot(image, weights * image), 0)
    fit, residual = fit + length * direction, residual - length * image
    return _Climb(steps + 1, moving, fit, residual, direction, gradient)


def _dot(a: Array, b: Array) -> Array:
    """Return each trial's inner product, as [trials, 1]."""
    return (a * b).sum(axis=1, keepdims=True)
