"""List the connected sets with a small cut."""

import logging
import time
from typing import NamedTuple

import numpy as np

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.items import MAX_ITEMS, Members, SearchTooLarge
from mcbench.graphs.graph import Graph

log = logging.getLogger(__name__)

MAX_STEPS = 400_000_000
_QUICK_STEPS = 4_000_000  # after so many, the rest is estimated
_PROBES, _DOUBT = 2048, 1.5  # sets that the estimate follows, and the factor by which it may err
_QUIET_SECONDS = 3.0
_FRONTIER = 50_000


class _Growing(NamedTuple):
    """Holds sets that grow from their lowest node, by deciding on each edge out of a member."""

    members: np.ndarray  # [sets, max_nodes], in the order in which they joined
    refused: np.ndarray  # [sets, max_cut + 1], the far ends of the edges decided to be cut
    size: np.ndarray
    cut: np.ndarray
    member: np.ndarray  # whose edges are being decided
    edge: np.ndarray  # the next one, as a place in the adjacency matrix

    def take(self, rows: np.ndarray | slice) -> "_Growing":
        """Return the growing sets in the given rows."""
        return _Growing(*(array[rows] for array in self))


def low_cut_sets(graph: Graph, constraint: Constraint, max_cut: int) -> tuple[Members, np.ndarray]:
    """List the connected sets that at most `max_cut` edges leave, and return them with their cuts.

    Raise `SearchTooLarge` as soon as it is clear that they are too many.
    """
    eligible = constraint.eligible(graph)
    # In random order, the first roots tell what all would cost, so a refusal is quick.
    roots = np.random.default_rng(0).permutation(np.flatnonzero(eligible)).astype(np.int32)
    max_cut = min(max_cut, int(np.sort(graph.degrees)[-constraint.max_nodes :].sum()))
    listed = [(np.empty((0, constraint.max_nodes), np.int32), np.empty(0, np.int32))]
    step_cost = 1 + (constraint.max_nodes + max_cut) // 16
    done = items = steps = 0
    start, foreseen = time.monotonic(), False
    while done < len(roots):
        batch = roots[done : done + min(max(done, 256), _FRONTIER)]
        done += len(batch)
        stack = [_seedlings(graph, batch, constraint.max_nodes, max_cut)]
        while stack:
            sets = stack.pop()
            if len(sets.size) > _FRONTIER:
                stack.append(sets.take(slice(_FRONTIER, None)))
                sets = sets.take(slice(_FRONTIER))
            finished = _skip_to_open_edge(graph, sets)
            listed.append((sets.members[finished], sets.cut[finished]))
            items += int(finished.sum())
            steps += len(finished) * step_cost
            _require_few(constraint, items * len(roots) / done, steps * len(roots) / done)
            if steps > _QUICK_STEPS and not foreseen:
                foreseen, pace = True, (time.monotonic() - start) / steps
                all_items, all_steps = _estimate(graph, roots, constraint, max_cut)
                _require_few(constraint, all_items / _DOUBT, all_steps * step_cost / _DOUBT)
                if (seconds := pace * (all_steps * step_cost - steps)) > _QUIET_SECONDS:
                    log.info("Listing the sets with a small cut takes about %.0f s.", seconds)
            grown = _decide_edge(graph, sets.take(~finished), max_cut, eligible)
            if len(grown.size):
                stack.append(grown)
    members, cuts = zip(*listed, strict=True)
    return np.concatenate(members), np.concatenate(cuts)


def _require_few(constraint: Constraint, items: float, steps: float) -> None:
    """Refuse a listing that would have too many items, or take too many steps."""
    if items > MAX_ITEMS or steps > MAX_STEPS:
        raise SearchTooLarge(
            f"With {constraint} this graph has too many connected sets for the exact search (it "
            f"lists {MAX_ITEMS:,} at most, in {MAX_STEPS:,} steps). Lower max_nodes or max_cut, or "
            "use `relaxed` in place of `exact`."
        )


def _estimate(
    graph: Graph, roots: np.ndarray, constraint: Constraint, max_cut: int
) -> tuple[float, float]:
    """Estimate how many sets `low_cut_sets` would list, and how many steps that would take.

    It grows a random sample of the sets, which is thinned at each step.
    """
    rng, eligible = np.random.default_rng(0), constraint.eligible(graph)
    sets = _seedlings(graph, roots[:_PROBES], constraint.max_nodes, max_cut)
    stands_for, items, steps = len(roots) / len(sets.size), 0.0, 0.0
    while (count := len(sets.size)) and steps < _DOUBT * MAX_STEPS:
        sets = sets.take(rng.permutation(count)[:_PROBES])
        stands_for *= count / len(sets.size)
        finished = _skip_to_open_edge(graph, sets)
        items, steps = items + stands_for * finished.sum(), steps + stands_for * len(finished)
        sets = _decide_edge(graph, sets.take(~finished), max_cut, eligible)
    return items, steps


def _seedlings(graph: Graph, roots: np.ndarray, max_nodes: int, max_cut: int) -> _Growing:
    """Return a growing set of one node for each root, with none of its edges decided yet."""
    members = np.full((len(roots), max_nodes), -1, np.int32)
    members[:, 0] = roots
    refused = np.full((len(roots), max_cut + 1), -1, np.int32)
    size, cut, member = (np.full(len(roots), start, np.int32) for start in (1, 0, 0))
    return _Growing(members, refused, size, cut, member, graph.adjacency.indptr[roots])


def _skip_to_open_edge(graph: Graph, sets: _Growing) -> np.ndarray:
    """Move each growing set on to its next member, if all edges of the current one are decided.

    Tell which sets have none left.
    """
    starts = graph.adjacency.indptr
    current = sets.members[np.arange(len(sets.size)), sets.member]
    exhausted = sets.edge == starts[current + 1]
    finished = exhausted & (sets.member + 1 == sets.size)
    # One move is enough: a later member has at least the edge by which it joined.
    moving = np.flatnonzero(exhausted & ~finished)
    sets.member[moving] += 1
    sets.edge[moving] = starts[sets.members[moving, sets.member[moving]]]
    return finished


def _decide_edge(graph: Graph, sets: _Growing, max_cut: int, eligible: np.ndarray) -> _Growing:
    """Branch each growing set on its next edge: take the far node in, or let the edge be cut."""
    max_nodes = sets.members.shape[1]
    far = graph.adjacency.indices[sets.edge]
    sets.edge[:] += 1
    inside = (sets.members == far[:, None]).any(axis=1)
    free = ~inside & (sets.size < max_nodes) & (far > sets.members[:, 0]) & eligible[far]
    free &= ~(sets.refused == far[:, None]).any(axis=1)

    joined = sets.take(free)
    joined.members[np.arange(len(joined.size)), joined.size] = far[free]
    joined.size[:] += 1
    # A member has at most max_nodes − 1 neighbours inside the set; its other edges are cut.
    surplus = np.maximum(graph.degrees[joined.members] - (max_nodes - 1), 0)
    joined = joined.take(np.where(joined.members >= 0, surplus, 0).sum(axis=1) <= max_cut)

    outside = np.flatnonzero(~inside)
    sets.refused[outside, sets.cut[outside]] = far[outside]
    sets.cut[outside] += 1
    return _Growing(*map(np.concatenate, zip(sets.take(sets.cut <= max_cut), joined, strict=True)))
