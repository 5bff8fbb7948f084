"""Makes a detector of a user's chart: a function from one frame and a state to a statistic.

`chart(z, state)` gets z as [runs, meters] and None as its first state, and returns a statistic for
each run and the next state. One that answers in JAX runs on the device, and any other on the host.
"""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from mcbench.errors import InputError
from mcbench.ops.arrays import barrier, on_cpu, pytree, static
from mcbench.own.agreement import always_differ
from mcbench.own.function import Offers, OwnFunction, returned_array
from mcbench.own.tracing import Traced, traced
from mcbench.studies.delay.lanes import LaneInputs, Lanes, Watch
from mcbench.studies.delay.streams import Stream

_PROBE_FRAMES, _PROBE_RUNS, _JUDGED = 24, 7, 5
_LONGEST_PROBE, _LARGEST_PROBE = 1000, 10**7  # in frames, and in readings
_QUIET, _LOUD = 0.25, 8  # the scales of the company in which the judged runs are tried


class OwnChart:
    """Tries a user's chart on a probe, and holds it with its fingerprint."""

    def __init__(self, function: OwnFunction, offers: Offers, width: int) -> None:
        """Try the user's chart on made-up frames, to identify its code and see where it can run."""
        _require_state_parameter(function, offers)
        self.name, self.call, self.width = function.name, function.bound(offers), width
        probe = np.random.default_rng(0).normal(size=(_PROBE_FRAMES, _PROBE_RUNS, width))
        with jax.default_matmul_precision("highest"), np.errstate(all="ignore"):
            (_, state), self.code = function.tried(lambda: self.through(probe, None))
            self._require_separate_runs(self._until_it_answers(probe))
            self._run_axes = _run_axes(state, self.through(probe[:, :_JUDGED], None)[1])
            self._traced = self._as_traced(probe[0])

    def watch(self, stream: Stream) -> Watch:
        """Return the chart as it watches a stream."""
        if self._traced is not None:
            chart = replace(self._traced, is_unrolled=stream.signals is None)
            return Watch(name=self.name, stream=stream, chart=chart)
        return _HostWatch(
            name=self.name, stream=stream, chart=_Readings(), own=self, in_cohorts=True
        )

    def through(self, frames: Float[np.ndarray, "frames runs meters"], state: Any) -> tuple:
        """Take the chart through some frames. Return its statistics, and its last state."""
        statistics = np.empty(frames.shape[:2])
        for place, frame in enumerate(frames):
            answer = self.call(np.array(frame, float, order="C"), state)
            if not isinstance(answer, tuple) or len(answer) != 2:
                raise InputError(
                    f"Detector {self.name!r} returned {type(answer).__name__}; return the pair "
                    "(statistic, state)."
                )
            statistic, state = returned_array(self.name, answer[0]), answer[1]
            if statistic.shape != frame.shape[:1] or statistic.dtype.kind not in "biuf":
                raise InputError(
                    f"Given a frame of shape {frame.shape}, detector {self.name!r} returned "
                    f"{statistic.dtype} of shape {statistic.shape}; return one number for each run."
                )
            statistics[place] = statistic
        return statistics, state

    def of_some_runs(self, state: Any, kept: np.ndarray) -> Any:
        """Return a state with only the kept runs, or None if its runs cannot be told apart."""
        leaves, structure = jax.tree.flatten(state)
        if self._run_axes is None or structure != self._run_axes[0]:
            return None
        parts = []
        for leaf, axis in zip(leaves, self._run_axes[1], strict=True):
            if axis is not None and np.shape(leaf)[axis : axis + 1] != kept.shape:
                return None
            parts.append(leaf if axis is None else leaf.compress(kept, axis))
        return jax.tree.unflatten(structure, parts)

    def _until_it_answers(self, probe: np.ndarray) -> np.ndarray:
        """Repeat the probe's frames for as long as the chart's window is still filling."""
        while len(probe) < _LONGEST_PROBE and probe.size < _LARGEST_PROBE:
            if np.isfinite(self.through(probe, None)[0]).any():
                break
            probe = np.concatenate([probe, probe])
        return probe

    def _require_separate_runs(self, probe: np.ndarray) -> None:
        """Refuse a chart whose statistic for one run depends on the other runs of the call."""

        def beside(scale: float) -> np.ndarray:
            """Return the judged runs' statistics, with the other runs' readings times `scale`."""
            scales = np.where(np.arange(_PROBE_RUNS) < _JUDGED, 1, scale)[:, None]
            return self.through(probe * scales, None)[0][:, :_JUDGED].ravel()

        if always_differ(partial(beside, _QUIET), partial(beside, _LOUD)):
            raise InputError(
                f"Detector {self.name!r} gives a run a statistic that depends on the other runs of "
                "the call, so its delays would be wrong. Work along the meters' axis only, and "
                "start from state None each time."
            )

    def _as_traced(self, frame: np.ndarray) -> "_TracedChart | None":
        """Return the user's chart in a form that runs on the device, or None if it cannot.

        It can if it answers in JAX's float32, and its state keeps one shape.
        """
        statistic = self.call(frame.copy(), None)[0]
        if not isinstance(statistic, Array) or statistic.dtype == np.float64:
            return None
        z = jax.ShapeDtypeStruct((1, self.width), jnp.float32)
        with suppress(InputError, TypeError), jax.enable_x64(False):
            first = jax.eval_shape(lambda z: self.call(z, None)[1], z)
            second = jax.eval_shape(self.call, z, first)[1]
            third = jax.eval_shape(self.call, z, second)[1]
            (structure, leaves), (_, later) = _outline(second), _outline(third)
            begins_alike = [shape for shape, _ in _outline(first)[1]] == [s for s, _ in leaves]
            if begins_alike and jax.tree.structure(first) == structure and later == leaves:
                function = traced(self.call, (z, None), (z, second))
                return _TracedChart(function, structure, leaves) if function else None
        return None


def _require_state_parameter(function: OwnFunction, offers: Offers) -> None:
    """Refuse a function that has no second parameter for the state, such as a detector of `run`."""
    try:
        taken = inspect.signature(function.function).bind_partial(None, None).arguments
    except TypeError:
        taken = None
    except ValueError:  # some functions written in C have no signature
        return
    if taken is None or list(taken)[-1] in offers:
        raise InputError(
            f"Detector {function.name!r} takes no state. For delay, write it as chart(z, state), "
            "which gets one frame and returns the pair (statistic, state)."
        )


def _outline(state: Any) -> tuple[Any, tuple]:
    """Return the structure of a state, and the shape and type of each of its arrays."""
    leaves, structure = jax.tree.flatten(state)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def _run_axes(state: Any, of_fewer: Any) -> tuple[Any, list[int | None]] | None:
    """Find the axis of the runs in each part of a state, by comparing it with one of fewer runs.

    Return the state's structure with those axes, or None if any part is of an unknown kind.
    """
    (leaves, structure), (others, other_structure) = map(jax.tree.flatten, (state, of_fewer))
    if structure != other_structure:  # type: ignore[operator]
        return None
    axes: list[int | None] = []
    for leaf, other in zip(leaves, others, strict=True):
        if not isinstance(leaf, np.ndarray | np.generic | int | float):
            return None
        lengths = list(zip(np.shape(leaf), np.shape(other), strict=False))
        differing = [pair for pair in lengths if pair[0] != pair[1]]
        if differing not in ([], [(_PROBE_RUNS, _JUDGED)]):
            return None
        axes.append(lengths.index(differing[0]) if differing else None)
    return structure, axes


@pytree
class _TracedChart:
    """Calls a user's JAX chart in the kernel. Each lane is a call with a state of its own."""

    function: Traced = static()
    structure: Any = static()
    leaves: tuple = static()  # the shape and the type of each array in one run's state
    is_unrolled: bool = static(default=False)  # which is quicker to run, and slower to compile

    def first_state(self, lanes: int) -> list[np.ndarray]:
        """Return a stand-in for the state, which no run reads before its first frame."""
        return [np.zeros((*shape, lanes), dtype) for shape, dtype in self.leaves]

    def __call__(self, state: list, readings: Array, is_new: Array, _: LaneInputs) -> tuple:
        """Take each lane through some frames, from a fresh state where its run is new."""

        def begin(continued: tuple) -> tuple:
            """Replace the first frame's state and statistic in the lanes whose runs are new."""
            begun = self._frame(None, readings[0])
            return jax.tree.map(partial(jnp.where, is_new), begun, continued)

        continued = self._frame(state, readings[0])
        if on_cpu():
            state, first = lax.cond(is_new.any(), begin, lambda same: same, continued)
        else:  # a GPU would ask the host which branch to take
            state, first = begin(continued)
        state, later = lax.scan(self._frame, state, readings[1:], unroll=self.is_unrolled)
        return state, (jnp.concatenate([first[None], later]), None)

    def _frame(self, state: list | None, readings: Array) -> tuple[list, Array]:
        """Take each lane through one frame, and return its next state and its statistic."""

        def of_lane(leaves: list | None, z: Array) -> tuple[list, Array]:
            """Call the user's chart on one lane's frame; return its new state and its statistic."""
            given = None if leaves is None else jax.tree.unflatten(self.structure, leaves)
            statistic, new = self.function.call(z, given)
            parts = zip(jax.tree.leaves(new), self.leaves, strict=True)
            typed = [jnp.asarray(leaf, dtype) for leaf, (_, dtype) in parts]
            return typed, statistic.astype(jnp.float32)

        # The axis of the one run is added outside vmap, which would move the lanes to the front for
        # it. The state would then be transposed twice in each frame.
        state, statistic = jax.vmap(of_lane, in_axes=-1, out_axes=-1)(state, readings[None])
        return barrier((state, statistic[0]))


@pytree
class _Readings:
    """Hands the readings to the host as they are."""

    def first_state(self, lanes: int) -> None:
        """Return no state, since the user's is on the host."""

    def __call__(self, state: None, readings: Array, is_new: Array, _: LaneInputs) -> tuple:
        """Return no state, and the readings with the lanes before the meters."""
        return None, readings.swapaxes(1, 2)


@dataclass(kw_only=True)
class _HostWatch(Watch):
    """Calls a user's chart on the host, on runs that start together and leave as they end."""

    own: OwnChart

    def statistics(self, lanes: Lanes) -> np.ndarray:
        if not lanes.done.any():
            lanes.on_host = np.flatnonzero(lanes.busy), None
        held, state = lanes.on_host
        goes_on = lanes.busy[held]
        if not goes_on.all() and (fewer := self.own.of_some_runs(state, goes_on)) is not None:
            held, state = held[goes_on], fewer
        readings = np.asarray(lanes.outputs).reshape(lanes.frames, len(lanes.runs), -1)
        statistics = np.full(readings.shape[:2], -np.inf)
        statistics[:, held], state = self.own.through(readings[:, held], state)
        lanes.on_host = held, state
        return statistics
