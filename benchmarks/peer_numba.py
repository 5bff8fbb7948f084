"""A parallel branch and bound in Numba for `varying`, `spread`, 4 frames: a peer, not the product.

A trial does what one of `exact` does: it draws each node's weight from its own law, finds the
heaviest feasible set of every size, applies the size rule, and tallies the statistic and the hits.
The weights come from Numba's generator, or from one written by hand so that it vectorises.
"""

import time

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

SIZES, FRAMES, MAX_INNER_EDGES, BINS = 5, 4, 1, 2**16
POOL = 14  # about so many nodes pass the cutoff; the others are looked at only when these run out
FIRST_KNOT, KNOT_STEP = _KNOTS[0], _KNOTS[1] - _KNOTS[0]
# Without reference counts, which would cost more than the search; so these allocate nothing.
quick = njit(fastmath=True, error_model="numpy", nogil=True, _nrt=False, forceinline=True)


class Peer:
    """The instance of `mcbench.run(attack="varying", nodes=nodes, snr=1)`."""

    def __init__(self, nodes):
        scenario = Scenario(Settings(attack="varying", nodes=nodes, snr=1))
        attack, self.graph = scenario.instances, scenario.graph
        self.attacked = attack.members[0, 0].astype(np.int32)
        outliers = np.float32(attack.outliers[0] / attack.sigmas(scenario.onrs[0], nodes)[0])
        self.shifts = np.linalg.norm(outliers, axis=0)
        matrix = self.graph.adjacency
        dense = matrix.astype(bool).toarray() if nodes <= DENSE_NODES else np.zeros((0, 0), bool)
        self.links = dense, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        self.cutoff = np.float32(special.chdtri(FRAMES, min(POOL / nodes, 1)))
        rule = SizeRule.power(FRAMES * np.arange(1, SIZES + 1))
        self.rule = rule.centre, rule.rest

    def workspace(self):
        """The pool, the nodes by rank, their running sums, a path, the best values and sets."""
        nodes = self.graph.nodes
        by_node = np.zeros(nodes + 1, np.int64), np.zeros(nodes, np.int32), np.zeros(nodes + 1)
        path = np.zeros((2, SIZES + 1), np.int64), np.zeros(SIZES + 1)
        return *by_node, *path, np.zeros(SIZES + 1), np.zeros((SIZES + 1, SIZES), np.int32)

    def best_values(self, weights):
        """[draws, sizes], for positive weights."""
        space, values = self.workspace(), []
        for draw in np.float32(weights):
            search(draw, self.cutoff, self.links, space)
            values.append(space[-2][1:].copy())
        return np.array(values)

    def compile_seconds(self, by_hand):
        """Of the first call in this process; None afterwards."""
        start, fresh = time.perf_counter(), not TRIALS[by_hand].signatures
        self.run(1, by_hand)
        return time.perf_counter() - start if fresh else None

    def run(self, trials, by_hand):
        """So many trials of the null and of the attack; the mean error and its standard error."""
        chunk = max(min(2_000_000 // self.graph.nodes, trials // cores()), 1)

        def work(starts):
            weights, space = np.zeros(self.graph.nodes, np.float32), self.workspace()
            statistics, errors = np.zeros((2, BINS), int), np.zeros((2, 2 * SIZES + 1), int)
            problem = weights, self.cutoff, self.links, space, self.rule, self.attacked
            for start in starts:
                for on in (0, 1):
                    ids = on * trials + start, on * trials + min(start + chunk, trials)
                    TRIALS[by_hand](
                        *ids, *problem, self.shifts[: on * SIZES], statistics[on], errors[on]
                    )
            return errors[1]

        counts = sum(in_threads(work, range(0, trials, chunk), cores()))
        return metrics.mean(np.arange(len(counts)), counts)


@numba.extending.intrinsic
def _bitcast(context, value, kind):
    def emit(context, builder, signature, arguments):
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return kind.instance_type(value, kind), emit


@quick
def _uniforms(counter):
    """Two on (0, 1], by SplitMix64."""
    z = uint64(counter) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    z ^= z >> uint64(31)
    half, scale = float32(0.5), float32(2.0**-32)
    return (float32(uint32(z)) + half) * scale, (float32(uint32(z >> uint64(32))) + half) * scale


@quick
def _log(x):
    """To float32 accuracy, by the series of artanh: a call to the library would not vectorise."""
    bits = _bitcast(x, int32)
    exponent = int32(int32(bits - 0x3F3504F3) >> 23)
    mantissa = _bitcast(int32(bits - (exponent << 23)), float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    q = s * s
    series = float32(2) + q * (float32(2 / 3) + q * (float32(2 / 5) + q * float32(2 / 7)))
    return float32(exponent) * float32(np.log(2)) + s * series


@quick
def _draw_by_hand(trial, weights, attacked, shifts):
    first = trial * (len(weights) + 2 * SIZES) + 1
    for node in range(len(weights)):
        u, v = _uniforms(first + node)
        weights[node] = float32(-2) * _log(u * v)
    for row in range(len(shifts)):
        u, v = _uniforms(first + len(weights) + 2 * row)
        turn, _ = _uniforms(first + len(weights) + 2 * row + 1)
        along = np.sqrt(abs(2 * _log(u))) * np.cos(float32(np.pi) * turn)
        weights[attacked[row]] = shifts[row] * (shifts[row] + 2 * along) - 2 * _log(u * v)


@quick
def _draw_by_numba(trial, weights, attacked, shifts):
    for node in range(len(weights)):
        weights[node] = -2 * np.log(float32((1 - np.random.random()) * (1 - np.random.random())))
    for row in range(len(shifts)):
        weights[attacked[row]] = (shifts[row] + np.random.randn()) ** 2 + np.random.chisquare(3)


@quick
def _linked(links, u, v):
    dense, starts, neighbours = links
    if len(dense):
        return dense[uint32(u), uint32(v)]
    found = False
    for place in range(starts[u], starts[u + 1]):
        found |= neighbours[place] == v
    return found


@quick
def _fill(pool, weights, cutoff):
    """Keys that sort as the weights above the cutoff do, and hold the node; their number."""
    count = 0
    if len(weights) <= 256:  # branches would be mispredicted
        for node in range(len(weights)):
            pool[uint64(count)] = _bitcast(weights[node], int32) << 32 | node
            count += weights[node] > cutoff
    else:
        for node in range(len(weights)):
            if weights[node] > cutoff:
                pool[uint64(count)] = _bitcast(weights[node], int32) << 32 | node
                count += 1
    return count


@quick
def search(weights, cutoff, links, space):
    """Depth first over the nodes in descending order, which are ranked only as far as needed."""
    pool, order, sums, (path, inner), totals, best, sets = _unpacked(space)
    pooled, ranked, last = _fill(pool, weights, cutoff), 0, 2**63 - 1
    for size in range(1, SIZES + 1):
        depth, rank, best[size] = 0, 0, -1.0
        while depth >= 0:
            end = rank + size - depth
            while ranked < min(end, len(weights)):
                if ranked == pooled:
                    pooled = _fill(pool, weights, float32(-1))
                key = 0
                for place in range(pooled):
                    key = max(key, pool[place] if pool[place] < last else 0)
                last, order[ranked] = key, key & 0xFFFFFFFF
                sums[ranked + 1] = sums[ranked] + weights[key & 0xFFFFFFFF]
                ranked += 1
            if end > ranked or totals[depth] + sums[end] - sums[rank] <= best[size]:
                depth -= 1
                rank = path[max(depth, 0)] + 1
                continue
            edges = inner[depth]
            for level in range(depth):
                edges += _linked(links, order[path[level]], order[rank])
            if edges <= MAX_INNER_EDGES:
                path[depth], total = rank, totals[depth] + sums[rank + 1] - sums[rank]
                if depth + 1 < size:
                    depth += 1
                    inner[depth], totals[depth] = edges, total
                else:
                    best[size] = total
                    for level in range(size):
                        sets[size, level] = order[path[level]]
                    if rank == depth:  # the heaviest nodes themselves
                        break
            rank += 1


@quick
def _unpacked(space):
    pool, order, sums, steps, totals, best, sets = space
    return pool, order, sums, (steps[0], steps[1]), totals, best, sets


@quick
def _chosen_size(best, rule):
    centre, rest = rule
    chosen, highest = 1, -1e30
    for row in range(SIZES):
        distance = np.sqrt(float32(max(best[row + 1], 0))) - centre[row]
        knot = _log(float32(distance / 4 + np.sqrt(1 + distance * distance / 16)))
        place = min(max((knot - FIRST_KNOT) / KNOT_STEP, 0), rest.shape[1] - 1.001)
        low, high = rest[row, int(place)], rest[row, int(place) + 1]
        score = max(distance, 0) ** 2 / 2 + low + (high - low) * (place - int(place))
        if score > highest and best[row + 1] >= 0:
            chosen, highest = row + 1, score
    return chosen


def _trials_with(draw):
    @quick
    def trials(
        start, stop, weights, cutoff, links, space, rule, attacked, shifts, statistics, errors
    ):
        best, sets = space[-2], space[-1]
        for trial in range(start, stop):
            draw(trial, weights, attacked, shifts)
            search(weights, cutoff, links, space)
            size, hits = _chosen_size(best, rule), 0
            for level in range(size):
                for row in range(SIZES):
                    hits += sets[size, level] == attacked[row]
            statistics[min(int(best[size] * 128), BINS - 1)] += 1
            errors[size + SIZES - 2 * hits] += 1

    return trials


TRIALS = {True: _trials_with(_draw_by_hand), False: _trials_with(_draw_by_numba)}
