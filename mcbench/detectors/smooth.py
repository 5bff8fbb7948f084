"""The detector `smooth` estimates an unknown smooth signal, and searches what remains.

It is the method of the thesis's section 7.3.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from mcbench.detectors import graph_aware
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.graph_aware import merge_problems
from mcbench.errors import InputError
from mcbench.ops.arrays import Operand, Scalar, barrier, floats, pick, pytree, static
from mcbench.ops.top import first_maximum
from mcbench.simulation.models import AttackModel
from mcbench.simulation.residuals import Frames, Residuals

_ITERATIONS = 12


def smooth(context: Context) -> list[Stage]:
    """Prepare the detector that takes an estimated smooth signal off, and then runs `exact`.

    It estimates the signal once for each soft threshold λ, and keeps the best fit.
    """
    if context.basis is None:
        raise InputError(
            "The detector `smooth` needs a signal to estimate; set signal_rank above 0."
        )
    lambdas, ridge = floats(context.options["lambdas"]), floats(context.options["ridge"])
    remainders = _Remainders(floats(context.basis), lambdas, ridge)
    frames = context.family.graph.nodes * context.frames
    return [
        Stage(
            _LeastError(remainders, stage.decide, context.model),
            len(lambdas) * (stage.footprint + frames),
            host=stage.host
            and replace(stage.host, observe=_ObserveRemainders(remainders, stage.host.observe)),
        )
        for stage in graph_aware.exact(replace(context, options={"size_rule": "power"}))
    ]


@pytree
class _Remainders:
    """This takes the estimated smooth signal off the residuals, once for each λ."""

    basis: Float[Operand, "nodes rank"]
    lambdas: Float[Operand, " lambdas"]  # soft thresholds, in units of σ
    ridge: Scalar  # the elastic net's weight on ½‖o‖²; 0 for Lasso

    def __call__(self, residuals: Residuals) -> Array:
        """Return the residuals less the smooth signal, as estimated with each soft threshold λ.

        The result is [nodes, frames, λ, trials]. It is y − s* of the thesis's (7.39), from fitting
        the signal and the outliers in turn.
        """
        # With the nodes last, even a few trials vectorise.
        y = barrier(jnp.moveaxis(residuals.frames(), 0, -1))[:, None]
        threshold, modes = self.lambdas[:, None, None], barrier(self.basis.T)

        def refit(_: int, amounts: Array) -> Array:
            """Estimate the outliers given the signal's coefficients; refit those without them."""
            remainder = y - amounts @ modes
            outliers = (remainder - jnp.clip(remainder, -threshold, threshold)) / (1 + self.ridge)
            return jnp.inner(y - outliers, modes)

        amounts = jnp.inner(y, modes).repeat(len(threshold), axis=1)
        return jnp.moveaxis(y - lax.fori_loop(0, _ITERATIONS, refit, amounts) @ modes, -1, 0)


@pytree
class _ObserveRemainders:
    """This gives a search on the host the weights of each λ's remainder."""

    remainders: _Remainders
    observe: Any

    def __call__(self, residuals: Residuals) -> Any:
        """Return what the search reads once the estimated smooth signal is off the residuals.

        The signal is estimated once for each soft threshold λ; the last two axes are λ and the
        trials.
        """
        remainders = self.remainders(residuals)
        seen = self.observe(Frames(merge_problems(remainders), residuals.trials))
        return _by_lambda(seen, remainders)


@pytree
class _LeastError:
    """This takes the λ with the least error (7.42).

    The statistic is how much that beats no attack.
    """

    remainders: _Remainders
    decide: Any
    model: AttackModel = static()

    def __call__(self, residuals: Residuals, *solved: Any) -> Verdict:
        """Take the smooth signal off, search the rest, and return the verdict that fits best.

        There is one estimate of the signal, and so one search, for each soft threshold λ. `solved`
        holds the answers of a search on the host, if there was one.
        """
        remainders = self.remainders(residuals)
        searched = Frames(merge_problems(remainders), residuals.trials)
        verdict = self.decide(searched, *jax.tree.map(merge_problems, solved))
        statistic, members, settled, flags, *_ = _by_lambda(verdict, remainders)
        # The remainder's part outside the basis is the same for every λ, and for no attack.
        inside = jnp.square(jnp.tensordot(self.remainders.basis.T, remainders, 1)).sum(axis=(0, 1))
        best, row = first_maximum(self.model.energy(statistic) - inside)
        members = pick(jnp.moveaxis(members, 2, 0), row[None, None, None])[0]
        return Verdict(
            best, members, settled.all(axis=0), jax.tree.map(lambda f: f.any(axis=0), flags)
        )


def _by_lambda(arrays: Any, remainders: Array) -> Any:
    """Split the last axis of each array into λ and the trials, as the remainders have them."""
    return jax.tree.map(lambda each: each.reshape(*each.shape[:-1], *remainders.shape[2:]), arrays)
