"""Turn residuals into node weights, and the best sets into a verdict, under each attack model.

A model poses a few "heaviest set of each size" problems a trial, as [nodes, problems, trials].
"""

from dataclasses import replace
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mcbench.detectors.detector import Context, Verdict
from mcbench.detectors.size_rules import SizeRule
from mcbench.ops.arrays import FEW_ROWS, Scalar, barrier, larger, pick, pytree, static
from mcbench.ops.top import first_maximum, over_rows
from mcbench.simulation.models import CONSTANT, MOVING, STEADY, VARYING, AttackModel
from mcbench.simulation.residuals import Residuals
from mcbench.solvers.sets import Sets


@pytree
class Constant:
    """This model assumes that all nodes of one set share one offset, of either sign."""

    rule: SizeRule | None  # the power rule needs no table here: it takes the largest amplitude
    penalised: bool = static()
    reads: ClassVar[AttackModel] = CONSTANT
    problems: ClassVar[int] = 2

    def weights(self, residuals: Residuals) -> Array:
        """Return each node's sum over the T frames divided by √T, once with each sign."""
        return residuals.sums()[:, None] * jnp.array([[1.0], [-1.0]])

    def decide(self, sets: Sets) -> Verdict:
        """Choose each trial's set and sign, by the largest amplitude or by the size rule."""
        sizes = len(sets.value)
        signed = sets.value.reshape(sizes, 2, -1)
        root_size = np.sqrt(np.arange(1, sizes + 1, dtype=np.float32))[:, None]
        amplitude = larger(signed[:, 0], signed[:, 1]) / root_size
        score = amplitude
        if self.rule is not None:
            score = self.rule(jnp.where(amplitude >= 0, amplitude**2, -jnp.inf))
        statistic, row = _choose(score, amplitude, self.penalised)
        if self.rule is None and sets.ceiling is not None:
            # Only the winner needs a proof, and the other sign rarely comes near it.
            highest = barrier(over_rows(larger, sets.ceiling / root_size))
            beaten = barrier(highest.reshape(2, -1) <= statistic).ravel()
            sets = replace(sets, settled=sets.settled | beaten)
        plus, minus = pick(signed, row[None, None])[0]
        members = barrier(sets.members(barrier(jnp.tile(row, 2)))).reshape(-1, 2, len(row))
        return _verdict(statistic, jnp.where(plus >= minus, members[:, :1], members[:, 1:]), sets)


@pytree
class Varying:
    """This model assumes that the nodes of one set have any values."""

    rule: SizeRule
    penalised: bool = static()
    reads: ClassVar[AttackModel] = VARYING
    problems: ClassVar[int] = 1

    def weights(self, residuals: Residuals) -> Array:
        """Return each node's energy: the sum of its squared residuals over the frames."""
        return residuals.energies()[:, None]

    def decide(self, sets: Sets) -> Verdict:
        """Choose each trial's set: the best of the size that the size rule scores highest."""
        statistic, row = _choose(self.rule(sets.value), sets.value, self.penalised)
        return _verdict(statistic, sets.members(row)[:, None], sets)


@pytree
class Steady(Varying):
    """This model assumes that each node of one set has a constant offset, of any size and sign."""

    reads: ClassVar[AttackModel] = STEADY

    def weights(self, residuals: Residuals) -> Array:
        """Return the square of each node's sum over the T frames, divided by T."""
        return residuals.squared_sums()[:, None]


@pytree
class Moving:
    """This model assumes that each frame has any values on a set of its own."""

    rule: SizeRule  # over the total sizes frames … frames × max_nodes
    penalised: bool = static()
    problems: int = static()
    reads: ClassVar[AttackModel] = MOVING

    def weights(self, residuals: Residuals) -> Array:
        """Return the square of each residual, so that each frame is a draw of its own."""
        return residuals.squares()

    def decide(self, sets: Sets) -> Verdict:
        """Choose a set for each frame: the best ones of the total size that scores highest."""
        sizes = len(sets.value)
        by_frame = sets.value.reshape(sizes, self.problems, -1).swapaxes(0, 1)
        totals = len(self.rule.centre)

        def add_frame(best: Array, value: Array) -> tuple[Array, Array]:
            """Extend the best energy for each total of nodes by one frame, as a dynamic programme.

            Return the new energies, and which of this frame's sets each of them takes. best[j] is
            the most energy that the frames so far hold in j nodes beyond one each.
            """
            before = barrier(jnp.pad(best, [(sizes - 1, 0), (0, 0)], constant_values=-jnp.inf))
            best, chosen = before[sizes - 1 :] + value[0], jnp.zeros(best.shape, jnp.uint8)
            for row in range(1, sizes):
                other = before[sizes - 1 - row :][:totals] + value[row]
                best, chosen = larger(best, other), jnp.where(other > best, row, chosen)
            return barrier((best, chosen))

        def trace_back(total: Array, chosen: Array) -> tuple[Array, Array]:
            """Step back one frame: return the nodes left for earlier frames, and its set's row."""
            row = pick(chosen, total[None])[0].astype(jnp.int32)
            return jnp.maximum(total - row, 0), row

        nothing = jnp.full((totals, by_frame.shape[2]), -jnp.inf).at[0].set(0)
        written_out = self.problems <= FEW_ROWS
        best, choices = lax.scan(add_frame, nothing, by_frame, unroll=written_out)
        statistic, total = _choose(self.rule(best), best, self.penalised)
        _, rows = lax.scan(trace_back, total, choices, reverse=True, unroll=written_out)
        members = barrier(sets.members(barrier(rows).ravel()))
        return _verdict(statistic, members.reshape(-1, *rows.shape), sets)


@pytree
class LeastEnergy:
    """This is the thesis's (7.28): the feasible set of least energy among those large enough."""

    min_nodes: Scalar
    reads: ClassVar[None] = None
    problems: ClassVar[int] = 1

    def weights(self, residuals: Residuals) -> Array:
        """Return each node's energy, negated so that the heaviest set has the least."""
        return -residuals.energies()[:, None]

    def decide(self, sets: Sets) -> Verdict:
        """Take the set of least energy among the sizes that are large enough."""
        large = jnp.arange(1, len(sets.value) + 1)[:, None] >= self.min_nodes
        value, row = first_maximum(jnp.where(large, sets.value, -jnp.inf))
        return _verdict(-value, sets.members(row)[:, None], sets)


# Each has `weights`, from residuals to the problems, and `decide`, from the best sets to a verdict.
Model = Constant | Varying | Moving | LeastEnergy


def model_for(context: Context, log_counts: np.ndarray | None = None) -> Model:
    """Return the model that weighs nodes and picks a set's size, for the context's attack model.

    It uses the penalised size rule if `log_counts` gives the log of each size's number of sets.
    """
    sizes, frames = np.arange(1, context.max_nodes + 1), context.frames
    penalised = log_counts is not None

    def rule(degrees: np.ndarray) -> SizeRule:
        """Return the rule that picks among the sizes of sets with these degrees of freedom."""
        if log_counts is None:
            return SizeRule.power(degrees)
        return SizeRule.penalised(degrees, log_counts)

    if context.model == CONSTANT:
        return Constant(rule(np.ones_like(sizes)) if penalised else None, penalised)
    if context.model == STEADY:
        return Steady(rule(sizes), penalised)
    if context.model == VARYING:
        return Varying(rule(sizes * frames), penalised)
    if log_counts is not None:
        log_counts = _over_frames(log_counts, frames)
    return Moving(rule(np.arange(frames, sizes[-1] * frames + 1)), penalised, frames)


def _over_frames(log_counts: np.ndarray, frames: int) -> np.ndarray:
    """Return, for each total size, the log of the number of ways to pick a set in each frame."""
    total = np.zeros(1)
    for _ in range(frames):
        terms = np.full((len(log_counts), len(total) + len(log_counts) - 1), -np.inf)
        for row, count in enumerate(log_counts):
            terms[row, row : row + len(total)] = total + count
        total = np.logaddexp.reduce(terms, axis=0)
    return total


def _choose(score: Array, value: Array, penalised: bool) -> tuple[Array, Array]:
    """Pick each trial's size with the highest score; return its statistic and its row.

    The statistic is that size's `value`. Under the `penalised` rule, sizes differ widely, so it is
    the score, which alone is comparable across them.
    """
    best, row = first_maximum(score)
    return best if penalised else pick(value, row[None])[0], row


def _verdict(statistic: Array, members: Array, sets: Sets) -> Verdict:
    """Join each trial's statistic and set into a verdict.

    A trial has a flag if any of its draws in `sets` has, and is settled if all of them are.
    """

    def by_trial(flag: Array) -> Array:
        """Reshape a flag of each draw to [problems, trials]."""
        return barrier(flag).reshape(-1, len(statistic))

    flags = {name: over_rows(jnp.logical_or, by_trial(flag)) for name, flag in sets.flags.items()}
    return Verdict(statistic, members, over_rows(jnp.logical_and, by_trial(sets.settled)), flags)
