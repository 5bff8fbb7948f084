"""Detection in coloured noise: by the true statistics, and by the thesis's (7.19)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from mcbench.constraints.family import Family
from mcbench.detectors import graph_aware
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.graph_aware import merge_problems
from mcbench.detectors.models import Model, model_for
from mcbench.engine.passes import HostStep
from mcbench.errors import InputError
from mcbench.graphs.entries import Entries, entries_of
from mcbench.graphs.products import Product, product
from mcbench.ops.arrays import (
    FEW_ROWS,
    Operand,
    barrier,
    floats,
    ints,
    packed,
    padded,
    pick,
    pytree,
    rounded_up,
    static,
    take,
)
from mcbench.ops.top import heaviest
from mcbench.simulation.colour import Colour, mix_frames
from mcbench.simulation.models import AttackModel
from mcbench.simulation.residuals import Frames, Reads, Residuals
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.feasibility import Found
from mcbench.solvers.sets import HostSolver

POOL = 24  # nodes that may be swapped in
MAX_LISTED = 2048  # a family this short is scored whole
MAX_NODES = 20
_CALL_NUMBERS = 2**20  # of b in one call to the host, so that they stay in the cache


def whitened(context: Context) -> list[Stage]:
    """(7.19): `exact` on whitened coordinates, as if they were nodes."""
    colour = _colour(context)
    whiten = _Whiten(product(colour.node_whitener), floats(colour.frame_whitener))
    return [
        replace(
            stage,
            decide=replace(whiten, then=stage.decide),
            reads=Reads(),
            host=stage.host
            and replace(stage.host, observe=replace(whiten, then=stage.host.observe)),
        )
        for stage in graph_aware.exact(context)
    ]


def colored(context: Context) -> list[Stage]:
    """Search on whitened node scores, then rescore and improve by swaps. Nothing is proved."""
    family, colour, largest = context.family, _colour(context), context.max_nodes
    if largest > MAX_NODES:
        raise InputError(
            f"`colored` takes max_nodes up to {MAX_NODES}, not {largest}; use `whitened`."
        )
    if context.frame_families:
        raise InputError(
            "`colored` cannot follow links that fail under a moving attack; use `whitened`."
        )
    family.constraint.edge_limit()  # refuses a constraint that has none
    precision = (colour.node_whitener @ colour.node_whitener).tocsr()
    model, solver = model_for(context), exact(family)[0]
    on_host = solver if isinstance(solver, HostSolver) else None
    form = _Form(
        product(precision),
        entries_of(precision.astype(np.float32)),
        floats(precision.diagonal()[:, None, None]),
        floats(colour.frame_whitener),
        context.model,
    )
    listed = _short_list(family)
    start = _Start(form, None if on_host else solver, listed)

    @cache
    def prepared() -> Callable[..., Found]:
        from mcbench.solvers.swaps import Swaps

        return Swaps(family, precision, context.model.signed)

    def improve(seen: _Seen) -> Found:
        starts = seen.starts
        if on_host is not None:
            scores = seen.scores.reshape(len(seen.b), -1)
            members = on_host.solve(scores).members.swapaxes(0, 1)
            starts = [members.reshape(len(members), -1, *seen.b.shape[2:]), *starts]
        return prepared()(seen.b, seen.pool, np.concatenate(starts, axis=1))

    def prepare() -> None:
        prepared()
        if on_host is not None and on_host.prepare is not None:
            on_host.prepare()

    numbers = solver.footprint + 2 * largest**3 + family.graph.nodes
    numbers += 0 if listed is None else listed.size * context.frames
    fitting = max(_CALL_NUMBERS // (family.graph.nodes * context.frames), 1)
    host = HostStep(start, improve, 1 << (fitting.bit_length() - 1), parallel=True, prepare=prepare)
    return [Stage(_Decide(form, model), model.problems * numbers, host=host)]


def revision(context: Context) -> int:
    """The second differs from the first only where its starting sets come from the host."""
    return 2 if isinstance(exact(context.family)[0], HostSolver) else 1


def _colour(context: Context) -> Colour:
    return context.colour or Colour(context.family.graph, context.frames)


def _short_list(family: Family) -> Int[np.ndarray, "max_nodes sets"] | None:
    """Where swaps rarely lead to a feasible set: the whole family, or else its items."""
    constraint = family.constraint
    if constraint.limited_by_inner_edges:
        return None
    for sets in family.listed, packed(family.items.members, constraint.max_nodes):
        if sets is not None and len(sets) <= MAX_LISTED:
            sets = sets[constraint.allows(family.graph, sets)]
            return ints(padded(sets, rounded_up(len(sets)), -1).T)
    return None


@pytree
class _Whiten:
    over_nodes: Product
    over_frames: Float[Operand, "frames frames"]
    then: Any = None

    def __call__(self, residuals: Residuals, *solved: Any) -> Any:
        z = mix_frames(self.over_frames, self.over_nodes @ residuals.frames())
        return self.then(Frames(z, residuals.trials), *solved)


class _Seen(NamedTuple):
    """What the swaps start from. Each ends in the axes [searches, trials]."""

    b: Any  # [nodes, independent columns, …]
    pool: Any  # [POOL or fewer, …]
    starts: list[Any]  # [max_nodes, sets, …] each
    scores: Any  # [nodes, signs, …], if the search on them is left to the host


@pytree
class _Start:
    form: "_Form"
    solver: Any  # on the device, or None
    listed: Int[Operand, "max_nodes sets"] | None

    def __call__(self, residuals: Residuals) -> _Seen:
        b, scores = barrier(self.form.scores(residuals))
        pool = heaviest(jnp.abs(scores[:, 0]), min(POOL, len(scores))).index
        starts = []
        if self.solver is not None:
            members = Found.of(self.solver(merge_problems(scores))).members
            starts.append(members.reshape(len(members), -1, b.shape[2]))
        if self.listed is not None:
            starts.append(self.form.best_listed(b, self.listed).members)
        seen = _Seen(b, pool, starts, scores if self.solver is None else None)
        trials = residuals.frames().shape[-1]
        return jax.tree.map(lambda array: array.reshape(*array.shape[:-1], -1, trials), seen)


@pytree
class _Decide:
    form: "_Form"
    model: Model

    def __call__(self, residuals: Residuals, best: Found) -> Verdict:
        best = jax.tree.map(merge_problems, best)
        if self.form.assumed.signed:
            root_size = jnp.sqrt(jnp.arange(1.0, len(best.value) + 1))[:, None]
            best = Found(jnp.tile(best.value * root_size, 2), jnp.tile(best.members, 2))
        verdict = self.model.decide(best.sets({"unproved": jnp.ones(best.value.shape[1], bool)}))
        if self.form.assumed.each_frame:
            return verdict._replace(statistic=self.form.over_all_frames(residuals, verdict.members))
        return verdict


@pytree
class _Form:
    """The statistic of a set."""

    precision: Product  # Q, over the nodes
    entries: Entries
    diagonal: Float[Operand, "nodes 1 1"]
    frame_whitener: Float[Operand, "frames frames"]
    assumed: AttackModel = static()

    def _over_frames(self) -> tuple[Operand, Array]:
        precision = self.frame_whitener.T @ self.frame_whitener
        return precision, jnp.sqrt(jnp.diag(precision))

    def scores(self, residuals: Residuals) -> tuple[Array, Array]:
        """b = Qz, as [nodes, independent columns, problems], and each node's score by itself."""
        over_frames, scale = self._over_frames()
        b = self.precision @ residuals.frames()
        if self.assumed.holds_still:
            b = mix_frames(over_frames.sum(axis=0)[None] / jnp.sqrt(over_frames.sum()), b)
        elif self.assumed.each_frame:
            b = merge_problems(mix_frames(over_frames / scale[:, None], b))[:, None]
        else:
            b = mix_frames(self.frame_whitener, b)
        if self.assumed.signed:
            return b, b * jnp.array([[1.0], [-1.0]]) / jnp.sqrt(self.diagonal)
        return b, jnp.square(b).sum(axis=1, keepdims=True) / self.diagonal

    def best_listed(self, b: Array, listed: Operand) -> Found:
        """The best of each size."""
        members = jnp.asarray(listed)[..., None]
        picked = take(b, jnp.maximum(listed, 0)).swapaxes(1, 2)
        block, picked = barrier((self._block(members), jnp.where(members[:, None] >= 0, picked, 0)))
        if self.assumed.signed:  # (7.6)
            value = jnp.abs(picked.sum(axis=(0, 1))) / jnp.sqrt(block.sum(axis=(0, 1)))
        else:
            value = _inverse_form(block, picked)
        return Found(value, members).best_of_each_size()

    def _block(self, members: Array) -> Array:
        """Q_AA, with zeros for unused places."""
        nodes, real = jnp.maximum(members, 0), members >= 0
        return jnp.where(real[:, None] & real, self.entries(nodes[:, None], nodes[None]), 0)

    def over_all_frames(self, residuals: Residuals, members: Any) -> Array:
        """Correlation in time ties the frames' sets together."""
        (over_frames, scale), (b, _) = self._over_frames(), self.scores(residuals)
        b = b.reshape(len(b), len(scale), -1) * scale[:, None]
        frame = jnp.tile(jnp.arange(len(over_frames)), len(members))
        cells = members.reshape(len(frame), -1)
        picked = jnp.where(members >= 0, pick(b, jnp.maximum(members, 0)), 0).reshape(
            len(frame), 1, -1
        )
        return _inverse_form(self._block(cells) * over_frames[frame[:, None], frame, None], picked)


def _inverse_form(block: Array, b: Array) -> Array:
    """Σ bᵀ block⁻¹ b over b's columns, by elimination; rows of zeros are passed over."""

    def eliminate(row: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        block, b, total = state
        inverse = jnp.where(block[row, row] > 0, 1 / block[row, row], 0)
        factor = (block[row] * inverse)[:, None]
        total += jnp.square(b[row]).sum(axis=0) * inverse
        return block - factor * block[row], b - factor * b[row], total

    state = block, b, jnp.zeros(b.shape[2:])
    if len(block) > FEW_ROWS:
        return lax.fori_loop(0, len(block), eliminate, state)[2]
    for _ in block:  # written out, each step can drop its row
        block, b, total = eliminate(0, state)
        state = barrier((block[1:, 1:], b[1:], total))
    return total
