"""Parallel searches in Numba for `varying` and 4 frames: peers, not the product.

A trial does what one of `exact` does: it draws the nodes' weights, finds the heaviest feasible set
of every size, applies the size rule, and tallies the statistic and the hits. Under `spread`, clean
nodes are drawn heaviest first, as order statistics at random places, and only as far as the search
asks for them.
"""

import time
from typing import NamedTuple

import numba
import numpy as np
from numba import float32, int32, njit, uint32, uint64
from scipy import special

from mcbench.detectors.size_rules import _KNOTS, SizeRule
from mcbench.engine.devices import cores
from mcbench.engine.threads import in_threads
from mcbench.graphs.entries import DENSE_NODES
from mcbench.results import metrics
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings

FRAMES, MAX_INNER_EDGES, BINS = 4, 1, 2**16
BLOCK = 128  # nodes that share a maximum, from which the connected search picks its seeds
FIRST_KNOT, KNOT_STEP = _KNOTS[0], _KNOTS[1] - _KNOTS[0]
# The table of quantiles has an entry for each float32 from 2⁻⁶⁴ to 64 whose last 16 bits are zero.
FIRST_ENTRY, LAST_ENTRY = (int(np.float32(x).view(np.int32)) >> 16 for x in (2.0**-64, 64))
# Without reference counts, which would cost more than the search; so these allocate nothing.
quick = njit(fastmath=True, error_model="numpy", nogil=True, _nrt=False, forceinline=True)


class Problem(NamedTuple):
    dense: np.ndarray  # the adjacency matrix, unless the graph is large
    starts: np.ndarray
    neighbours: np.ndarray
    excess: np.ndarray  # each node's degree above the lowest; zeros without a degree limit
    spare_degree: np.ndarray  # for each size, the most that those may add up to
    quantiles: np.ndarray
    reciprocals: np.ndarray
    centre: np.ndarray  # of the size rule
    rest: np.ndarray


class Space(NamedTuple):
    order: np.ndarray  # the nodes by rank
    sums: np.ndarray  # their running totals
    shuffled: np.ndarray  # the nodes; those drawn in this trial come first
    attacked_in: np.ndarray  # the last trial in which each node was attacked
    keys: np.ndarray  # the attacked nodes' weights and positions, descending
    path: np.ndarray
    inner: np.ndarray
    spare: np.ndarray
    totals: np.ndarray
    best: np.ndarray
    sets: np.ndarray


class Peer:
    """The problem of `mcbench.run(attack="varying", snr=1, **case)`."""

    def __init__(self, nodes=50, **limits):
        scenario = Scenario(Settings(attack="varying", nodes=nodes, snr=1, **limits))
        attack, self.graph, constraint = scenario.instances, scenario.graph, scenario.constraint
        self.sizes, self.attacked = constraint.max_nodes, attack.members[:, 0].astype(np.int32)
        sigmas = attack.sigmas(scenario.onrs[0], nodes)
        self.shifts = np.float32(np.linalg.norm(attack.outliers, axis=1) / sigmas[:, None])
        matrix, sizes = self.graph.adjacency, np.arange(self.sizes + 1)
        degrees = self.graph.degrees.astype(int) * (constraint.max_degree is not None)
        spacing = (np.arange(FIRST_ENTRY, LAST_ENTRY + 1, dtype=np.int32) << 16).view(np.float32)
        rule = SizeRule.power(FRAMES * sizes[1:])
        self.problem = Problem(
            matrix.astype(bool).toarray() if nodes <= DENSE_NODES else np.zeros((0, 0), bool),
            matrix.indptr.astype(np.uint32),
            matrix.indices.astype(np.uint32),
            degrees - degrees.min(),
            (constraint.max_degree or 0) - sizes * degrees.min(),
            np.float32(special.chdtri(FRAMES, -np.expm1(-spacing.astype(float)))),
            np.float32(1 / np.maximum(np.arange(nodes + 1), 1)),
            rule.centre,
            rule.rest,
        )

    def workspace(self):
        nodes, levels = self.graph.nodes, self.sizes + 1
        return Space(
            np.zeros(nodes, np.uint32),
            np.zeros(nodes + 1),
            np.arange(nodes, dtype=np.uint32),
            np.full(nodes, -1),
            *(np.zeros(levels, int) for _ in range(4)),
            *(np.zeros(levels) for _ in range(2)),
            np.zeros((levels, self.sizes), np.uint32),
        )

    def best_values(self, weights):
        """[draws, sizes], for positive weights."""
        space, values = self.workspace(), []
        for draw in weights:
            space.order[:] = np.argsort(-draw)
            space.sums[1:] = np.cumsum(draw[space.order])
            search(self.problem, space, 0, len(draw), 0)
            values.append(np.where(space.best[1:] < 0, -np.inf, space.best[1:]))
        return np.array(values)

    def kernel(self):
        """The function that runs trials, and its tables."""
        return _trials, self.problem

    def compile_seconds(self):
        """Of the first call in this process; None afterwards."""
        start, fresh = time.perf_counter(), not self.kernel()[0].signatures
        self.run(1)
        return time.perf_counter() - start if fresh else None

    def run(self, trials):
        """So many trials of the null and of the attack; the mean error and its standard error."""
        chunk = int(np.clip(trials // (16 * cores()), 1, 100_000))

        kernel, problem = self.kernel()

        def work(starts):
            space = self.workspace()
            statistics, errors = np.zeros((2, BINS), int), np.zeros((2, 2 * self.sizes + 1), int)
            for start in starts:
                for on in (0, 1):
                    ids = on * trials + start, on * trials + min(start + chunk, trials)
                    attack = self.attacked, self.shifts, on * self.attacked.shape[1]
                    kernel(*ids, problem, space, *attack, statistics[on], errors[on])
            return errors[1]

        counts = sum(in_threads(work, range(0, trials, chunk), cores()))
        return metrics.mean(np.arange(len(counts)), counts)


@numba.extending.intrinsic
def _bitcast(context, value, kind):
    def emit(context, builder, signature, arguments):
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return kind.instance_type(value, kind), emit


@quick
def _words(trial, place):
    """Two of 32 random bits, by SplitMix64."""
    z = uint64(trial << 22 | place + 1) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    z ^= z >> uint64(31)
    return uint32(z), uint32(z >> uint64(32))


@quick
def _uniform(word):
    return (float32(word) + float32(0.5)) * float32(2.0**-32)


@quick
def _log(x):
    """To float32 accuracy, by the series of artanh, which is quicker than the library."""
    bits = _bitcast(x, int32)
    exponent = int32(int32(bits - 0x3F3504F3) >> 23)
    mantissa = _bitcast(int32(bits - (exponent << 23)), float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    q = s * s
    series = float32(2) + q * (float32(2 / 3) + q * (float32(2 / 5) + q * float32(2 / 7)))
    return float32(exponent) * float32(np.log(2)) + s * series


@quick
def _attacked_weight(trial, row, shift):
    (u, v), (turn, _) = _words(trial, 2 * row), _words(trial, 2 * row + 1)
    log_u = _log(_uniform(u))
    parallel = np.sqrt(abs(log_u + log_u)) * np.cos(float32(np.pi) * _uniform(turn))
    noise = float32(-2) * (log_u + _log(_uniform(v)))
    return abs(shift * (shift + parallel + parallel) + noise)


@quick
def _draw_attacked(space, trial, attacked, shifts, count):
    """Keys that sort as the weights do, and hold the node."""
    keys = space.keys
    keys[count] = -1
    for row in range(count):
        weight = _attacked_weight(trial, row, shifts[row])
        key = _bitcast(weight, int32) << 32 | attacked[row]
        for place in range(row):
            keys[place], key = max(keys[place], key), min(keys[place], key)
        keys[row] = key


@quick
def _next_clean(problem, space, trial, attacked, stream):
    """A key. `stream` holds the clean nodes left, the places used, and −log(1 − tail) so far."""
    left, used, spacing = stream
    if left == 0:
        return -1, stream
    shuffled = space.shuffled
    while True:
        u, v = _words(trial, 1024 + used)
        here = uint64(used)
        there = here + (uint64(v) * uint64(len(shuffled) - used) >> uint64(32))
        node = shuffled[there]
        shuffled[there], shuffled[here] = shuffled[here], node
        used += 1
        if attacked == 0 or space.attacked_in[node] != trial:
            break
    spacing -= _log(_uniform(u)) * problem.reciprocals[uint64(left)]
    bits = _bitcast(spacing, int32)
    entry = uint64(min(max(bits >> 16, FIRST_ENTRY), LAST_ENTRY - 1) - FIRST_ENTRY)
    low, high = problem.quantiles[entry], problem.quantiles[entry + uint64(1)]
    weight = low + (high - low) * float32(bits & 0xFFFF) * float32(2.0**-16)
    return _bitcast(weight, int32) << 32 | node, (left - 1, used, spacing)


@quick
def _linked(problem, u, v):
    if len(problem.dense):
        return problem.dense[u, v]
    found = False
    for place in range(problem.starts[u], problem.starts[u + 1]):
        found |= problem.neighbours[place] == v
    return found


@quick
def search(problem, space, trial, ranked, attacked):
    """Depth first over the nodes in descending order; the next nodes in it bound what is left."""
    order, sums, _, _, keys, path, inner, spare, totals, best, sets = space
    nodes, merged = len(order), 0
    clean, stream = _next_clean(problem, space, trial, attacked, (nodes - attacked, 0, float32(0)))
    for size in range(1, len(best)):
        depth, rank, best[size], spare[0] = 0, 0, -1.0, problem.spare_degree[size]
        while depth >= 0 and spare[0] >= 0:
            end, level = rank + size - depth, uint64(depth)
            while ranked < min(end, nodes):
                key = max(clean, keys[uint64(merged)])
                if key == clean:
                    clean, stream = _next_clean(problem, space, trial, attacked, stream)
                else:
                    merged += 1
                order[uint64(ranked)] = key & 0xFFFFFFFF
                sums[uint64(ranked + 1)] = sums[uint64(ranked)] + _bitcast(
                    int32(key >> 32), float32
                )
                ranked += 1
            before = totals[level] - sums[uint64(rank)]
            if end > nodes or before + sums[uint64(end)] <= best[size]:
                depth -= 1
                rank = path[uint64(max(depth, 0))] + 1
                continue
            node, edges = order[uint64(rank)], inner[level]
            left = spare[level] - problem.excess[node]
            for earlier in range(depth):
                edges += _linked(problem, order[uint64(path[earlier])], node)
            if edges <= MAX_INNER_EDGES and left >= 0:
                path[level], total = rank, before + sums[uint64(rank + 1)]
                if depth + 1 < size:
                    depth += 1
                    level = uint64(depth)
                    inner[level], spare[level], totals[level] = edges, left, total
                else:
                    best[size] = total
                    for place in range(size):
                        sets[size, place] = order[uint64(path[place])]
                    if rank == depth:  # the heaviest nodes themselves
                        break
            rank += 1


@quick
def _chosen_size(best, centre, rest):
    chosen, highest = 1, -1e30
    for row in range(len(centre)):
        distance = np.sqrt(float32(max(best[row + 1], 0))) - centre[row]
        knot = _log(float32(distance / 4 + np.sqrt(1 + distance * distance / 16)))
        place = min(max((knot - FIRST_KNOT) / KNOT_STEP, 0), rest.shape[1] - 1.001)
        low, high = rest[row, int(place)], rest[row, int(place) + 1]
        score = max(distance, 0) ** 2 / 2 + low + (high - low) * (place - int(place))
        if score > highest and best[row + 1] >= 0:
            chosen, highest = row + 1, score
    return chosen


@quick
def _trials(start, stop, problem, space, attacked, shifts, count, statistics, errors):
    """`count` nodes are attacked: all of an instance's, or none."""
    for trial in range(start, stop):
        instance = uint32(trial) % uint32(len(attacked))
        for node in attacked[instance]:
            space.attacked_in[uint32(node)] = trial
        _draw_attacked(space, trial, attacked[instance], shifts[instance], count)
        search(problem, space, trial, 0, count)
        size, hits = _chosen_size(space.best, problem.centre, problem.rest), 0
        for place in range(size):
            hits += space.attacked_in[space.sets[size, place]] == trial
        statistics[min(int(space.best[size] * 128), BINS - 1)] += 1
        errors[size + attacked.shape[1] - 2 * hits] += 1


class ConnectedPeer:
    """The problem of `mcbench.run(attack="varying", constraint="connected", snr=1, **case)`.

    A trial draws every weight, takes seeds in falling order of weight, and grows the connected sets
    in which the seed is the heaviest node. It prunes by the sum so far plus the seed's weight for
    each node still to come.
    """

    def __init__(self, **case):
        case = {"attack": "varying", "constraint": "connected", "snr": 1} | case
        scenario = Scenario(Settings(**case))
        attack, self.graph = scenario.instances, scenario.graph
        self.sizes, self.attacked = scenario.constraint.max_nodes, np.int32(attack.members[:, 0])
        sigmas = attack.sigmas(scenario.onrs[0], self.graph.nodes)
        self.shifts = np.float32(np.linalg.norm(attack.outliers, axis=1) / sigmas[:, None])
        self.rows = np.uint32(self.graph.adjacency.indptr), np.uint32(self.graph.adjacency.indices)
        rule = SizeRule.power(FRAMES * np.arange(1, self.sizes + 1))
        self.rule = rule.centre, rule.rest

    def workspace(self):
        nodes, levels = self.graph.nodes, self.sizes + 1
        return Growing(
            np.zeros(-(-nodes // BLOCK) * BLOCK, np.float32),
            np.zeros(-(-nodes // BLOCK), np.float32),
            np.zeros(nodes, bool),
            np.zeros(nodes + 1, np.uint32),
            *(np.zeros(levels, int) for _ in range(2)),
            *(np.zeros(levels) for _ in range(2)),
            np.zeros(levels, np.uint32),
            np.zeros((levels, self.sizes), np.uint32),
        )

    def best_values(self, weights):
        """[draws, sizes], for positive weights."""
        space, values = self.workspace(), []
        for draw in weights:
            space.weights[: len(draw)] = draw
            connected_search(self.rows, space)
            values.append(np.where(space.best[1:] < 0, -np.inf, space.best[1:]))
        return np.array(values)

    compile_seconds, run = Peer.compile_seconds, Peer.run

    def kernel(self):
        return _connected_trials, (self.rows, self.rule)


class Growing(NamedTuple):
    weights: np.ndarray  # 0 for the padding, and for earlier seeds
    block_maxima: np.ndarray
    seen: np.ndarray  # whether a node is a member or in the frontier
    frontier: np.ndarray
    next: np.ndarray  # for each size of the growing set, its next place in the frontier
    end: np.ndarray
    totals: np.ndarray
    best: np.ndarray
    path: np.ndarray
    sets: np.ndarray


@quick
def _block_maximum(weights, block):
    bits = int32(0)  # positive floats sort as their bits do, and integer maxima vectorise
    for node in range(uint64(block * BLOCK), uint64((block + 1) * BLOCK)):
        bits = max(bits, _bitcast(weights[node], int32))
    return _bitcast(bits, float32)


@quick
def connected_search(rows, space):
    (starts, neighbours), largest = rows, len(space.best) - 1
    weights, maxima, seen, frontier, next_place, end, totals, best, path, sets = space
    for block in range(len(maxima)):
        maxima[block] = _block_maximum(weights, block)
    for size in range(largest + 1):
        best[size] = -1
    while True:
        block, heaviest = 0, float32(0)
        for other in range(len(maxima)):
            if maxima[other] > heaviest:
                block, heaviest = other, maxima[other]
        if heaviest == 0 or not _promising(best, 0, 0.0, heaviest):
            return
        seed = uint64(block * BLOCK)
        while weights[seed] != heaviest:
            seed += uint64(1)
        frontier[0], seen[seed], next_place[0], end[0], size = seed, True, 0, 1, 0
        while size >= 0:
            if next_place[size] == end[size]:
                for place in range(end[size - 1] if size else 0, end[size]):
                    seen[frontier[uint64(place)]] = False
                size -= 1
                continue
            node = path[size] = frontier[uint64(next_place[size])]
            next_place[size] += 1
            total = totals[size] + weights[node]
            if total > best[size + 1]:
                best[size + 1] = total
                for place in range(size + 1):
                    sets[size + 1, place] = path[place]
            if _promising(best, size + 1, total, heaviest):
                count = end[size]
                for place in range(starts[node], starts[node + 1]):
                    other = frontier[uint64(count)] = neighbours[uint64(place)]
                    new = (weights[other] > 0) & (not seen[other])
                    seen[other] |= new
                    count += new
                size += 1
                next_place[size], end[size], totals[size] = next_place[size - 1], count, total
        weights[seed] = 0
        maxima[block] = _block_maximum(weights, block)


@quick
def _promising(best, size, total, heaviest):
    for larger in range(len(best) - 1, size, -1):
        if total + (larger - size) * heaviest > best[larger]:
            return True
    return False


@quick
def _connected_trials(start, stop, problem, space, attacked, shifts, count, statistics, errors):
    """As `_trials`."""
    (rows, rule), weights = problem, space.weights
    for trial in range(start, stop):
        instance = uint32(trial) % uint32(len(attacked))
        for node in range(len(space.seen)):
            u, v = _words(trial, 1024 + node)
            weights[node] = abs(float32(-2) * _log(_uniform(u) * _uniform(v)))
        for row in range(count):
            weights[attacked[instance, row]] = _attacked_weight(trial, row, shifts[instance, row])
        connected_search(rows, space)
        size, hits = _chosen_size(space.best, *rule), 0
        for place in range(size):
            for node in attacked[instance]:
                hits += node == space.sets[size, place]
        statistics[min(int(space.best[size] * 128), BINS - 1)] += 1
        errors[size + attacked.shape[1] - 2 * hits] += 1
