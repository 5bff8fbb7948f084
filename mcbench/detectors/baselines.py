"""Detectors to compare with: Lasso, most and least energy, a search with no graph, an oracle."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mcbench.constraints.family import Family
from mcbench.constraints.limits import Limits
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.graph_aware import heaviest_of, ruled_model, stages
from mcbench.detectors.models import LeastEnergy, model_for
from mcbench.ops.arrays import Operand, ints, padded, pytree, static
from mcbench.ops.top import Top
from mcbench.simulation.residuals import Reads, Residuals
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.sets import AmongHeaviest, Sets


def lasso(context: Context) -> list[Stage]:
    reads = Reads("moving", min(context.family.limits.max_nodes, context.family.graph.nodes))
    return [Stage(_Lasso(reads), 8 * reads.heaviest * context.frames, reads)]


def energy(context: Context) -> list[Stage]:
    return [Stage(_Energy(), reads=Reads("varying"))]


def topk(context: Context) -> list[Stage]:
    graph, max_nodes = context.family.graph, context.family.limits.max_nodes
    solver = _Heaviest(max_nodes, min(max_nodes, graph.nodes))
    return stages(ruled_model(context, Family(graph, Limits(max_nodes))), [solver], context)


def oracle(context: Context) -> list[Stage]:
    model, sizes = model_for(context), context.family.limits.max_nodes
    known = np.resize(context.attacked, (model.problems, context.attacked.shape[1]))
    return stages(model, [_Known(padded(known.T.astype(np.int32), sizes, -1))], context)


def min_energy(context: Context) -> list[Stage]:
    model = LeastEnergy(ints(min(context.attacked.shape[1], context.family.sizes.max(initial=1))))
    return stages(model, exact(context.family), context)


@pytree
class _Lasso:
    """(4.50), with each frame's λ set to leave `max_nodes` entries."""

    reads: Reads = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        top = heaviest_of(residuals, self.reads, lambda residuals: residuals.squares())
        penalty = jnp.maximum(top.rest, 0)
        statistic = jnp.maximum(top.value - penalty, 0).sum(axis=(0, 1))
        fitted = jnp.square(jnp.sqrt(top.value) - jnp.sqrt(penalty)).sum(axis=(0, 1))
        return Verdict(statistic, top.index, fitted=fitted)


@pytree
class _Energy:
    def __call__(self, residuals: Residuals) -> Verdict:
        return Verdict(residuals.energies().sum(axis=0))


@pytree
class _Heaviest(AmongHeaviest):
    """The solver for no constraint but the size."""

    max_nodes: int = static()
    length: int = static()

    @property
    def footprint(self) -> int:
        return 8 * self.max_nodes

    def among(self, top: Top) -> Sets:
        spare = [(0, self.max_nodes - len(top.value)), (0, 0)]
        value = jnp.pad(jnp.cumsum(top.value, axis=0), spare, constant_values=-jnp.inf)
        rank = jnp.arange(len(top.index))[:, None]
        settled = jnp.ones(top.rest.shape, bool)
        return Sets(value, lambda row: jnp.where(rank <= row, top.index, -1), settled)


@pytree
class _Known:
    """The solver whose only set is the true one."""

    members: Int[Operand, "max_nodes problems"]  # padded with −1
    footprint = 0

    def __call__(self, weights: Array) -> Sets:
        problems = self.members.shape[1]
        weights = weights.reshape(len(weights), problems, -1)
        real = self.members >= 0
        total = jnp.where(real[..., None], weights[self.members, jnp.arange(problems)], 0).sum(0)
        is_size = jnp.arange(1, len(real) + 1)[:, None] == jnp.repeat(
            real.sum(axis=0), weights.shape[2]
        )
        members = jnp.repeat(self.members, weights.shape[2], axis=1)
        value = jnp.where(is_size, total.ravel(), -jnp.inf)
        return Sets(value, lambda row: members, jnp.ones(total.size, bool))
