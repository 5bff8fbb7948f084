"""Makes the built-in detectors, which are CUSUM charts of the nodes' readings."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.errors import InputError
from mcbench.ops.arrays import barrier, column_sums, floats, larger, on_cpu, pytree, static
from mcbench.ops.top import heaviest, over_rows
from mcbench.simulation.measurements.linear import LinearMeters
from mcbench.solvers.exact.cascade import on_host
from mcbench.solvers.sets import HostSolver
from mcbench.studies.delay.lanes import Lanes, Watch, running_maximum
from mcbench.studies.delay.streams import Stream, WhiteFrames, signals_at
from mcbench.studies.detection.scenario import Scenario

_BOUND_SLACK = 1 + 1e-4  # covers the rounding of a sum, and near ties among the heaviest charts


@pytree
class Charts:
    """Keeps a CUSUM for each node and sign, W ← max(0, W ± μz − μ²/2), and sums the heaviest.

    Its outputs are that sum and, if it `shows` them, the higher chart of each node.
    """

    to_scores: Any  # maps the meters' readings to a standard score for each node, or is None
    nodes: int = static()
    summed: int = static()  # so many of the nodes' charts
    shows: bool = static()
    signs: tuple[int, ...] = static(default=(1, -1))

    def first_state(self, lanes: int) -> np.ndarray:
        """Return the charts before the first frame."""
        return np.zeros((len(self.signs), self.nodes, lanes), np.float32)

    def __call__(self, charts: Array, readings: Array, is_new: Array, shift: Array) -> tuple:
        if self.to_scores is not None:
            readings = barrier((self.to_scores @ readings.swapaxes(0, 1)).swapaxes(0, 1))
        slopes, drift = barrier((floats(self.signs)[:, None, None] * shift, shift**2 / 2))

        is_only_peak = self.summed == 1 and not self.shows

        def frame(charts: Array, scores: Array) -> tuple[Array, Array]:
            charts = barrier(larger(charts + (slopes * scores - drift), 0.0))
            if is_only_peak:  # then no node's chart need be written out
                return charts, barrier(over_rows(larger, charts.reshape(-1, charts.shape[2])))
            return charts, larger(charts[0], charts[-1])

        charts = jnp.where(is_new, 0.0, charts)
        charts, higher = lax.scan(frame, charts, readings, unroll=is_only_peak or not on_cpu())
        if is_only_peak:
            return charts, (higher, None)
        higher = barrier(higher).swapaxes(0, 1)
        return charts, (self._statistic(higher), higher if self.shows else None)

    def _statistic(self, charts: Float[Array, "nodes frames lanes"]) -> Array:
        """Return the sum of the heaviest charts in each frame."""
        if self.summed == 1:
            return over_rows(larger, charts)
        if self.summed >= self.nodes:
            return column_sums(charts)
        return column_sums(heaviest(barrier(charts), self.summed).value)


@dataclass(kw_only=True)
class _ExactWatch(Watch):
    """Searches for the heaviest feasible set, in the frames where that could be a record."""

    solver: HostSolver

    def statistics(self, lanes: Lanes) -> np.ndarray:
        bounds = super().statistics(lanes) * np.float32(_BOUND_SLACK)
        statistics = np.full(bounds.shape, -np.inf, np.float32)
        rising = np.flatnonzero(lanes.busy & ~(bounds.max(axis=0) <= lanes.floors))
        bounds, floors = bounds[:, rising].T, lanes.floors[rising]
        values = np.where(np.isnan(bounds), np.nan, -np.inf)
        # The bounds' own records go first. Their values then rule out most other frames.
        for earlier in bounds, values:
            is_open = (bounds > running_maximum(floors, earlier)[:, :-1]) & (values == -np.inf)
            if is_open.any():
                row, place = np.nonzero(is_open)
                sets = self.solver.solve(lanes.charts_at(place, rising[row]).T)
                values[is_open] = sets.value.max(axis=0)
                np.add.at(lanes.unproved, rising[row], sets.flags["unproved"])
        statistics[:, rising] = values.T
        return statistics


def built_in_watch(
    name: str, kind: str, scenario: Scenario, stream: Stream, design_snr: float
) -> Watch:
    """Return `max`, `sum`, `topk` or `exact` on a stream. Under attack it names its suspects."""
    nodes, meters = scenario.graph.nodes, scenario.meters
    to_scores = meters.to_scores if isinstance(meters, LinearMeters) else None
    if to_scores is None and stream.width != nodes:
        raise InputError(
            f"{name} keeps a chart for each of the {nodes:,} nodes, but the measurement returns "
            f"{stream.width:,} readings. Give H as the measurement, or a detector of your own."
        )
    size = min(scenario.constraint.max_nodes, nodes)
    summed = {"max": 1, "sum": nodes}.get(kind, size)
    names = stream.signals is not None and scenario.instances.on_meters is None
    common: dict[str, Any] = {
        "name": name,
        "stream": stream,
        "chart": Charts(to_scores, nodes, summed, shows=names or kind == "exact"),
        "tunings": np.sqrt([design_snr]),
    }
    if kind != "exact":
        suspects = partial(_highest_charts, min(summed, size))
        return Watch(suspects=suspects if names else None, **common)
    solver = on_host(scenario.plant.family(scenario.constraint))
    assert solver.prepare is not None
    suspects = partial(_heaviest_set, solver)
    return _ExactWatch(
        solver=solver, prepare=solver.prepare, suspects=suspects if names else None, **common
    )


def oracle_watch(name: str, scenario: Scenario, snr: float, onset: int | None) -> Watch:
    """Return the CUSUM of the attack's log-likelihood ratio; under the null if `onset` is None.

    That ratio is of the attack's last frame, which lasts. In Gaussian noise it depends on the
    readings only through one normal, so the stream draws nothing else.
    """
    meters, colour = scenario.meters, scenario.colour
    if not scenario.noise.gaussian or not isinstance(meters, LinearMeters | None):
        raise InputError(
            f"{name} knows the likelihood only of linear readings in Gaussian noise. Leave it out."
        )
    count, frames = len(scenario.instances), scenario.settings.frames
    signals = signals_at(scenario, snr)
    lasting = signals[frames - 1 :: frames].T
    if meters is not None:
        filters = meters.weighted(lasting.toarray())
    elif colour.is_white:
        filters = lasting
    else:
        filters = colour.node_whitener @ (colour.node_whitener @ lasting)
    rows = sparse.csr_array(filters.T)[np.repeat(np.arange(count), frames)]
    matches = signals.multiply(rows).sum(axis=1).reshape(count, frames)
    deflections = np.sqrt(matches[:, -1])
    if not deflections.all():
        raise InputError(f"The attack's last frame changes no reading, so {name} has no chart.")

    stream = Stream(1, WhiteFrames(1), count)
    chart = Charts(None, nodes=1, summed=1, shows=onset is not None, signs=(1,))
    if onset is None:
        return Watch(name=name, stream=stream, chart=chart, tunings=deflections)
    means = sparse.csr_array((matches / deflections[:, None]).reshape(-1, 1))
    stream, attacked = replace(stream, signals=means, onset=onset), scenario.instances.members
    suspects = None if scenario.instances.on_meters else partial(_attacked_set, attacked[:, -1])
    return Watch(name=name, stream=stream, chart=chart, tunings=deflections, suspects=suspects)


def _highest_charts(count: int, charts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Name the nodes with the highest charts, as far as those are above zero."""
    return _above_zero(charts, np.argpartition(-charts, count - 1, axis=1)[:, :count])


def _heaviest_set(solver: HostSolver, charts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Name the nodes of the heaviest feasible set whose charts are above zero."""
    sets = solver.solve(charts.T)
    return _above_zero(charts, sets.members[sets.value.argmax(axis=0), :, np.arange(len(charts))])


def _attacked_set(sets: np.ndarray, charts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Name the nodes that each run's instance holds in the end."""
    return sets[runs % len(sets)]


def _above_zero(charts: np.ndarray, members: np.ndarray) -> Int[np.ndarray, "frames width"]:
    """Put −1 in place of each named node whose chart is zero, since nothing speaks against it."""
    return np.where(np.take_along_axis(charts, members, axis=1) > 0, members, -1)
