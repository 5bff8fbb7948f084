"""Solves the RBF one-class dual for a batch of γ in lock step, on one matrix of squared distances.

The method is sequential minimal optimisation (SMO). In libsvm's scale, it minimises ½ αᵀKα with 0 ≤
α ≤ 1 and Σα = νn. Each γ is a lane, the first axis. The only matrix product is in float64, so a
GPU's TF32 never comes into it.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from mcbench.ops.arrays import barrier, take

ROUND = 8  # steps between two tests of convergence, which on a GPU wait for the host
RESOLUTION = 2.0**-22  # of a float32 gradient, relative to its size
_TINY = 1e-30
_AT_BOUND = 1e-6


def squared_distances(rows: Array, train: Array) -> Array:
    """Return the squared distance from each of `rows` to each training row, in float32.

    The rows are float64, since ‖x‖² + ‖y‖² − 2xy would cancel in float32.
    """
    norms = (train * train).sum(1)

    def of_row(row: Array) -> Array:
        """Return one row's squared distance to each training row."""
        squares = row @ row + norms - 2 * (train @ row)
        return jnp.clip(squares, 0, 1 / _TINY).astype(jnp.float32)

    return _each_row(of_row, rows, 2**24 // len(train))


def kernel_sums(distances: Array, gammas: Array, alpha: Array, *, block: int) -> Array:
    """Return Σ_j α_j exp(−γ d_ij) as [lanes, rows], working on up to `block` rows at a time."""

    def of_row(row: Array) -> Array:
        """Return each lane's kernel sum for one row of squared distances."""
        return (jnp.exp(-gammas[:, None] * row) * alpha).sum(1)

    return _each_row(of_row, distances, block).T


def _each_row(function: Callable[[Array], Array], rows: Array, most: int) -> Array:
    """Apply `function` to each row, in blocks of at most `most` rows.

    The size of a block divides the rows, since a remainder would make a copy of the whole matrix.
    """
    block = max(size for size in range(1, min(most, len(rows)) + 1) if len(rows) % size == 0)
    return lax.map(function, rows, batch_size=block)


def solve(
    distances: Array, real: Array, gammas: Array, alpha: Array, tol: Array, rounds: Array, *,
    block: int, unroll: bool,
) -> tuple[Array, ...]:  # fmt: skip
    """Solve each lane's one-class SVM by sequential minimal optimisation (SMO) of its dual.

    It starts from a feasible `alpha`, and stops within `tol` or after `rounds` rounds. Return the
    solution, its ρ, the gap left in optimality, and the number of rounds taken. Rows that are not
    `real` are padding, with α = 0.
    """
    alpha = _on_grid(alpha)
    gradient = jnp.where(real, kernel_sums(distances, gammas, alpha, block=block), 1e9)

    def wanted_gap(level: Array) -> Array:
        """Return the tolerance for stopping: `tol`, or more if float32 cannot resolve that."""
        return jnp.maximum(tol, RESOLUTION * jnp.maximum(level, 1))

    def unfinished(state: tuple) -> Array:
        """Tell whether rounds remain and some lane has not yet converged."""
        done, _, _, origin, (low, high) = state
        return (done < rounds) & (high - low > wanted_gap(origin.sum(0) + low)).any()

    def one_round(state: tuple) -> tuple:
        """Take `ROUND` steps of SMO in each lane, and return the new state.

        The gradient is kept relative to a running `origin`.
        """
        done, alpha, gradient, origin, (low, high) = state
        # Measured from about ρ, the gradients that matter are small, and updates lose no digits.
        step = partial(_step, distances, gammas[:, None], (high - low)[:, None])
        pair = alpha, gradient - low[:, None]
        pair = lax.fori_loop(0, ROUND, lambda _, pair: step(*pair), pair, unroll=unroll)
        return done + 1, *pair, _added(origin, low), _extremes(*pair)

    start = jnp.int32(0), alpha, gradient, jnp.zeros((2, len(gammas))), _extremes(alpha, gradient)
    done, alpha, gradient, origin, (low, high) = lax.while_loop(unfinished, one_round, start)
    offset = origin[0] + (origin[1] + _offset(alpha, gradient))
    return alpha, offset, jnp.maximum(high - low, wanted_gap(offset)), done


def _on_grid(weights: Array) -> Array:
    """Round to multiples of 2⁻²⁴. Up to 1 these add exactly, so that Σα never drifts."""
    return jnp.round(weights * 2.0**24) * 2.0**-24


def _added(total: Array, value: Array) -> Array:
    """Add `value` to a compensated sum, which is held as the sum and its rounding error."""
    rest = total[1] + value
    first = barrier(total[0] + rest)
    return jnp.stack([first, rest - (first - total[0])])


def _extremes(alpha: Array, gradient: Array, slack: float = 0) -> tuple[Array, Array]:
    """Return each lane's least gradient where α can rise, and its greatest where α can fall.

    The SVM is solved once the second is no greater than the first.
    """
    low = jnp.where(alpha < 1 - slack, gradient, jnp.inf).min(1)
    return low, jnp.where(alpha > slack, gradient, -jnp.inf).max(1)


def _step(
    distances: Array, gammas: Array, high: Array, alpha: Array, gradient: Array
) -> tuple[Array, Array]:
    """Take one step of SMO in each lane, which moves weight α between two training rows.

    Return the new α and gradient. The pair is chosen by the second-order rule of Fan, Chen and Lin
    (2005). `high` is about the greatest gradient where α can fall.
    """

    def kernel(index: Array) -> Array:
        """Return the kernel between each lane's row at `index` and all rows."""
        return jnp.exp(-gammas * take(distances, index[:, 0]))

    def at(values: Array, index: Array) -> Array:
        """Return each lane's value at its own index."""
        return jnp.take_along_axis(values, index, axis=1, mode="promise_in_bounds")

    i = _near_argmax(jnp.where(alpha < 1, high - gradient, 0))
    kernel_i = kernel(i)
    slope = jnp.maximum(gradient - at(gradient, i), 0)
    curvature = jnp.maximum(2 - 2 * kernel_i, 1e-7)
    j = _near_argmax(jnp.where(alpha > 0, slope * slope / curvature, 0))
    room = jnp.minimum(1 - at(alpha, i), at(alpha, j))
    move = jnp.minimum(_on_grid(at(slope, j) / at(curvature, j)), room)
    places = jnp.arange(alpha.shape[1], dtype=jnp.int32)
    alpha += jnp.where(places == i, move, 0) - jnp.where(places == j, move, 0)
    # The barrier keeps an unrolled loop from fusing, and so repeating, one step inside the next.
    return barrier((alpha, gradient + move * (kernel_i - kernel(j))))


def _near_argmax(values: Array) -> Array:
    """Return the place of a value within 0.4% of the greatest positive one in each lane.

    The place rides in the value's lowest bits: a float maximum vectorises, and argmax does not.
    """
    mask = (1 << (values.shape[1] - 1).bit_length()) - 1
    bits = jnp.maximum(values, _TINY).view(jnp.int32) & ~mask
    tagged = (bits | jnp.arange(values.shape[1], dtype=jnp.int32)).view(jnp.float32)
    return tagged.max(1, keepdims=True).view(jnp.int32) & mask


def _offset(alpha: Array, gradient: Array) -> Array:
    """Return the offset ρ of each lane's decision function, as libsvm works it out.

    It is the free support vectors' mean gradient or, without any, the middle of its range.
    """
    free = (alpha > _AT_BOUND) & (alpha < 1 - _AT_BOUND)
    mean = jnp.where(free, gradient, 0).sum(1) / free.sum(1)
    low, high = _extremes(alpha, gradient, _AT_BOUND)
    return jnp.where(free.any(1), mean, (low + high) / 2)
