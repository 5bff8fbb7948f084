"""Detection in coloured noise: by the true statistics, and by the thesis's (7.19)."""

from dataclasses import replace
from typing import Any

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
)
from mcbench.ops.top import heaviest
from mcbench.simulation.colour import Colour, mix_frames
from mcbench.simulation.models import AttackModel
from mcbench.simulation.residuals import Frames, Reads, Residuals
from mcbench.solvers.exact.cascade import exact
from mcbench.solvers.feasibility import Feasibility, Found
from mcbench.solvers.sets import HostSolver

POOL = 24  # nodes that may be swapped in
ROUNDS = 4
MAX_LISTED = 2048  # a family this short is scored whole
MAX_NODES = 20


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
    feasibility = Feasibility.of(family.graph, family.constraint)
    precision = (colour.node_whitener @ colour.node_whitener).tocsr()
    listed = _short_list(family)
    solver = exact(family)[0]
    search = _Colored(
        model_for(context),
        solver.finish if isinstance(solver, HostSolver) else solver,
        feasibility,
        product(precision),
        entries_of(precision.astype(np.float32)),
        floats(precision.diagonal()[:, None, None]),
        floats(colour.frame_whitener),
        None if listed is None else ints(padded(listed, rounded_up(len(listed)), -1).T),
        context.model,
    )
    sets = largest * largest * (POOL + 1) + (0 if listed is None else len(listed))
    numbers = solver.footprint + sets * largest * (largest + context.frames)
    host = solver.step(_Scores(search)) if isinstance(solver, HostSolver) else None
    return [Stage(search, search.model.problems * numbers, host=host)]


def _colour(context: Context) -> Colour:
    return context.colour or Colour(context.family.graph, context.frames)


def _short_list(family: Family) -> np.ndarray | None:
    """Where swaps rarely lead to a feasible set: the whole family, or else its items."""
    if family.constraint.hereditary:
        return None
    lists = family.listed, packed(family.items.members, family.constraint.max_nodes)
    return next((sets for sets in lists if sets is not None and len(sets) <= MAX_LISTED), None)


@pytree
class _Whiten:
    over_nodes: Product
    over_frames: Float[Operand, "frames frames"]
    then: Any = None

    def __call__(self, residuals: Residuals, *solved: Any) -> Any:
        z = mix_frames(self.over_frames, self.over_nodes @ residuals.frames())
        return self.then(Frames(z, residuals.trials), *solved)


@pytree
class _Scores:
    search: "_Colored"

    def __call__(self, residuals: Residuals) -> Array:
        scores = self.search.scores(residuals)[1]
        return scores.reshape(len(scores), self.search.model.problems, -1)


@pytree
class _Colored:
    model: Model
    solver: Any
    feasibility: Feasibility
    precision: Product  # Q, over the nodes
    entries: Entries
    diagonal: Float[Operand, "nodes 1 1"]
    frame_whitener: Float[Operand, "frames frames"]
    listed: Int[Operand, "max_nodes sets"] | None
    assumed: AttackModel = static()

    def _over_frames(self) -> tuple[Operand, Array]:
        precision = self.frame_whitener.T @ self.frame_whitener
        return precision, jnp.sqrt(jnp.diag(precision))

    def scores(self, residuals: Residuals) -> tuple[Array, Array]:
        """b = Qz, as [nodes, independent columns, problems], and each node's score by itself."""
        over_frames, scale = self._over_frames()
        b = self.precision @ residuals.frames()
        if self.assumed.signed:
            b = mix_frames(over_frames.sum(axis=0)[None] / jnp.sqrt(over_frames.sum()), b)
            scores = b * jnp.array([[1.0], [-1.0]]) / jnp.sqrt(self.diagonal)
        else:
            moving = self.assumed.each_frame
            b = mix_frames(over_frames / scale[:, None] if moving else self.frame_whitener, b)
            b = merge_problems(b)[:, None] if moving else b
            scores = jnp.square(b).sum(axis=1, keepdims=True) / self.diagonal
        return b, scores

    def __call__(self, residuals: Residuals, *solved: Any) -> Verdict:
        over_frames, scale = self._over_frames()
        b, scores = self.scores(residuals)
        best = self._improved(b, scores, *solved)
        if self.assumed.signed:
            root_size = jnp.sqrt(jnp.arange(1.0, len(best.value) + 1))[:, None]
            best = Found(jnp.tile(best.value * root_size, 2), jnp.tile(best.members, 2))
        verdict = self.model.decide(best.sets({"unproved": jnp.ones(best.value.shape[1], bool)}))
        if self.assumed.each_frame:
            b = b.reshape(len(b), len(scale), -1) * scale[:, None]
            return verdict._replace(
                statistic=self._over_all_frames(b, verdict.members, over_frames)
            )
        return verdict

    def _improved(self, b: Array, scores: Array, *solved: Any) -> Found:
        largest, problems = self.feasibility.max_nodes, b.shape[2]
        inputs = jax.tree.map(merge_problems, (scores, *solved))
        start = Found.of(self.solver(*inputs)).members.reshape(largest, -1, problems)
        if self.listed is not None:
            listed = jnp.broadcast_to(self.listed[..., None], (*self.listed.shape, problems))
            start = jnp.concatenate([start, listed], axis=1)
        pool = heaviest(jnp.abs(scores[:, 0]), min(POOL, len(scores))).index
        pool = jnp.concatenate([pool, jnp.full((1, problems), -1)])
        swapped = jnp.eye(largest, dtype=bool)[:, :, None, None, None]

        def swap(_: int, best: Found) -> Found:
            """Put each node of the pool, or none, in each place of each size's set."""
            new = jnp.where((best.members[:, :, None] == pool).any(axis=0), -1, pool)
            members = jnp.where(swapped, new, best.members[:, None, :, None])
            return best.joined(
                self._scored(b, members.reshape(largest, -1, problems))
            ).best_of_each_size()

        return lax.fori_loop(0, ROUNDS, swap, self._scored(b, start))

    def _scored(self, b: Array, members: Array) -> Found:
        """The best of each size among [max_nodes, sets, problems] members."""
        picked = pick(b[:, :, None], jnp.maximum(members, 0)[:, None])
        block, picked = barrier((self._block(members), jnp.where(members[:, None] >= 0, picked, 0)))
        if self.assumed.signed:  # (7.6)
            value = jnp.abs(picked.sum(axis=(0, 1))) / jnp.sqrt(block.sum(axis=(0, 1)))
        else:
            value = _inverse_form(block, picked)
        feasible = self.feasibility.values(b[:, 0], members) > -jnp.inf
        return Found(jnp.where(feasible, value, -jnp.inf), members).best_of_each_size()

    def _block(self, members: Array) -> Array:
        """Q_AA, with zeros for unused places."""
        nodes, real = jnp.maximum(members, 0), members >= 0
        return jnp.where(real[:, None] & real, self.entries(nodes[:, None], nodes[None]), 0)

    def _over_all_frames(self, b: Array, members: Any, over_frames: Operand) -> Array:
        """Correlation in time ties the frames' sets together."""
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
