"""Round by thresholding: take the k largest entries, repair the set, then grow it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from mcbench.ops.arrays import pick
from mcbench.ops.top import first_maximum, heaviest
from mcbench.solvers.feasibility import Feasibility, Found


class _Set(NamedTuple):
    """Holds a set for each problem and draw, with its total degree and its inner edges."""

    members: Array  # [max_nodes, problems, draws], with −1 in unused places
    degree: Array
    inner: Array


def thresholded(feasibility: Feasibility, weights: Array, x: Array) -> Found:
    """Round the fractional x greedily, and return the best feasible set found of each size.

    It takes the nodes with the largest x, drops some until the set is feasible, and grows it again.
    x is [nodes, sizes, draws].
    """
    largest = feasibility.max_nodes
    gain = (weights - weights.min(axis=0)) / jnp.maximum(jnp.ptp(weights, axis=0), 1e-30) + 1e-3
    top = heaviest(x + 1e-3 * gain[:, None], min(largest, len(x))).index
    top = jnp.pad(top, [(0, largest - len(top)), (0, 0), (0, 0)], constant_values=-1)
    place = jnp.arange(largest)[:, None, None]
    members = jnp.where(place <= place[:, 0], top, -1)
    return _grown(feasibility, weights, _repaired(feasibility, gain, members))


def _repaired(feasibility: Feasibility, gain: Array, members: Array) -> _Set:
    """Make each set feasible, by dropping its members one at a time.

    Each step drops the one that most lowers the excess over the limits on edges, per unit of its
    `gain`, which is its weight scaled to be positive.
    """
    nodes, place = jnp.maximum(members, 0), jnp.arange(len(members))[:, None, None]
    member_gain = pick(gain[:, None], nodes)
    member_degree = jnp.where(members >= 0, feasibility.degrees[nodes], 0)

    def totals(members: Array, touching: Array) -> _Set:
        """Return the sets with their total degrees and their numbers of inner edges."""
        real = members >= 0
        return _Set(members, (real * member_degree).sum(axis=0), (real * touching).sum(axis=0) / 2)

    def drop(step: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        """Drop one member from each set that still exceeds the limits."""
        members, touching = state
        _, degree, inner = totals(*state)
        excess = feasibility.excess(degree, inner)
        relief = excess - feasibility.excess(degree - member_degree, inner - touching)
        merit = jnp.where(relief > 0, relief / member_gain, relief - member_gain)
        _, row = first_maximum(jnp.where(members >= 0, merit, -jnp.inf))
        dropped = jnp.where(excess > 0, pick(members, row[None]), -1)
        members = jnp.where((place == row) & (excess > 0), -1, members)
        return members, touching - feasibility.linked(members, dropped)

    touching = feasibility.linked(members[:, None], members[None]).sum(axis=0)
    return totals(*lax.fori_loop(0, len(members), drop, (members, touching)))


def _grown(feasibility: Feasibility, weights: Array, start: _Set) -> Found:
    """Grow each set greedily to the largest size, and return the best feasible one of each size.

    Each step adds the heaviest of the nodes that would exceed the limits least. The way to a
    feasible cluster often leads through infeasible sets.
    """
    node = jnp.arange(len(weights))[:, None, None]
    place = jnp.arange(len(start.members))[:, None, None]
    degrees = feasibility.degrees[:, None, None]

    def met(grown: _Set) -> Found:
        """Return the growing sets with their total weights. An infeasible one gets −inf."""
        members, degree, inner = grown
        picked = pick(weights[:, None], jnp.maximum(members, 0))
        value = jnp.where(members >= 0, picked, 0).sum(axis=0)
        return Found(jnp.where(feasibility.excess(degree, inner) == 0, value, -jnp.inf), members)

    def note(touching: Array, member: Array) -> tuple[Array, None]:
        """Add a new member to each node's count of edges to the set. Members count as negative."""
        return jnp.where(node == member, -1e9, touching + feasibility.linked(member, node)), None

    def add(step: int, state: tuple[_Set, Array, Found]) -> tuple[_Set, Array, Found]:
        """Add one node to each set that has room, and update the best set of each size."""
        (members, degree, inner), touching, best = state
        excess = feasibility.excess(degree + degrees, inner + touching)
        excess = jnp.where(touching < 0, jnp.inf, excess)
        fits = (excess == excess.min(axis=0)) & (touching >= 0)
        weight, chosen = first_maximum(jnp.where(fits, weights[:, None], -jnp.inf))
        room, free = first_maximum(1.0 * (members < 0))
        grows = (weight > -jnp.inf) & (room > 0)
        grown = _Set(
            jnp.where(grows & (place == free), chosen, members),
            degree + jnp.where(grows, feasibility.degrees[chosen], 0),
            inner + jnp.where(grows, pick(touching, chosen[None])[0], 0),
        )
        touching = note(touching, jnp.where(grows, chosen, -1))[0]
        return grown, touching, best.joined(met(grown)).best_of_each_size()

    touching, _ = lax.scan(note, jnp.zeros((len(weights), *start.degree.shape)), start.members)
    best = met(start).best_of_each_size()
    return lax.fori_loop(0, len(place), add, (start, touching, best))[2]
