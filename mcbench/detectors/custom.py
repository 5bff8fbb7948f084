"""A user's own function as a detector."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.detectors.detector import Stage, Verdict
from mcbench.detectors.registry import Detector
from mcbench.engine.passes import HostStep
from mcbench.errors import InputError
from mcbench.ops.arrays import pytree, static
from mcbench.simulation.residuals import Residuals

# From [trials, frames, nodes] residuals to a statistic, or to that and the named positions.
Function = Callable[[Any], Any]

_PROBE_SCALES = (0.5, 1, 1, 2, 4, 16, 64)


def custom(function: Function, name: str, nodes: int, frames: int) -> tuple[Detector, str]:
    """The detector, and a fingerprint of its answers, by which its stored results are known.

    A function that JAX can trace runs on the device; any other, on the host.
    """
    probe = np.random.default_rng(0).normal(size=(len(_PROBE_SCALES), frames, nodes))
    probe = (probe * np.array(_PROBE_SCALES)[:, None, None]).astype(np.float32)
    statistic, members = jax.tree.map(np.asarray, _parts(function(probe.copy())))
    _check(name, statistic, members, probe.shape)
    answers = [f"{value:.5g}" for value in statistic], None if members is None else members.tolist()
    code = getattr(function, "__code__", None)
    literals = code and [c for c in code.co_consts if isinstance(c, int | float)]
    fingerprint = hashlib.sha256(repr((answers, literals)).encode()).hexdigest()[:16]

    try:
        jax.eval_shape(function, probe)
        # A new object, so that a function whose globals have changed is compiled again.
        stage = Stage(_Traced(lambda z: function(z)))
    except (TypeError, IndexError, ValueError, AttributeError):
        host = HostStep(_Frames(), lambda z: _on_host(function, z), block=1024)
        stage = Stage(_Given(), host=host)
    width = 0 if members is None else members.shape[-1]
    return Detector(lambda context: [stage], width=width), fingerprint


def _parts(answer: Any) -> tuple[Any, Any]:
    return answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)


def _check(name: str, statistic: Any, members: Any, shape: tuple[int, ...]) -> None:
    if np.shape(statistic) != shape[:1]:
        raise InputError(
            f"Given frames of shape {shape}, detector {name!r} returned a statistic of shape "
            f"{np.shape(statistic)}; return one number for each trial, of shape {shape[:1]}."
        )
    if members is not None and (
        members.dtype.kind not in "iu" or members.shape[:-1] not in (shape[:1], shape[:2])
    ):
        raise InputError(
            f"Detector {name!r} named nodes as {members.dtype} of shape {members.shape}; return "
            "integer positions, padded with -1, as [trials, width] or [trials, frames, width]."
        )


def _on_host(function: Function, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    statistic, members = _parts(function(z.T.copy()))
    return np.asarray(statistic, np.float32), None if members is None else np.asarray(
        members, np.int32
    ).T


@pytree
class _Frames:
    def __call__(self, residuals: Residuals) -> Array:
        return residuals.frames()


@pytree
class _Given:
    def __call__(self, residuals: Residuals, answer: tuple[Array, Array | None]) -> Verdict:
        statistic, members = answer
        if members is not None:
            members = jnp.sort(members.reshape(len(members), -1, len(statistic)), axis=0)
            members = jnp.where(jnp.diff(members, axis=0, prepend=-1) > 0, members, -1)
        return Verdict(statistic.astype(jnp.float32), members)


@pytree
class _Traced:
    function: Function = static()

    def __call__(self, residuals: Residuals) -> Verdict:
        statistic, members = _parts(self.function(residuals.frames().T))
        return _Given()(residuals, (statistic, None if members is None else members.T.astype(int)))
