"""Hold all the feasible sets of a small graph as a zero-suppressed decision diagram.

The graph's nodes are decided one after another. Partial sets that leave the same choices open share
a *state*, so a few thousand states can stand for billions of sets. The heaviest set of a size is
then the longest path from that size's root, at a cost that does not depend on the weights.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from mcbench.constraints.constraint import Constraint
from mcbench.constraints.items import Members
from mcbench.graphs.graph import Graph

INFEASIBLE, COMPLETE = 0, 1  # the two states at which paths end
MOST_NODES = 255  # a byte counts them
_STARTS = 32  # of the search for an order of the nodes
_NODES, _EDGES, _DEGREE, _CONFLICTS = 0, 1, 2, 3  # columns of a state: what is left, and conflicts


class Diagram(NamedTuple):
    """Holds the states of a decision diagram, each of which leads only to earlier ones."""

    node: Int[np.ndarray, " states"]  # on which it decides; −1 for the two ends
    without: Int[np.ndarray, " states"]  # the state that follows if the node is left out
    within: Int[np.ndarray, " states"]  # and if it is taken
    roots: Int[np.ndarray, " sizes"]


def levels_of(diagram: Diagram) -> list[np.ndarray]:
    """Group the states by level: first the two ends, and then those that decide on each node."""
    return np.split(np.arange(len(diagram.node)), 1 + np.flatnonzero(np.diff(diagram.node)))


def uniform_sets(diagram: Diagram, size: int, count: int, rng: np.random.Generator) -> Members:
    """Draw `count` feasible sets of `size` nodes, all equally likely. There must be such a set."""
    paths = np.zeros(len(diagram.node))
    paths[COMPLETE] = 1
    for level in levels_of(diagram)[1:]:
        paths[level] = paths[diagram.without[level]] + paths[diagram.within[level]]
    state, taken = np.full(count, diagram.roots[size - 1]), []
    while (state != COMPLETE).any():
        takes = rng.random(count) * paths[state] < paths[diagram.within[state]]
        taken.append(np.where(takes, diagram.node[state], -1))
        state = np.where(takes, diagram.within[state], diagram.without[state])
    return np.sort(np.column_stack(taken), axis=1)[:, -size:]


def diagram_of(graph: Graph, constraint: Constraint, most_states: int) -> Diagram | None:
    """Build the diagram of a constraint that is limited by inner edges.

    Return None if the graph has too many eligible nodes, or needs over `most_states` states.
    """
    nodes = np.flatnonzero(constraint.eligible(graph))
    if not 0 < len(nodes) <= MOST_NODES:
        return None
    linked = graph.adjacency[nodes][:, nodes].toarray().astype(bool)
    linked &= constraint.most_inner_edges < constraint.max_nodes * (constraint.max_nodes - 1) // 2
    order = _narrow_order(linked)
    nodes, linked = nodes[order], linked[order][:, order]
    degrees = graph.degrees[nodes] * (constraint.max_degree is not None)
    states = np.zeros((constraint.max_nodes, _CONFLICTS + len(nodes)), np.int32)
    states[:, _NODES] = np.arange(1, constraint.max_nodes + 1)
    states[:, [_EDGES, _DEGREE]] = constraint.most_inner_edges, constraint.max_degree or 0
    levels, total = [], 0
    for level in range(len(nodes)):
        states, arcs = _decide_next(states, linked[level, level + 1 :], degrees[level:])
        levels.append(arcs)
        total += len(states)
        if total > most_states:
            return None
    return _reduced(nodes, levels)


def _narrow_order(linked: Bool[np.ndarray, "nodes nodes"]) -> np.ndarray:
    """Order the nodes so that the decision diagram has few states on each level.

    The states multiply with the decided nodes that have undecided neighbours. The order is the best
    of several greedy ones, built side by side.
    """
    count, links = len(linked), linked.astype(np.float32)
    chosen = np.unique(np.linspace(0, count - 1, _STARTS).astype(int))
    rows = np.arange(len(chosen))
    done, order, cost = np.zeros((len(rows), count), bool), [], np.zeros(len(rows))
    for _ in range(count):
        order.append(chosen)
        done[rows, chosen] = True
        open_links = ~done @ links
        touched = (done @ links > 0) & ~done
        cost += 1.3 ** (touched.sum(axis=1) + (done & (open_links > 0)).sum(axis=1))
        opened = (~done & ~touched) @ links - touched
        closed = (done & (open_links == 1)) @ links - (open_links > 0)
        score = opened - closed - done @ links / count
        chosen = np.where(done, np.inf, score).argmin(axis=1)
    return np.array(order)[:, cost.argmin()]


def _decide_next(
    states: np.ndarray, neighbours: np.ndarray, degrees: np.ndarray
) -> tuple[np.ndarray, Int[np.ndarray, "2 states"]]:
    """Build the diagram's next level, by leaving the next node out of each state and taking it in.

    Return the next level's states, and the arcs to them without and with the node. The arcs count
    those states from 2, after the two ends. `degrees` are those of the undecided nodes, and
    `neighbours` says which of the later ones are linked to this one.
    """
    without = np.delete(states, _CONFLICTS, axis=1)
    within = without - np.concatenate([[1, 0, degrees[0]], -1 * neighbours]).astype(np.int32)
    within[:, _EDGES] -= states[:, _CONFLICTS]
    after = np.concatenate([without, within])
    nodes, edges, degree = after[:, :_CONFLICTS].T
    lowest, highest = (np.append(0, np.cumsum(np.sort(degrees[1:])[::way])) for way in (1, -1))
    needed = np.minimum(nodes, len(neighbours))
    feasible = (edges >= 0) & (nodes == needed) & (degree >= lowest[needed])
    going_on = feasible & (nodes > 0)
    after[:, _DEGREE] = np.minimum(degree, highest[needed])
    after[:, _CONFLICTS:] = np.minimum(after[:, _CONFLICTS:], edges[:, None] + 1)
    after = after[going_on]
    first, which = _distinct_rows(after)
    arcs = np.where(feasible, COMPLETE, INFEASIBLE)
    arcs[going_on] = 2 + which
    return after[first], arcs.reshape(2, -1)


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each distinct row's first copy, and which of those each row equals."""
    differs = (rows != rows[:1]).any(axis=0)
    differs[_NODES] = True  # so that no key is empty
    varying = np.ascontiguousarray(rows[:, differs])
    keys = varying.view(f"V{varying.itemsize * varying.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _reduced(nodes: np.ndarray, levels: list[np.ndarray]) -> Diagram:
    """Make a diagram of the levels' arcs, merging equal states and skipping useless ones.

    A state is useless if it cannot take its node. The levels are reduced from the last one up.
    """
    ends = np.array([INFEASIBLE, COMPLETE])
    parts, count, below = [np.stack([np.full(2, -1), ends, ends])], len(ends), ends[:0]
    for node, arcs in zip(nodes[::-1], levels[::-1], strict=True):
        without, within = np.append(ends, below)[arcs]
        kept = within != INFEASIBLE
        pairs, which = np.unique(without[kept] * count + within[kept], return_inverse=True)
        parts.append(np.stack([np.full(len(pairs), node), *np.divmod(pairs, count)]))
        below = without
        below[kept] = count + which
        count += len(pairs)
    node, without, within = np.hstack(parts).astype(np.uint32)
    return Diagram(node.view(np.int32), without, within, below.astype(np.uint32))
