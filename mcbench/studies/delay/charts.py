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
from mcbench.ops.arrays import barrier, column_sums, floats, larger, pytree, static
from mcbench.ops.top import over_rows
from mcbench.simulation.measurements.linear import LinearMeters
from mcbench.solvers.exact.cascade import on_host
from mcbench.solvers.sets import HostSolver
from mcbench.studies.delay.lanes import LaneInputs, Lanes, Watch, running_maximum
from mcbench.studies.delay.streams import Stream, WhiteFrames, signals_at
from mcbench.studies.detection.scenario import Scenario

_BOUND_SLACK = 1 + 1e-4  # covers the rounding of a sum
_CUT_SPARE = 1.5


@pytree
class Charts:
    """Keeps a CUSUM for each node and sign, W ← max(0, W ± μz − μ²/2), and sums the heaviest.

    Its outputs are that sum or a bound on it and, if it `shows` them, each node's higher chart.
    """

    to_scores: Any  # maps the meters' readings to a standard score for each node, or is None
    nodes: int = static()
    summed: int = static()  # so many of the nodes' charts
    shows: bool = static()
    is_unrolled: bool = static()  # which is quicker to run, and slower to compile
    signs: tuple[int, ...] = static(default=(1, -1))

    def first_state(self, lanes: int) -> np.ndarray:
        """Return the charts before the first frame."""
        return np.zeros((len(self.signs), self.nodes, lanes), np.float32)

    def __call__(self, charts: Array, readings: Array, is_new: Array, lanes: LaneInputs) -> tuple:
        """Take the CUSUM charts through some frames; return them with each frame's statistic."""
        if self.to_scores is not None:
            readings = barrier((self.to_scores @ readings.swapaxes(0, 1)).swapaxes(0, 1))
        shift = lanes.tuning
        slopes, drift = barrier((floats(self.signs)[:, None, None] * shift, shift**2 / 2))

        def frame(charts: Array, scores: Array) -> tuple[Array, tuple]:
            """Update the charts with one frame's scores, and return them with the frame's outputs.

            Those are the statistic and, if it `shows` them, each node's higher chart of the two
            signs.
            """
            charts = barrier(larger(charts + (slopes * scores - drift), 0.0))
            if self.summed == 1 and not self.shows:  # then no node's chart need be written out
                peak = over_rows(larger, charts.reshape(-1, charts.shape[2]))
                return charts, (barrier(peak), None)
            higher = larger(charts[0], charts[-1])  # each use works it out again, which is quicker
            return charts, (self._statistic(higher, lanes.floors), higher if self.shows else None)

        return lax.scan(frame, jnp.where(is_new, 0.0, charts), readings, unroll=self.is_unrolled)

    def _statistic(self, charts: Float[Array, "nodes lanes"], floors: Array) -> Array:
        """Return the highest chart, the sum of all, or a bound on the sum of the heaviest.

        `summed` decides which. The bound is tight near each lane's `floors`, the value that it must
        pass to count.
        """
        if self.summed == 1:
            return over_rows(larger, charts)
        if self.summed >= self.nodes:
            return column_sums(charts)
        # The heaviest k add up to at most kt + Σ(W − t)₊, for any t. A t near the lightest of a set
        # that reaches the floor makes that tight where it matters, and needs no selection.
        cut = barrier(floors / (self.summed + _CUT_SPARE))
        return self.summed * cut + column_sums(larger(charts - cut, 0.0))


@dataclass(kw_only=True)
class _SetWatch(Watch):
    """Finds the heaviest set of charts, in the frames where the device's bound could be a record.

    With a solver, that is the heaviest feasible set.
    """

    size: int
    solver: HostSolver | None

    def statistics(self, lanes: Lanes) -> np.ndarray:
        """Return the weight of the heaviest set of charts, for each frame of the latest call.

        Frames in which a bound shows that it sets no new high get −inf.
        """
        bounds = super().statistics(lanes) * np.float32(_BOUND_SLACK)
        statistics = np.full(bounds.shape, -np.inf, np.float32)
        lane, place = np.nonzero(~(bounds <= lanes.floors).T)
        if not len(lane):
            return statistics
        charts = lanes.charts_at(place, lane)
        heaviest = np.sort(charts, axis=1)[:, -self.size :].sum(axis=1)
        if self.solver is None:
            statistics[place, lane] = heaviest
            return statistics

        rising, row = np.unique(lane, return_inverse=True)
        bounds, values = np.full((2, len(rising), lanes.frames), -np.inf, np.float32)
        bounds[row, place] = heaviest * _BOUND_SLACK
        values[np.isnan(bounds)] = np.nan
        # The bounds' own records go first. Their values then rule out most other frames.
        for earlier in bounds, values:
            to_beat = running_maximum(lanes.floors[rising], earlier)[row, place]
            is_open = (bounds[row, place] > to_beat) & (values[row, place] == -np.inf)
            if is_open.any():
                sets = self.solver.solve(charts[is_open].T)
                values[row[is_open], place[is_open]] = sets.value.max(axis=0)
                np.add.at(lanes.unproved, lane[is_open], sets.flags["unproved"])
        statistics[:, rising] = values.T
        return statistics


def built_in_watch(
    name: str, kind: str, scenario: Scenario, stream: Stream, design_snr: float
) -> Watch:
    """Set up the built-in detector `max`, `sum`, `topk` or `exact` to watch a stream.

    Under attack it names its suspects.
    """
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
    shows = names or kind in ("topk", "exact")
    common: dict[str, Any] = {
        "name": name,
        "stream": stream,
        "chart": Charts(to_scores, nodes, summed, shows, is_unrolled=stream.signals is None),
        "tunings": np.sqrt([design_snr]),
        "suspects": partial(_highest_charts, min(summed, size)) if names else None,
    }
    if kind in ("max", "sum"):
        return Watch(**common)
    if kind == "topk":
        return _SetWatch(size=size, solver=None, **common)
    solver = on_host(scenario.plant.family(scenario.constraint))
    common["suspects"] = partial(_heaviest_set, solver) if names else None
    return _SetWatch(size=size, solver=solver, prepare=solver.prepare or Watch.prepare, **common)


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
    chart = Charts(None, nodes=1, summed=1, shows=onset is not None, is_unrolled=False, signs=(1,))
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
    """Return, as each run's suspects, the nodes that its attack holds in the last frame."""
    return sets[runs % len(sets)]


def _above_zero(charts: np.ndarray, members: np.ndarray) -> Int[np.ndarray, "frames width"]:
    """Put −1 in place of each named node whose chart is zero, since nothing speaks against it."""
    return np.where(np.take_along_axis(charts, members, axis=1) > 0, members, -1)
