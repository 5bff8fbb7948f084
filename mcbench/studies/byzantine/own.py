"""Runs a user's own function as an estimator, on the host and in float64.

It maps [trials, sensors] measurements to θ, or to that and the sensors that it names.
"""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from mcbench.engine.passes import HostStep, Outcome, Pass
from mcbench.engine.random import Trials
from mcbench.errors import InputError
from mcbench.ops.arrays import floats, pytree
from mcbench.own.function import OwnFunction, returned_array
from mcbench.studies.byzantine.problem import Regression
from mcbench.studies.byzantine.trial import Grid, Observed

KIND = "own"  # stands for a built-in estimator's name in the labels of a job's sums
_PROBE_TRIALS = 4
_MAX_BLOCK, _BLOCK_NUMBERS, _BLOCK_SECONDS = 1024, 2**22, 8.0  # of one call


@dataclass
class OwnEstimator:
    """Holds a user's estimator at one alpha and sigma2, and scores what it returns."""

    function: OwnFunction
    problem: Regression
    alpha: float
    sigma2: float

    def fingerprint(self) -> str:
        """Return the fingerprint of its code, which is the same at every point."""
        return self.function.tried(self._probe)[1]

    def passes(self, grid: Grid) -> list[Pass]:
        """Return the pass that runs the user's estimator on the host, at one alpha and sigma2.

        A call has as many trials as take a few seconds, so that a slow estimator's are saved.
        """
        sensors = self.problem.sensors
        affordable = _BLOCK_SECONDS / max(self._seconds_a_trial, 1e-9)
        most = max(int(min(_MAX_BLOCK, _BLOCK_NUMBERS / sensors, affordable)), 1)
        host = HostStep(_ObserveSensors(grid), self._scores, 1 << (most.bit_length() - 1))
        return [Pass(_OwnScores(), {}, sensors, host)]

    @cached_property
    def _signal(self) -> Float[np.ndarray, " sensors"]:
        """Return Hθ, which the sensors would measure without noise."""
        return self.problem.design @ self.problem.theta

    @cached_property
    def _seconds_a_trial(self) -> float:
        """Time the function on a few trials, once a first call has filled any cache."""
        self._probe()
        start = time.perf_counter()
        self._probe()
        return (time.perf_counter() - start) / _PROBE_TRIALS

    def _probe(self) -> None:
        """Call the function on a few fixed trials."""
        random, shape = np.random.default_rng(0), (_PROBE_TRIALS, self.problem.sensors)
        settings = self.problem.settings
        attacked = random.random(shape) < self.alpha
        scales = np.where(attacked, self.sigma2 / settings.attackers.sigma1, 1)
        scatter = 2 * random.gamma((settings.repeats - 1) / 2, size=shape)
        seen = scales * random.normal(size=shape), scales**2 * scatter, attacked
        self._scores(Observed(*(part.T for part in seen)))

    def _scores(self, seen: Observed) -> dict[str, Float[np.ndarray, " trials"]]:
        """Run the user's estimator on drawn sensors, and return each trial's MSE and other scores.

        A trial that failed adds to `failed` alone.
        """
        problem, settings = self.problem, self.problem.settings
        unit = settings.attackers.sigma1 / np.sqrt(settings.repeats)
        theta, named = self._estimate(self._signal + unit * _by_trial(seen.noise), seen)
        failed = ~np.isfinite(theta).all(axis=1)
        with np.errstate(all="ignore"):
            mse = (((theta - problem.theta) @ problem.design.T / unit) ** 2).sum(axis=1)
            scores = {"mse": mse, "mse_squared": mse**2}
            if named is not None and settings.noise == "mixture":  # else no sensor is attacked
                attacked = seen.attacked.T
                counted = {"named": named, "hits": named & attacked, "attacked": attacked}
                scores |= {name: flags.sum(axis=1) for name, flags in counted.items()}
            scores = {name: np.where(failed, 0, values) for name, values in scores.items()}
            return {name: floats(values) for name, values in (scores | {"failed": failed}).items()}

    def _estimate(
        self, z: Float[np.ndarray, "trials sensors"], seen: Observed
    ) -> tuple[Float[np.ndarray, "trials parameters"], Bool[np.ndarray, "trials sensors"] | None]:
        """Call the function on z, and return its θ and its named sensors once they are checked."""
        settings, shape = self.problem.settings, z.shape
        sigma1 = settings.attackers.sigma1
        design = self.problem.design.view()
        design.flags.writeable = False  # the error is worked out with it
        offers = {
            "H": lambda: design,
            "sigma1": lambda: sigma1,
            "sigma2": lambda: self.sigma2,
            "alpha": lambda: self.alpha,
            "repeats": lambda: settings.repeats,
            "scatter": lambda: sigma1**2 * _by_trial(seen.scatter),
        }
        answer = self.function.bound(offers)(z)
        is_pair = isinstance(answer, tuple) and len(answer) == 2
        theta, named = answer if is_pair else (answer, None)
        theta, wanted = (
            returned_array(self.function.name, theta),
            (shape[0], self.problem.parameters),
        )
        if theta.shape != wanted or theta.dtype.kind not in "iuf":
            raise self._refusal(shape, theta, f"θ as real numbers of shape {wanted}")
        if named is not None:
            named = returned_array(self.function.name, named)
            if named.shape != shape or named.dtype != bool:
                raise self._refusal(shape, named, f"the named sensors as booleans of shape {shape}")
        return theta.astype(float), named

    def _refusal(self, shape: tuple[int, ...], given: np.ndarray, remedy: str) -> InputError:
        """Return the error for an array of the wrong shape or type, given z of this shape."""
        return InputError(
            f"Given z of shape {shape}, estimator {self.function.name!r} returned {given.dtype} of "
            f"shape {given.shape}; return {remedy}."
        )


def _by_trial(values: Any) -> Float[np.ndarray, "trials sensors"]:
    """Turn [sensors, trials] from the device into the array that a user's function gets."""
    return np.ascontiguousarray(values.T, float)


@pytree
class _ObserveSensors:
    """Draws the sensors of a grid's one cell, for the host."""

    grid: Grid

    def __call__(self, trials: Trials) -> Observed:
        """Draw what the sensors measure in these trials."""
        return self.grid.observe(trials)


@pytree
class _OwnScores:
    """Tallies the scores from the host. The kept rows show later whether they still hold."""

    def __call__(self, trials: Trials, scores: dict[str, Array]) -> Outcome:
        """Turn the scores of a user's estimator into an outcome, with all trials settled."""
        sums = {f"{KIND}.{name}": values for name, values in scores.items()}
        rows = {name: values for name, values in scores.items() if name in ("named", "hits")}
        rows["mse"] = jnp.where(scores["failed"] > 0, jnp.nan, scores["mse"])
        return Outcome({}, sums, rows, settled=jnp.ones(len(trials.ids), bool))
