"""These detectors are there to compare with: Lasso, energy, a search with no graph, an oracle."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from mcbench.constraints.constraint import MAX_SET
from mcbench.constraints.family import Family
from mcbench.constraints.size import Size
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.graph_aware import heaviest_of, merge_problems, ruled_model, stages
from mcbench.detectors.models import LeastEnergy, Model, model_for
from mcbench.errors import InputError
from mcbench.ops.arrays import Operand, floats, ints, pytree, static
from mcbench.ops.top import Top
from mcbench.simulation.models import CONSTANT, MOVING, VARYING
from mcbench.simulation.residuals import Reads, Residuals, of_instance
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.sets import AmongHeaviest, Sets


def lasso(context: Context) -> list[Stage]:
    """Prepare the detector that names the largest residuals of each frame."""
    reads = Reads(MOVING, min(context.max_nodes, context.family.graph.nodes))
    return [Stage(_Lasso(reads), 8 * reads.heaviest * context.frames, reads)]


def energy(context: Context) -> list[Stage]:
    """Prepare the detector whose statistic is the sum of all squared residuals."""
    return [Stage(_Energy(), reads=Reads(VARYING, total_energy=True))]


def topk(context: Context) -> list[Stage]:
    """Prepare the search for the best set of each size that ignores the graph."""
    graph, max_nodes = context.family.graph, context.max_nodes
    solver = _AnyNodes(max_nodes, min(max_nodes, graph.nodes))
    return stages(ruled_model(context, Family(graph, Size(max_nodes=max_nodes))), [solver], context)


def oracle(context: Context) -> list[Stage]:
    """Prepare the detector that knows the attacked set, and tests only that."""
    attack, nodes = context.attack, context.family.graph.nodes
    largest = max(context.max_nodes, attack.members.shape[2])
    if largest > MAX_SET:
        raise InputError(
            f"`oracle` takes attacks on up to {MAX_SET} nodes; this one has {largest}."
        )
    model = model_for(
        replace(context, family=Family(context.family.graph, Size(max_nodes=largest)))
    )
    members, real = attack.laid_out(min(largest, nodes), np.ones(1))
    members = np.where(real > 0, members, -1)[:, : attack.sets.shape[1]]
    known: _Oracle | _UnevenOracle = _Oracle(model, members, largest)
    if is_uneven(context):
        degrees = (members >= 0).sum(axis=(0, 1)) * context.model.degrees(context.frames)
        known = _UnevenOracle(model, members, floats(degrees))
    return [Stage(known, 8 * model.problems * largest, Reads(model.reads, attacked_alone=True))]


def is_uneven(context: Context) -> bool:
    """Return whether the attacked sets' energies have unlike degrees of freedom, or some none."""
    sizes = (context.attack.sets >= 0).sum(axis=2)  # [instances, sets]
    return context.model != CONSTANT and bool(np.ptp(sizes.sum(axis=1)) or not sizes.all())


def min_energy(context: Context) -> list[Stage]:
    """Prepare the search for the feasible set of least energy that is as large as the attack."""
    model = LeastEnergy(
        ints(min(context.attack.members.shape[2], context.family.sizes.max(initial=1)))
    )
    return stages(model, exact(context.family), context)


@pytree
class _Lasso:
    """This is the thesis's Lasso (4.50), with each frame's λ set to leave `max_nodes` entries."""

    reads: Reads = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        """Name each frame's largest residuals, and add up by how much their squares pass λ²."""
        top = heaviest_of(residuals, self.reads, lambda residuals: residuals.squares())
        penalty = jnp.maximum(top.rest, 0)
        statistic = jnp.maximum(top.value - penalty, 0).sum(axis=(0, 1))
        fitted = jnp.square(jnp.sqrt(top.value) - jnp.sqrt(penalty)).sum(axis=(0, 1))
        return Verdict(statistic, top.index, fitted=fitted)


@pytree
class _Energy:
    """This gives the total energy as the statistic, and names nothing."""

    def __call__(self, residuals: Residuals) -> Verdict:
        """Return each trial's sum of squared residuals as its statistic."""
        return Verdict(residuals.total_energy())


@pytree
class _AnyNodes(AmongHeaviest):
    """This solver knows no constraint but the size, and so takes the heaviest nodes."""

    max_nodes: int = static()
    length: int = static()

    @property
    def footprint(self) -> int:
        """Return about how many numbers it holds for a draw, beside the weights."""
        return 8 * self.max_nodes

    def among(self, top: Top) -> Sets:
        spare = [(0, self.max_nodes - len(top.value)), (0, 0)]
        value = jnp.pad(jnp.cumsum(top.value, axis=0), spare, constant_values=-jnp.inf)
        rank = jnp.arange(len(top.index))[:, None]
        settled = jnp.ones(top.rest.shape, bool)
        return Sets(value, lambda row: jnp.where(rank <= row, top.index, -1), settled)


@pytree
class _Oracle:
    """This gives the attack model's statistic, with the true set as the only feasible one."""

    model: Model
    members: Int[Operand, "width sets instances"]  # −1 where a clean node fills a set up
    sizes: int = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        """Return the attack model's verdict on the truly attacked set of each trial."""
        weights = self.model.weights(residuals)
        members = of_instance(self.members, residuals.trials)
        total = (
            jnp.where(members >= 0, residuals.of_attacked(weights, members), 0).sum(axis=0).ravel()
        )
        members = merge_problems(jnp.broadcast_to(members, (len(members), *weights.shape[1:])))
        is_size = jnp.arange(1, self.sizes + 1)[:, None] == (1.0 * (members >= 0)).sum(axis=0)
        value = jnp.where(is_size, total, -jnp.inf)
        return self.model.decide(Sets(value, lambda row: members, jnp.ones(len(total), bool)))


@pytree
class _UnevenOracle:
    """This tests the energy on the true sets, where they differ in size or a frame has none.

    Energies with unlike degrees of freedom cannot share a threshold, so the statistic is their
    normal score, by Wilson and Hilferty's cube root.
    """

    model: Model
    members: Int[Operand, "width sets instances"]  # −1 where a clean node fills a set up
    degrees: Float[Operand, " instances"]

    def __call__(self, residuals: Residuals) -> Verdict:
        """Return the energy on each trial's true set, as a normal score for a set of its size."""
        members = of_instance(self.members, residuals.trials)
        weights = residuals.of_attacked(self.model.weights(residuals), members)
        energy = jnp.where(members >= 0, weights, 0).sum(axis=(0, 1))
        degrees = of_instance(self.degrees, residuals.trials)
        variance = 2 / (9 * degrees)
        score = (jnp.cbrt(energy / degrees) - 1 + variance) / jnp.sqrt(variance)
        return Verdict(score, jnp.broadcast_to(members, (*members.shape[:2], len(score))))
