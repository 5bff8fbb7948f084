"""Search the unions of items by branch and bound, one draw at a time on the host.

Nodes enter a *pool* from the heaviest down. Each is the *leader* of its items that hold no heavier
node, and those become candidates. The rest of the graph is stood in for by wildcards, as heavy as
its heaviest node and in conflict with nothing. The pool grows until no set with a wildcard wins.
"""

import numpy as np
from jaxtyping import Float, Int

from mcbench.constraints.family import Family
from mcbench.constraints.items import Items
from mcbench.engine.threads import check_stop
from mcbench.solvers.compiling import LANES, compiled, inner, read_only, saying_if_it_compiles
from mcbench.solvers.exact.tables import SearchSpace, SearchTables, space_for, tables_of
from mcbench.solvers.exact.tournament import fill_tree, first_leaf, heaviest_leaf, remove_leaf
from mcbench.solvers.sets import Solution

MAX_STEPS = 20_000_000  # for one draw; a count and not a time, so that answers repeat
CALL_STEPS = 20_000_000  # between two looks at Ctrl-C
_ROUNDING = 1e-12


class BranchAndBound:
    """Searches the unions of `items` for the heaviest one of each of the given sizes."""

    def __init__(
        self,
        family: Family,
        items: Items,
        sizes: np.ndarray,
        max_steps: int = MAX_STEPS,
        dtype: type = np.float32,
    ) -> None:
        """Lay out the items and the limits as tables for the search, and compile that."""
        self.problem, self.dtype = tables_of(family, items, sizes), dtype
        self.max_nodes, self.max_steps = family.constraint.max_nodes, max_steps
        with saying_if_it_compiles("Compiling the search takes about 5 s, once for all runs."):
            self(np.zeros((family.graph.nodes, 0), np.float32))

    def __call__(
        self,
        weights: Float[np.ndarray, "rows draws"],
        nodes: Int[np.ndarray, "rows draws"] | None = None,
        rest: Float[np.ndarray, "1 draws"] | None = None,
    ) -> Solution:
        """Solve each draw, and flag as unproved those whose steps run out.

        Where items are single nodes, the rows may be just some `nodes`. No other node then weighs
        more than `rest`, and a draw that may need one is unproved.
        """
        draws, done = weights.shape[1], 0
        given = (
            read_only(weights, self.dtype),
            read_only(np.empty((0, draws)) if nodes is None else nodes, np.int32),
            read_only(np.full((1, draws), -np.inf) if rest is None else rest, self.dtype),
        )
        value: np.ndarray = np.empty((draws, self.max_nodes), self.dtype)
        members = np.full((draws, self.max_nodes, self.max_nodes), -1, np.int32)
        unproved, space = np.empty(draws, bool), space_for(self.problem, len(weights), self.dtype)
        while True:
            check_stop()
            answers = value, members, unproved
            done = _solve(self.problem, space, given, done, self.max_steps, answers)
            if done == draws:
                return Solution(value.T, members.transpose(1, 2, 0), {"unproved": unproved})


@compiled
def _solve(
    problem: SearchTables,
    space: SearchSpace,
    given: tuple,
    first: int,
    max_steps: int,
    answers: tuple,
) -> int:
    """Solve the draws from `first` on, until a budget of steps is spent; return the next draw."""
    (weights, nodes, rest), (value, members, unproved) = given, answers
    work = 0
    for draw in range(first, weights.shape[1]):
        lane = (draw - first) % LANES
        if lane == 0:
            fill_tree(space.tree, weights, draw)
        for row in range(len(nodes)):
            space.node[row] = nodes[row, draw]
        proved, steps = _each_size(problem, space, lane, rest[0, draw], max_steps, members[draw])
        unproved[draw] = not proved
        for row in range(value.shape[1]):
            value[draw, row] = space.best[row + 1]
        work += steps
        if work > CALL_STEPS:
            return draw + 1
    return weights.shape[1]


@inner
def _each_size(
    problem: SearchTables,
    space: SearchSpace,
    lane: int,
    rest: float,
    max_steps: int,
    members: np.ndarray,
) -> tuple:
    """Search one draw for its heaviest set of each size, and write those into `members`.

    Return whether all are proved, and the work done.
    """
    best, largest = space.best, len(members)
    for size in range(largest + 1):
        best[size] = -np.inf
    leaders = listing = steps = np.int64(0)
    proved, wanted = True, problem.first_pool
    for size in problem.sizes:
        # Where conflicts are rare some set reaches the bound, so the first try seeks only that.
        aiming = True
        while True:
            if wanted:
                leaders, scored = _grow_pool(problem, space, lane, rest, leaders, wanted, members)
                listing += scored
                steps += _fill_bounds(problem, space, leaders, max(space.tree[0, lane], rest))
                wanted = 0
            can_grow = space.tree[0, lane] > rest and _has_room(problem, space, leaders)
            hopeful = can_grow and steps < max_steps
            # Once the budget is spent, each size still gets enough to find a good set.
            allowed = max(max_steps - steps, max_steps // (2 * largest))
            bound = space.bounds[0, size, problem.max_load[size]]
            floor = bound - _ROUNDING * abs(bound) if aiming else -np.inf
            ceiling, spent = _search(
                problem, space, size, leaders, hopeful, floor, allowed, members
            )
            steps += spent
            if aiming and best[size] <= floor and not (hopeful and ceiling > floor):
                aiming = False
                continue
            if spent < allowed and ceiling <= best[size]:
                break
            if (hopeful and ceiling > best[size]) or (can_grow and best[size] == -np.inf):
                wanted = int(4 + leaders // 2)
            elif not hopeful:
                proved = False
                break
    for candidate in range(space.first[leaders]):
        space.clique[problem.members[space.item[candidate], 0]] = -1
    return proved, steps + listing


@inner
def _has_room(problem: SearchTables, space: SearchSpace, leaders: int) -> bool:
    """Tell whether the working arrays have room for one more node, with all of its items."""
    free = len(space.item) - space.first[leaders]
    return leaders + 1 < len(space.bounds) and free > problem.most_of_a_node


@inner
def _grow_pool(
    problem: SearchTables,
    space: SearchSpace,
    lane: int,
    rest: float,
    leaders: int,
    wanted: int,
    members: np.ndarray,
) -> tuple[int, int]:
    """Add the next `wanted` heaviest nodes to the pool that is searched, and score their items.

    A node *leads* the items in which it is the first to enter the pool. Return the number of
    leaders in the pool, and that of the items scored.
    """
    tree, parents = space.tree, first_leaf(space.tree)
    count, scored, column = space.first[leaders], 0, np.uint64(lane)
    for _ in range(wanted):
        if not (tree[0, column] > rest and _has_room(problem, space, leaders)):
            break
        place = heaviest_leaf(tree, column)
        node = space.node[place - parents]
        for item in problem.items_of[problem.item_starts[node] : problem.item_starts[node + 1]]:
            size, value = problem.uses[item, 0], 0.0
            for slot in range(size):  # a node that has left the tree weighs −inf
                member = problem.members[item, slot]
                value += tree[np.uint64(place if member == node else parents + member), column]
            if value > space.best[size]:
                space.best[size] = value
                for slot in range(size):
                    members[size - 1, slot] = problem.members[item, slot]
            space.item[count], space.value[count], space.leader[count] = item, value, leaders
            count += (value > -np.inf) & problem.combines[item]
            scored += 1
        if count > space.first[leaders]:
            if problem.uses_cliques:
                _join_a_clique(problem, space, space.item[count - 1], leaders)
            leaders += 1
            space.first[leaders] = count
        remove_leaf(tree, place, column)
    space.leader[count] = leaders
    return leaders, scored


@inner
def _join_a_clique(problem: SearchTables, space: SearchSpace, item: int, leader: int) -> None:
    """Assign a node to a clique: the first that is wholly linked to it, or else a new one.

    The cliques tighten the search's bound. A new one is numbered `leader`.
    """
    neighbours = problem.shadow[problem.shadow_starts[item] : problem.shadow_starts[item + 1]]
    chosen = leader
    space.clique_size[leader] = 0
    for node in neighbours:
        clique = space.clique[node]
        if clique >= 0:
            space.tally[clique] = 0
    for node in neighbours:
        clique = space.clique[node]
        if clique >= 0:
            space.tally[clique] += 1
            if space.tally[clique] == space.clique_size[clique]:
                chosen = min(chosen, clique)
    space.clique[problem.members[item, 0]] = chosen
    space.clique_size[chosen] += 1


@inner
def _fill_bounds(problem: SearchTables, space: SearchSpace, leaders: int, wildcard: float) -> int:
    """Tabulate upper bounds on the weight that the remaining items can add; return the work.

    The bounds ignore conflicts between items. `bounds[leader, nodes, load]` holds the bound from
    that leader on. The items of one leader overlap, so a set takes one of them at most.
    """
    bounds, (_, sizes, loads) = space.bounds, space.bounds.shape
    for nodes in range(sizes):
        for load in range(loads):
            total = nodes * np.float64(wildcard) if nodes else 0.0
            bounds[leaders, nodes, load] = total if load >= problem.least_load[nodes] else -np.inf
    for leader in range(leaders - 1, -1, -1):
        # As one long row, since the loops over a size's few loads would be all overhead.
        here, later = space.flat_bounds[leader], space.flat_bounds[leader + 1]
        for cell in range(len(here)):
            here[cell] = later[cell]
        for candidate in range(space.first[leader], space.first[leader + 1]):
            uses, value = problem.uses[space.item[candidate]], space.value[candidate]
            shift = uses[0] * loads + uses[3]
            target, room, needed = here[shift:], space.load[shift:], np.float64(uses[3])
            for cell in range(len(target)):
                total = value + later[cell]
                better = (total > target[cell]) & (room[cell] >= needed)
                target[cell] = total if better else target[cell]
    return space.first[leaders] * (1 + sizes * loads // 8)


@inner
def _search(
    problem: SearchTables,
    space: SearchSpace,
    size: int,
    leaders: int,
    hopeful: bool,
    floor: float,
    allowed: int,
    members: np.ndarray,
) -> tuple:
    """Search the candidate items depth first, for a set of `size` that is heavier than `floor`.

    A *wildcard* stands for a node that is no candidate yet. Return the weight of the best set with
    a wildcard, and the steps taken. While there is hope that the pool will grow, such a set prunes
    as a real one does.
    """
    bounds, path, count = space.bounds, space.path, space.first[leaders]
    nodes, cost, edges = np.int64(size), problem.budget, problem.max_inner_edges
    degree, load = problem.spare_degree[size], problem.max_load[size]
    total, to_beat, ceiling = 0.0, max(space.best[size], floor), -np.inf
    depth = candidate = steps = np.int64(0)
    while True:
        steps += 1
        leader = space.leader[candidate]
        bound = total + bounds[leader, np.uint64(nodes), np.uint64(load)]
        if bound > to_beat and steps < allowed and candidate == count:
            ceiling = max(ceiling, bound)
            to_beat = ceiling if hopeful else to_beat
        elif bound > to_beat and steps < allowed:
            item, with_item = space.item[candidate], total + space.value[candidate]
            uses = problem.uses[item]
            fits = (uses[0] <= nodes) & (uses[1] <= cost) & (uses[2] <= degree)
            shared = edges + 1
            if fits and with_item + bounds[leader + 1, nodes - uses[0], load - uses[3]] > to_beat:
                shared = 0
                for slot in range(uses[0]):
                    shared += space.conflicts[np.uint32(problem.members[item, slot])]
            if shared > edges or uses[0] == nodes:
                if shared <= edges:
                    path[depth] = candidate
                    space.best[size] = to_beat = with_item
                    _write_out(problem, space, depth + 1, members[size - 1])
                candidate += 1
                continue
            if problem.uses_cliques:
                left = nodes, edges, degree
                bound, scanned = _clique_bound(problem, space, candidate, count, left)
                bound, steps = total + bound, steps + scanned
            if bound > to_beat:
                path[depth], space.totals[depth], space.edges[depth] = candidate, total, edges
                nodes, cost, degree = nodes - uses[0], cost - uses[1], degree - uses[2]
                load, edges, total = load - uses[3], edges - shared, with_item
                steps += _cast_shadow(problem, space, item, np.int32(1))
                depth, candidate = depth + 1, space.first[leader + 1]
                continue
        if depth == 0:
            return ceiling, steps
        depth -= 1
        item = space.item[path[depth]]
        uses, candidate = problem.uses[item], path[depth] + 1
        nodes, cost, degree = nodes + uses[0], cost + uses[1], degree + uses[2]
        load, edges, total = load + uses[3], space.edges[depth], space.totals[depth]
        _cast_shadow(problem, space, item, np.int32(-1))


@inner
def _cast_shadow(problem: SearchTables, space: SearchSpace, item: int, change: np.int32) -> int:
    """Mark (+1) or unmark (−1) the nodes that cannot share a set with an item; return how many."""
    shadow = problem.shadow[problem.shadow_starts[item] : problem.shadow_starts[item + 1]]
    for node in shadow:
        space.conflicts[node] += change
    return len(shadow)


@inner
def _clique_bound(
    problem: SearchTables, space: SearchSpace, start: int, count: int, left: tuple
) -> tuple:
    """Bound the weight that the candidate nodes from `start` on can add; also count those read.

    Only one node of each clique comes without an edge, and none does that has a chosen neighbour.
    Sets with few enough of the others form a matroid, so taking the heaviest first is best.
    """
    nodes, edges, degree = left
    space.scans[0] += 1
    scan, spare, total = space.scans[0], edges, 0.0
    for candidate in range(np.uint64(start), np.uint64(count)):
        item = space.item[candidate]
        node = np.uint32(problem.members[item, 0])
        clique, shared = np.uint32(space.clique[node]), space.conflicts[node]
        fits = (shared <= edges) & (problem.uses[item, 2] <= degree)
        free = fits & (shared == 0) & (space.used_in[clique] != scan)
        taken = free | (fits & (spare > 0))
        space.used_in[clique] = scan if free else space.used_in[clique]
        total += space.value[candidate] * taken
        spare, nodes = spare - (taken & (not free)), nodes - taken
        if nodes == 0:
            return total, np.int64(candidate) - start
    return total + space.bounds[count, nodes, -1], count - start


@inner
def _write_out(problem: SearchTables, space: SearchSpace, depth: int, members: np.ndarray) -> None:
    """Write the nodes of the first `depth` items on the search's path into `members`."""
    place = 0
    for candidate in space.path[:depth]:
        item = space.item[candidate]
        for slot in range(problem.uses[item, 0]):
            members[place] = problem.members[item, slot]
            place += 1
