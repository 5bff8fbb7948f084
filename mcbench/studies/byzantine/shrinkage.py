"""Defines the estimators that drop or shrink the least-squares coefficients. None of them sorts."""

import math
from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.ops.arrays import Operand, barrier
from mcbench.studies.byzantine.estimators import Coefficients, EstimatorOutput

SURE_THRESHOLDS = 32
# Coefficients in one step of a loop, and in one of the step's terms. A CPU vectorises only terms of
# one. A GPU goes back to its main memory after each step, copies each term's inputs with a kernel
# of their own, and shares a sum of 32 or more among threads, which is slower.
_STEP = {"cpu": (10, 1), "default": (100, 25)}


def full_rank(fit: Coefficients) -> EstimatorOutput:
    """Keep every coefficient, which is plain least squares."""
    rank = jnp.full(len(fit.noise), fit.noise.shape[1], fit.noise.dtype)
    return EstimatorOutput(fit.noise, rank, rank * fit.variance)


def reduced_rank(fit: Coefficients) -> EstimatorOutput:
    """Keep only the largest coefficients: as many as minimise the paper's MSE estimate, (21)."""
    return _truncated(fit, 2 * fit.variance)._replace(mse_estimate=least_mse_estimate(fit))


def least_mse_estimate(fit: Coefficients) -> Array:
    """Return the paper's estimate of the MSE, at the rank that minimises it."""
    return (jnp.minimum(_power(fit), 2 * fit.variance) - fit.variance).sum(axis=1)


def absolute_rank(fit: Coefficients) -> EstimatorOutput:
    """Truncate at the rank whose estimated MSE is nearest to zero, as the paper prints (22)."""
    power = _power(fit)
    change, untruncated = power - 2 * fit.variance, power.shape[1] * fit.variance
    estimates = untruncated + _sums_up_to(power, power, change)
    cut = _best(power, jnp.abs(estimates), untruncated)
    estimate = untruncated + jnp.where(power <= cut, change, 0).sum(axis=1)
    return _truncated(fit, cut)._replace(mse_estimate=estimate)


def oracle_rank(fit: Coefficients) -> EstimatorOutput:
    """Keep as many of the largest coefficients as gives the least true error in each trial."""
    power = _power(fit)
    return _truncated(fit, _best(power, _sums_up_to(power, power, fit.signal**2 - fit.noise**2), 0))


def sure(fit: Coefficients) -> EstimatorOutput:
    """Soft-threshold the coefficients, at the level with the least risk by Stein's estimate.

    The level is at most s√(2 log p), for p coefficients with noise s.
    """
    power, parameters = _power(fit), fit.noise.shape[1]
    grid = np.linspace(0, math.sqrt(2 * math.log(max(parameters, 2))), SURE_THRESHOLDS) ** 2
    levels = jnp.broadcast_to(fit.variance * grid, (len(power), SURE_THRESHOLDS))
    risks = _sums_up_to(levels, power, power, otherwise=levels + 2 * fit.variance)
    level = _best(levels, risks, jnp.inf)
    shrunk = fit.noise - jnp.copysign(jnp.sqrt(level), fit.signal + fit.noise)
    estimate = risks.min(axis=1) - parameters * fit.variance
    return _truncated(fit, level, shrunk)._replace(mse_estimate=estimate)


SHRINKAGE: dict[str, Callable[[Coefficients], EstimatorOutput]] = {
    "full_rank": full_rank,
    "reduced_rank": reduced_rank,
    "oracle_rank": oracle_rank,
    "sure": sure,
}


def shrinkage(name: str, absolute: bool) -> Callable[[Coefficients], EstimatorOutput]:
    """Return the estimator of this name.

    With `absolute`, `reduced_rank` chooses its rank as the paper prints it, by `absolute_rank`.
    """
    return absolute_rank if absolute and name == "reduced_rank" else SHRINKAGE[name]


def _power(fit: Coefficients) -> Array:
    """Return the squares of the fitted coefficients."""
    return (fit.signal + fit.noise) ** 2


def _truncated(fit: Coefficients, cut: Operand, kept_error: Array | None = None) -> EstimatorOutput:
    """Return the estimate that drops the coefficients whose squares do not exceed the cut.

    The others keep their noise as their error, unless `kept_error` gives another.
    """
    kept = _power(fit) > cut
    error = jnp.where(kept, fit.noise if kept_error is None else kept_error, -fit.signal)
    return EstimatorOutput(error, kept.astype(error.dtype).sum(axis=1))


def _best(levels: Array, costs: Array, cost_of_none: Operand | float) -> Array:
    """Return each trial's level of least cost, or −1 if none costs less than `cost_of_none`.

    The result is [trials, 1]. It avoids `argmin`, which is a scalar loop on a CPU.
    """
    least = jnp.minimum(costs.min(axis=1, keepdims=True), cost_of_none)
    return jnp.where(costs == least, levels, -1).max(axis=1, keepdims=True)


def _sums_up_to(levels: Array, keys: Array, values: Array, otherwise: Array | None = None) -> Array:
    """Sum, for each trial and level, the values whose keys do not exceed that level.

    `levels` is [trials, levels], and `keys` and `values` are [trials, coefficients]. Each key that
    exceeds a level adds that level's `otherwise`, if given. Comparing all pairs costs fewer
    operations than Uᵀz does, and is far quicker than a sort.
    """

    unreached = -0.0 if otherwise is None else otherwise[:, None]  # adding −0 compiles to nothing

    def in_steps(step: int, term: int) -> Array:
        """Sum, for each level, the values whose keys do not exceed it, in a loop over the keys.

        One turn of the loop takes `step` keys, and compares `term` of them at a time.
        """

        def add(total: Array, first: Array | int, count: int) -> Array:
            """Add to each level's total what the `count` keys from `first` on contribute."""
            for start in range(0, count, term):
                key, value = (
                    lax.dynamic_slice_in_dim(x, first + start, min(term, count - start), 1)
                    for x in (keys, values)
                )
                is_reached = key[..., None] <= levels[:, None]
                total += jnp.where(is_reached, value[..., None], unreached).sum(axis=1)
            return total

        steps, left = divmod(keys.shape[1], step)
        total = add(jnp.zeros_like(levels), steps * step, left)
        return (
            lax.fori_loop(0, steps, lambda i, t: add(t, i * step, step), total) if steps else total
        )

    # The barriers keep XLA from computing an input again for each pair, or the result for each use.
    keys, values = barrier((keys, values))
    ways = {platform: partial(in_steps, *sizes) for platform, sizes in _STEP.items()}
    return barrier(lax.platform_dependent(**ways))
