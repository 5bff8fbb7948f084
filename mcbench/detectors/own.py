"""Make a detector of a user's function.

The function maps [trials, frames, meters] readings to a statistic, or to that and the positions
that it names.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.detectors.detector import Stage, Verdict
from mcbench.detectors.registry import Detector
from mcbench.engine.ordered_binning import keys_of, keys_on_device
from mcbench.engine.passes import HostStep
from mcbench.errors import InputError
from mcbench.ops.arrays import barrier, floats, ints, padded, pytree, static
from mcbench.own.agreement import always_differ, as_numbers
from mcbench.own.function import Offers, OwnFunction, returned_array
from mcbench.own.tracing import Traced, traced
from mcbench.simulation.measurements.meters import Meters
from mcbench.simulation.residuals import Residuals

# Of the noise in the trials of a first call. Loud ones show where the statistic saturates.
_PROBE_SCALES = (0.5, 1, 1, 2, 4, 16, 64)
_JUDGED_SCALES = (1, 1, 1, 2)  # of the trials that are scored again in other company
_QUIET, _LOUD, _MOST_COMPANY = 0.25, 8, 256  # the scales of that company, and its trials
_CALL_SECONDS, _CALL_NUMBERS = 0.5, 2**21  # of a call on made-up trials
_HOST_BLOCK = 1008  # rows of 1,024 would compete for the same lines of the cache
_METERS_A_COPY = 32


def own_detector(
    function: OwnFunction, offers: Offers, nodes: int, frames: int, meters: Meters | None = None
) -> tuple[Detector, str]:
    """Try a user's function on made-up readings; return it as a detector, with its fingerprint.

    A function that answers in JAX's float32 runs on the device; any other runs on the host.
    """
    call = function.bound(offers)
    like_readings = meters.like_readings if meters else np.asarray
    size = len(_PROBE_SCALES), frames, meters.count if meters else nodes
    scales = np.array(_PROBE_SCALES)[:, None, None]
    probe = like_readings(np.random.default_rng(0).normal(size=size) * scales)

    def ask() -> Any:
        """Call the user's function on a copy of the made-up readings, with NumPy's warnings off."""
        with np.errstate(all="ignore"):
            return call(probe.copy())

    answer, code = function.tried(ask)
    statistic, members = _checked(function.name, answer, size, nodes)
    start = time.perf_counter()
    _checked(function.name, ask(), size, nodes)  # the first call may have filled a cache
    seconds = (time.perf_counter() - start) / len(probe)
    questioned = _Questioned(
        function.name, lambda z: call(like_readings(z)), size[1:], nodes, max(seconds, 1e-9)
    )
    questioned.require_separate_trials()
    shape = None if members is None else members.shape[1:]
    on_host = HostStep(AllReadings(), _OnHost(function.name, call, shape, nodes), _HOST_BLOCK)
    stages = [Stage(_Answered(), host=on_host)]
    if for_kernels := _for_kernels(call, _parts(answer)[0], size):
        stages.insert(0, Stage(_InKernel(for_kernels, nodes)))
    detector = Detector(
        lambda context: stages,
        width=lambda max_nodes: shape[-1] if shape else 0,
        assumes_model=False,
        saturation=float(statistic[np.isfinite(statistic)].max(initial=-np.finfo(float).max)),
    )
    return detector, code


@dataclass(frozen=True)
class _Questioned:
    """This asks a user's detector about made-up trials, to see how it behaves."""

    name: str
    call: Callable  # takes standard normals
    shape: tuple[int, ...]  # of one trial
    nodes: int
    seconds_a_trial: float

    def require_separate_trials(self) -> None:
        """Refuse a detector whose answer depends on the other trials of this or earlier calls."""
        affordable = min(
            _CALL_SECONDS / self.seconds_a_trial, _CALL_NUMBERS / math.prod(self.shape)
        )
        count = int(np.clip(affordable, len(_PROBE_SCALES), _MOST_COMPANY))
        trials = np.random.default_rng(1).normal(size=(count, *self.shape))
        judged, company = np.split(trials, [len(_JUDGED_SCALES)])
        judged *= np.array(_JUDGED_SCALES)[:, None, None]

        def answers_beside(others: np.ndarray, part: int) -> np.ndarray:
            """Return the statistics or sets of a few test trials, with `others` in the batch."""
            return as_numbers(self._answers(np.concatenate([judged, others]))[part])[: len(judged)]

        for part in range(len(self._answers(judged))):
            among_quiet = partial(answers_beside, _QUIET * company, part)
            for others in _LOUD * company, company[:0]:
                if always_differ(among_quiet, partial(answers_beside, others, part)):
                    raise InputError(
                        f"Detector {self.name!r} gives a trial an answer that depends on the other "
                        "trials of the call, or on earlier calls. A call holds only null trials "
                        "or only attacked ones, so its rates would be wrong. Fit any scaling or "
                        "model beforehand, on `mcbench.sample`, and put a network in evaluation "
                        "mode."
                    )

    def _answers(self, z: np.ndarray) -> list[np.ndarray]:
        """Call the detector on `z`, and return its statistics and any named positions."""
        with np.errstate(all="ignore"):
            parts = _checked(self.name, self.call(z.copy()), z.shape, self.nodes)
        return [part for part in parts if part is not None]


def _for_kernels(call: Callable, statistic: Any, shape: tuple[int, ...]) -> Traced | None:
    """Return the function as traced on readings of this shape, or None if it runs on the host.

    It must answer in JAX's float32. `z.sum()` could be traced too, but would lose its float64.
    """
    if not isinstance(statistic, Array) or statistic.dtype == np.float64:
        return None
    return traced(call, (jax.ShapeDtypeStruct(shape, np.float32),))


def _parts(answer: Any) -> tuple[Any, Any]:
    """Split a detector's answer into its statistic and its named positions, or None."""
    return answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)


def _checked(
    name: str, answer: Any, shape: tuple[int, ...], nodes: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Check a detector's answer to frames of this shape.

    Return the statistic in float64, and the named positions as [trials, frames or 1, width].
    """
    statistic, members = _parts(answer)
    statistic = returned_array(name, statistic)
    if statistic.shape != shape[:1] or statistic.dtype.kind not in "biuf":
        raise InputError(
            f"Given frames of shape {shape}, detector {name!r} returned {statistic.dtype} of shape "
            f"{statistic.shape}; return one number for each trial, of shape {shape[:1]}."
        )
    if members is None:
        return statistic.astype(float), None
    members = returned_array(name, members)
    has_shape = members.shape[:-1] in (shape[:1], shape[:2]) and members.size
    if members.dtype.kind not in "iu" or not has_shape:
        raise InputError(
            f"Detector {name!r} named nodes as {members.dtype} of shape {members.shape}; return "
            "integer positions, padded with -1, as [trials, width] or [trials, frames, width]."
        )
    require_positions(name, members, nodes)
    return statistic.astype(float), members if members.ndim == 3 else members[:, None]


def require_positions(name: str, members: np.ndarray, nodes: int) -> None:
    """Refuse named positions that lie outside the graph."""
    if (outside := members[(members < -1) | (members >= nodes)]).size:
        raise InputError(
            f"{name} named position {outside[0]}, but the graph has {nodes:,} nodes. Give places "
            f"in list(graph), from 0 to {nodes - 1}, and pad with -1."
        )


@dataclass(frozen=True)
class _OnHost:
    """This calls a user's NumPy function on a block, and puts the answers' trials last."""

    name: str
    call: Callable
    named_shape: tuple[int, ...] | None  # [frames or 1, width], as in the first call
    nodes: int

    def __call__(self, frames: np.ndarray) -> tuple[np.ndarray, ...]:
        """Call the user's function; return its statistics, their sort keys and any named nodes."""
        z = _trials_first(frames)
        statistic, members = _checked(self.name, self.call(z), z.shape, self.nodes)
        with np.errstate(over="ignore"):
            values = floats(statistic), keys_of(statistic)
        if self.named_shape is None:
            return values
        sets, width = self.named_shape
        if members is None or members.shape[1] != sets or members.shape[2] > width:
            raise InputError(
                f"Detector {self.name!r} first named up to {width} nodes in a set, and then in "
                "another shape. Return the same width in every call, padded with -1."
            )
        return *values, padded(ints(members.T), width, -1)


def _trials_first(frames: np.ndarray) -> np.ndarray:
    """Return [meters, frames, trials] as a new array [trials, frames, meters] of float64.

    A few meters at a time stay in the cache, which is several times as fast as one copy.
    """
    z = np.empty(frames.shape[::-1])
    for start in range(0, len(frames), _METERS_A_COPY):
        meters = slice(start, start + _METERS_A_COPY)
        z[..., meters] = frames[meters].T
    return z


@pytree
class AllReadings:
    """This picks what a user's detector is given."""

    def __call__(self, residuals: Residuals) -> Array:
        """Return all the readings of a block, as [meters, frames, trials]."""
        return residuals.readings()


@pytree
class _Answered:
    """This makes a verdict of the answers that came from the host."""

    def __call__(self, residuals: Residuals, answer: tuple[Array, ...]) -> Verdict:
        """Turn the answers of a user's function on the host into a verdict."""
        return _verdict(*answer)


@pytree
class _InKernel:
    """This calls a user's JAX function within the kernel."""

    function: Traced = static()
    nodes: int = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        """Call the user's JAX function on the readings, and turn its answers into a verdict.

        A trial that names a position outside the graph is left unsettled.
        """
        frames = barrier(residuals.readings())  # fused into the user's sums, they draw slowly
        statistic, members = _parts(self.function.call(frames.T))
        statistic = statistic.astype(jnp.float32)
        if members is None:
            return _verdict(statistic, keys_on_device(statistic))
        members = jnp.asarray(members, jnp.int32).T
        members = members.reshape(len(members), -1, len(statistic))
        # A position outside the graph passes the trial on to the host, which refuses it.
        inside = ((members >= -1) & (members < self.nodes)).all(axis=(0, 1))
        return _verdict(statistic, keys_on_device(statistic), members)._replace(settled=inside)


def _verdict(statistic: Array, keys: Array, members: Array | None = None) -> Verdict:
    """Return the verdict for a user's answers, in which a NaN marks a failed trial."""
    if members is not None and len(members) > 1:  # a node that is named twice counts once
        members = jnp.sort(members, axis=0)
        members = jnp.where(jnp.diff(members, axis=0, prepend=-1) > 0, members, -1)
    return Verdict(statistic, members, flags={"failed": jnp.isnan(statistic)}, keys=keys)
