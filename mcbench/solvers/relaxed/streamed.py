"""The iteration of `primal_dual` for a CPU, which XLA runs ten times slower.

Each lane of a vector register works on one problem, and takes the next as soon as that has
converged. No lane reads another, so no answer depends on company.
"""

import logging
import math
import time
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mcbench.engine.threads import check_stop
from mcbench.solvers.compiling import LANES, compiled, inner, lane_rows, saying_if_it_compiles
from mcbench.solvers.relaxed.lanes import (
    Lanes,
    absolute,
    everywhere,
    load,
    sqrt,
    store,
    where,
)
from mcbench.solvers.relaxed.primal_dual import MAX_ITERATIONS, PHASES, TOLERANCE, PrimalDual
from mcbench.solvers.relaxed.relaxation import Relaxation

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2.0
_CALL_WORK = 10_000_000  # iterations × (nodes + edges), between two looks at Ctrl-C
# The rows of `_Space.numbers`. A round is the iterations between two tests.
_SIZE, _OFFSET, _SIZE_PRICE, _THRESHOLD, _DEGREE_PRICE, _FIRST_DEGREE_PRICE = range(6)
_INDEX, _ROUND, _AGE, _CONVERGED, _NUMBERS = range(6, 11)


class _Problem(NamedTuple):
    ends: np.ndarray  # [edges, 2]
    starts: np.ndarray  # of each node's entries in the next two
    edge: np.ndarray
    sign: np.ndarray
    node_step: np.ndarray
    degrees: np.ndarray  # less their mean; zeros with no limit on them
    rounds: np.ndarray  # for each age, the iterations until the next test; 0 gives up
    tick: int  # divides every round
    hinge: bool
    quadratic: bool
    mean_step: np.float32
    edge_step: np.float32
    degree_step: np.float32
    mean_degree: np.float32
    max_degree: np.float32
    budget: np.float32
    tolerance: np.float32


class _Space(NamedTuple):
    """[rows, LANES] each. The `first` ones are the round's start, which anchors it."""

    gain: np.ndarray
    x: np.ndarray
    first_x: np.ndarray
    node_values: np.ndarray
    prices: np.ndarray
    first_prices: np.ndarray
    edge_values: np.ndarray
    numbers: np.ndarray


class _Queue(NamedTuple):
    """Problems are numbered by draw, and then by size."""

    weights: np.ndarray  # [draws, nodes]
    spread: np.ndarray  # [draws]
    x: np.ndarray  # [problems, nodes]
    converged: np.ndarray  # [problems]
    in_lane: np.ndarray  # [LANES] a problem, or −1


class Streamed:
    def __init__(self, relaxation: Relaxation) -> None:
        self.possible, self.announced = relaxation.possible, False
        steps, phases = PrimalDual.of(relaxation), PHASES[relaxation.form]
        by_node, node_step = relaxation.incidence.T.tocsr(), np.ravel(steps.node_step)
        rounds = np.zeros(MAX_ITERATIONS + max(phase.between_tests for phase in phases), np.int32)
        for phase in reversed(phases):
            rounds[: phase.until] = phase.between_tests
        limited = steps.degrees is not None
        self.problem = _Problem(
            ends=relaxation.incidence.indices.reshape(-1, 2).astype(np.uint32),
            starts=by_node.indptr.astype(np.uint32),
            edge=by_node.indices.astype(np.uint32),
            sign=by_node.data.astype(np.float32),
            node_step=node_step,
            degrees=np.zeros_like(node_step) if steps.degrees is None else np.ravel(steps.degrees),
            rounds=rounds,
            tick=math.gcd(*(phase.between_tests for phase in phases)),
            hinge=steps.form == "hinge",
            quadratic=steps.form == "quadratic",
            mean_step=node_step.mean(),
            edge_step=np.float32(steps.edge_step),
            degree_step=np.float32(steps.degree_step),
            mean_degree=np.float32(steps.mean_degree if limited else 0),
            max_degree=np.float32(steps.max_degree),
            budget=np.float32(steps.budget),
            tolerance=np.float32(TOLERANCE),
        )
        with saying_if_it_compiles("Compiling the relaxations takes about 3 s, once for all runs."):
            self(np.zeros((len(node_step), 0)))

    def __call__(self, weights: Float[np.ndarray, "nodes draws"]) -> tuple[np.ndarray, np.ndarray]:
        """As `PrimalDual` gives them."""
        weights = np.array(weights.T, np.float32, order="C")
        (draws, nodes), sizes, edges = weights.shape, len(self.possible), len(self.problem.ends)
        queue = _Queue(
            weights,
            np.maximum(weights.std(axis=1), np.float32(1e-30)),
            np.zeros((draws * sizes, nodes), np.float32),
            np.tile(~self.possible, draws),
            np.full(LANES, -1),
        )
        _start(self.problem, queue)
        lengths = [nodes] * 4 + [edges] * 3 + [_NUMBERS]
        space = _Space(*(lane_rows(length, np.float32) for length in lengths))
        iterations, clock, waiting = max(_CALL_WORK // (nodes + edges), 1), 0, 0
        began = time.monotonic()
        while waiting >= 0:
            check_stop()
            if clock and (seconds := time.monotonic() - began) > _QUIET_SECONDS:
                self._announce(queue, seconds / clock)
            waiting = _advance(self.problem, space, queue, waiting, clock, iterations)
            clock += iterations
        return queue.x.reshape(draws, sizes, nodes).T, queue.converged.reshape(draws, sizes).T

    def _announce(self, queue: _Queue, iteration_seconds: float) -> None:
        """Once: the engine has no estimate of its own until a first call ends."""
        if self.announced:
            return
        self.announced = True
        turns = math.ceil((~queue.converged).sum() / LANES)
        log.info(
            "Relaxations are slow on this graph: the first %d draws may take up to %.0f s. "
            "`exact` needs none.",
            len(queue.weights),
            turns * MAX_ITERATIONS * iteration_seconds,
        )


@compiled
def _start(problem: _Problem, queue: _Queue) -> None:
    """From the k heaviest nodes, which are the answer wherever they meet the constraints."""
    for draw in range(len(queue.weights)):
        weights, sizes = queue.weights[draw], len(queue.x) // len(queue.weights)
        used, degree = 0, 0.0
        for row in range(min(sizes, len(weights))):
            number = draw * sizes + row
            x, before = queue.x[number], queue.x[number - min(row, 1)]
            chosen, heaviest = 0, -np.inf
            for node in range(len(weights)):
                x[node] = before[node]
                weight = weights[node] if x[node] == 0 else -np.inf
                chosen, heaviest = (node if weight > heaviest else chosen), max(weight, heaviest)
            x[chosen] = 1
            for entry in range(problem.starts[chosen], problem.starts[chosen + 1]):
                ends = problem.ends[problem.edge[entry]]
                inside = int(x[ends[0]] * x[ends[1]])
                used += inside if problem.hinge else 1 - 2 * inside
            degree += problem.degrees[chosen] + problem.mean_degree
            if used <= problem.budget and degree < problem.max_degree + 0.5:
                queue.converged[number] = True


@compiled
def _advance(
    problem: _Problem, space: _Space, queue: _Queue, waiting: int, clock: int, iterations: int
) -> int:
    """Iterate for a moment. Returns the next problem that waits, or −1 once all are done."""
    for now in range(clock, clock + iterations):
        if now % problem.tick == 0:
            if now:
                _test(problem, space)
            busy = False
            for lane in range(LANES):
                if now == 0 or _ends_here(problem, space, queue, lane):
                    while waiting < len(queue.x) and queue.converged[waiting]:
                        waiting += 1
                    queue.in_lane[lane] = waiting if waiting < len(queue.x) else -1
                    _take_up(problem, space, queue, lane)
                    waiting += 1
                busy |= queue.in_lane[lane] >= 0
            if not busy:
                return -1
            _anchor(space)
        _step(problem, space)
    return waiting


@inner
def _ends_here(problem: _Problem, space: _Space, queue: _Queue, lane: int) -> bool:
    """At the end of a round, either begin another or hand in the answer."""
    numbers, number = space.numbers, queue.in_lane[lane]
    if number < 0 or numbers[_INDEX, lane] < numbers[_ROUND, lane]:
        return False
    numbers[_AGE, lane] += numbers[_ROUND, lane]
    numbers[_INDEX, lane], numbers[_ROUND, lane] = 0, problem.rounds[int(numbers[_AGE, lane])]
    queue.converged[number] = numbers[_CONVERGED, lane] > 0
    if numbers[_ROUND, lane] and not queue.converged[number]:
        return False
    for node in range(len(space.x)):
        queue.x[number, node] = space.x[node, lane]
    return True


@inner
def _take_up(problem: _Problem, space: _Space, queue: _Queue, lane: int) -> None:
    """A lane with no problem holds zeros."""
    for edge in range(len(space.prices)):
        space.prices[edge, lane] = 0
    for node in range(len(space.x)):
        space.x[node, lane] = space.gain[node, lane] = 0
    for row in range(_NUMBERS):
        space.numbers[row, lane] = 0
    number = queue.in_lane[lane]
    if number < 0:
        return
    sizes = len(queue.x) // len(queue.weights)
    draw, row = number // sizes, number % sizes
    weights, x, spread = queue.weights[draw], queue.x[number], queue.spread[draw]
    kth = np.float32(np.inf)
    for node in range(len(x)):
        if x[node] > 0:
            kth = min(kth, weights[node])
    for node in range(len(x)):
        space.x[node, lane], space.gain[node, lane] = x[node], (weights[node] - kth) / spread
    space.numbers[_SIZE, lane], space.numbers[_OFFSET, lane] = row + 1, (row + 1) * kth / spread
    space.numbers[_ROUND, lane] = problem.rounds[0]


@inner
def _anchor(space: _Space) -> None:
    numbers, fresh = space.numbers, load(space.numbers, _INDEX) < 1
    for first, now in (space.first_x, space.x), (space.first_prices, space.prices):
        for row in range(len(now)):
            store(first, row, where(fresh, load(now, row), load(first, row)))
    price = where(fresh, load(numbers, _DEGREE_PRICE), load(numbers, _FIRST_DEGREE_PRICE))
    store(numbers, _FIRST_DEGREE_PRICE, price)


@inner
def _step(problem: _Problem, space: _Space) -> None:
    numbers, index = space.numbers, load(space.numbers, _INDEX)
    size, degree_price = load(numbers, _SIZE), load(numbers, _DEGREE_PRICE)
    usual = index + 1 < load(numbers, _ROUND)
    reach = where(usual, 1.8 if problem.quadratic else 2.0, 1)
    mix = reach, where(usual, (0 if problem.quadratic else 1) / (index + 2), 0)
    store(numbers, _INDEX, index + 1)

    for node in range(len(space.x)):
        step = problem.node_step[node] * _net_gain(problem, space, node, degree_price)
        store(space.node_values, node, load(space.x, node) + step)
    size_price = _size_price(problem, space)
    over_degree = problem.mean_degree * size - problem.max_degree
    for node in range(len(space.x)):
        moved = load(space.node_values, node) - problem.node_step[node] * size_price
        old, new = load(space.x, node), min(max(moved, 0), 1)
        store(space.node_values, node, 2 * new - old)
        store(space.x, node, _mixed(mix, load(space.first_x, node), old, new))
        over_degree += problem.degrees[node] * (2 * new - old)
    new = max(degree_price + problem.degree_step * over_degree, 0)
    first = load(numbers, _FIRST_DEGREE_PRICE)
    store(numbers, _DEGREE_PRICE, _mixed(mix, first, degree_price, new))

    squares, inverse_step = everywhere(0), 1 / problem.edge_step
    for edge in range(len(space.prices)):
        value = load(space.prices, edge) * inverse_step + _across(problem, space.node_values, edge)
        store(space.edge_values, edge, value)
        squares += value * value
    share = max(1 - sqrt(problem.budget / max(squares, 1e-30)), 0)
    threshold = everywhere(0) if problem.quadratic else _threshold(problem, space)
    for edge in range(len(space.prices)):
        value = load(space.edge_values, edge)
        if problem.quadratic:
            outside = value * share
        elif problem.hinge:
            outside = min(max(value - 1, 0), threshold)
        else:
            outside = min(max(value, 0 - threshold), threshold)
        first, old = load(space.first_prices, edge), load(space.prices, edge)
        store(space.prices, edge, _mixed(mix, first, old, outside * problem.edge_step))


@inner
def _mixed(mix: tuple, first: Lanes, old: Lanes, new: Lanes) -> Lanes:
    reach, anchor = mix
    return anchor * first + (1 - anchor) * (old + reach * (new - old))


@inner
def _net_gain(problem: _Problem, space: _Space, node: int, degree_price: Lanes) -> Lanes:
    gain = load(space.gain, node) - problem.degrees[node] * degree_price
    for entry in range(problem.starts[node], problem.starts[node + 1]):
        gain -= problem.sign[entry] * load(space.prices, problem.edge[entry])
    return gain


@inner
def _across(problem: _Problem, x: np.ndarray, edge: int) -> Lanes:
    one, other = load(x, problem.ends[edge, 0]), load(x, problem.ends[edge, 1])
    return one + other if problem.hinge else one - other


@inner
def _charged(problem: _Problem, value: Lanes) -> Lanes:
    return max(value - 1, 0) if problem.hinge else absolute(value)


@inner
def _size_price(problem: _Problem, space: _Space) -> Lanes:
    """That projects the nodes' values on the box with Σx = k."""
    price, low, high = load(space.numbers, _SIZE_PRICE), everywhere(-np.inf), everywhere(np.inf)
    for _ in range(4):
        surplus, slope = 0 - load(space.numbers, _SIZE), everywhere(0)
        for node in range(len(space.x)):
            moved = load(space.node_values, node) - problem.node_step[node] * price
            surplus += min(max(moved, 0), 1)
            slope += where((moved > 0) & (moved < 1), problem.node_step[node], 0)
        low, high = where(surplus > 0, price, low), where(surplus < 0, price, high)
        newton = price + surplus / where(slope > 0, slope, problem.mean_step)
        inside = (newton > low) & (newton < high) | (absolute(surplus) < 1e-4) | (high - low > 1e38)
        price = where(inside, newton, (low + high) / 2)
    store(space.numbers, _SIZE_PRICE, price)
    return price


@inner
def _threshold(problem: _Problem, space: _Space) -> Lanes:
    """That projects the edges' values on a linear budget."""
    if problem.budget == 0:
        return everywhere(np.inf)
    threshold = load(space.numbers, _THRESHOLD)
    for _ in range(3):
        total, count = everywhere(0), everywhere(0)
        for edge in range(len(space.prices)):
            charged = _charged(problem, load(space.edge_values, edge))
            total += where(charged > threshold, charged, 0)
            count += where(charged > threshold, 1, 0)
        threshold = max((total - problem.budget) / max(count, 1), 0)
    store(space.numbers, _THRESHOLD, threshold)
    return threshold


@inner
def _test(problem: _Problem, space: _Space) -> None:
    numbers, budget = space.numbers, everywhere(problem.budget)
    size, offset = load(numbers, _SIZE), load(numbers, _OFFSET)
    size_price, degree_price = load(numbers, _SIZE_PRICE), load(numbers, _DEGREE_PRICE)
    used = edge_price = paid = value = total = everywhere(0)
    for edge in range(len(space.prices)):
        price, across = load(space.prices, edge), _across(problem, space.x, edge)
        if problem.quadratic:
            used, edge_price = used + across * across, edge_price + price * price
        else:
            used, edge_price = used + _charged(problem, across), max(edge_price, absolute(price))
            paid = paid + price if problem.hinge else paid
    if problem.quadratic:
        used, edge_price, budget = sqrt(used), sqrt(edge_price), sqrt(budget)

    over_degree = problem.mean_degree * size - problem.max_degree
    bound = paid + edge_price * budget - degree_price * over_degree + size_price * size
    for node in range(len(space.x)):
        x = load(space.x, node)
        bound += max(_net_gain(problem, space, node, degree_price) - size_price, 0)
        value, total = value + load(space.gain, node) * x, total + x
        over_degree += problem.degrees[node] * x
    violation = edge_price * max(used - budget, 0) + degree_price * max(over_degree, 0)
    violation += absolute(total - size) * (absolute(size_price) + absolute(offset) / size)
    allowed = problem.tolerance * max(absolute(value + offset), 0.1)
    converged = (absolute(bound - value) < allowed) & (violation < allowed)
    store(numbers, _CONVERGED, where(converged, 1, 0))
