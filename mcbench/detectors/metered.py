"""Fit a detector to a measurement, or refuse the pair.

The readings of a user's own measurement exist only on the host. There the detector becomes one host
step, which fetches them and runs the detector's own stages on them, as on recorded residuals.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from jax import Array

from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.given import rows_on
from mcbench.detectors.own import AllReadings
from mcbench.detectors.registry import DETECTORS
from mcbench.engine.devices import Hardware
from mcbench.engine.passes import HostStep
from mcbench.engine.runner import Runner
from mcbench.errors import InputError
from mcbench.ops.arrays import pytree
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.meters import Meters
from mcbench.simulation.measurements.supplied import Readings, Requested, SuppliedMeters, answered
from mcbench.solvers.sets import FLAGS

_CHUNKS = 4  # of trials in one host step


def require_a_meaning(name: str, meters: Meters, nodes: int, attack: Instances) -> None:
    """Refuse a built-in detector that has no meaning under this measurement and attack."""
    detector = DETECTORS[name]
    if detector.needs_direct:
        raise InputError(
            f"`{name}` assumes that an outlier shows on its own node alone, so it needs "
            "measurement=direct. Under a linear measurement, `glrt` is the likelihood-ratio test."
        )
    if attack.on_meters is not None and name == "oracle":
        raise InputError(
            "`oracle` tests the attacked nodes, and bad data on meters has none; use `clairvoyant`."
        )
    if not isinstance(meters, SuppliedMeters):
        return
    if detector.knows_attack or detector.knows_colour or name == "residual":
        raise InputError(
            f"`{name}` must know how outliers show in the readings, which the function "
            f"{meters.name!r} does not tell. If it is linear, give its H as the measurement."
        )
    if not detector.reads_meters:
        require_a_number_for_each_node(name, meters, nodes)


def require_a_number_for_each_node(name: str, meters: Meters, nodes: int) -> None:
    """Refuse a search over the nodes where a user's measurement has other meters than those."""
    if isinstance(meters, SuppliedMeters) and meters.count != nodes:
        raise InputError(
            f"`{name}` needs one number for each of the {nodes:,} nodes, but the measurement "
            f"{meters.name!r} returns {meters.count:,}. Use `energy`, or a detector of your own."
        )


def fitted_to_meters(stages: list[Stage], context: Context, width: int) -> list[Stage]:
    """Wrap a detector's stages to run on a user's measurement; leave them as they are otherwise.

    The detector names up to `width` nodes in a frame.
    """
    if isinstance(context.meters, SuppliedMeters):
        return _on_supplied(stages, context, context.meters, width)
    return stages


def _on_supplied(
    stages: list[Stage], context: Context, meters: SuppliedMeters, width: int
) -> list[Stage]:
    """Return the one stage that runs these stages on a user's readings."""
    supply, last = meters.supply(context.attack), stages[-1]
    judge: Callable[[Readings, np.ndarray], Any]
    if last.host is not None and isinstance(last.host.observe, AllReadings):
        decide, judge = last.decide, partial(_answer_on_host, last.host.solve)
    else:
        runner = Runner(Hardware.choose(meters.plant.device))
        decide, judge = _AsJudged(), partial(_verdict_of_stages, runner, stages, width)

    normals = np.random.default_rng(0).normal(size=(context.frames, meters.count))
    ordinary = meters.like_readings(normals)

    def solve(request: np.ndarray) -> Any:
        """Fetch the requested trials' readings from the user's function, and judge them.

        A trial whose readings are not all finite counts as failed.
        """
        z = answered(supply, request)
        failed = ~np.isfinite(z).all(axis=(1, 2))  # such as a power flow that did not converge
        if failed.any():  # a detector may not take NaN
            z[failed] = ordinary
        return judge(z, failed)

    @cache
    def prepare() -> None:
        """Judge one made-up trial, so that compiling the stages does not count as their pace."""
        judge(ordinary[None].copy(), np.zeros(1, bool))

    host = HostStep(_Request(), solve, _CHUNKS * meters.chunk, prepare=prepare)
    return [Stage(decide, host=host)]


def _answer_on_host(solve: Callable, z: Readings, failed: np.ndarray) -> tuple:
    """Give the readings to a user's detector in float64, and mark the failed trials with NaN."""
    statistic, *others = solve(z.T)
    return np.where(failed, np.float32(np.nan), statistic), *others


def _verdict_of_stages(
    runner: Runner, stages: list[Stage], width: int, z: Readings, failed: np.ndarray
) -> Verdict:
    """Run a detector's stages on the readings, and return its verdict with the trials last."""
    rows = rows_on(runner, stages, z, width)
    flags = {name: rows.get(name, np.zeros(len(z), bool)) for name in FLAGS}
    flags["failed"] = flags["failed"] | failed
    members = rows["members"].T if "members" in rows else None
    return Verdict(rows["statistic"], members, None, flags, rows.get("fitted"))  # type: ignore[arg-type]


@pytree
class _Request:
    """This tells the host which trials to supply."""

    def __call__(self, residuals: Requested) -> Array:
        """Return the key, strength and index of each trial that the host is to supply."""
        return residuals.request()


@pytree
class _AsJudged:
    """This passes on the verdict that the host has reached."""

    def __call__(self, residuals: Requested, verdict: Verdict) -> Verdict:
        """Return the host's verdict unchanged."""
        return verdict
