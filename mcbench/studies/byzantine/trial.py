"""Runs one trial: it draws the noise once, and scores it at every alpha and sigma2 of a grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from mcbench.engine.binning import BINS, Binning
from mcbench.engine.passes import Outcome, Pass
from mcbench.engine.random import Trials
from mcbench.ops.arrays import Operand, barrier, pytree, static
from mcbench.studies.byzantine.estimators import (
    Coefficients,
    EstimatorOutput,
    Mixture,
    SensorReadings,
)
from mcbench.studies.byzantine.shrinkage import SHRINKAGE, least_mse_estimate, shrinkage
from mcbench.studies.byzantine.weighting import WEIGHTING

_MERGED_BITS = 2
TEST_BINS = BINS >> _MERGED_BITS
_NOISE, _IDENTITY, _SCATTER = range(3)  # streams


@pytree
class CoarseBinning(Binning):
    """Joins four of the engine's bins in one, since each cell has two histograms."""

    def __call__(self, statistic: Array) -> Array:
        return Binning.__call__(self, statistic) >> _MERGED_BITS

    def edges(self, bins: np.ndarray) -> np.ndarray:
        """Return the lower edge of each bin."""
        return Binning.edges(self, np.asarray(bins) << _MERGED_BITS)


class NoiseLevels(NamedTuple):
    """Holds each cell's noise: a sensor has gain × the background, plus extra if attacked."""

    gain: Float[Operand, "alphas sigmas"]
    extra: Float[Operand, "alphas sigmas"]
    variance: Float[Operand, "alphas sigmas"]
    mixture: Mixture


class Observed(NamedTuple):
    """Holds the sensors in one cell, in the units of `SensorReadings`, with the trials last."""

    noise: Float[Operand, "sensors trials"]
    scatter: Float[Operand, "sensors trials"]
    attacked: Bool[Operand, "sensors trials"]


class _Part(NamedTuple):
    """Holds some sensors' noise levels, and what is linear in them or in their squares."""

    scales: Array
    projected: Array
    energy: Array


@pytree
class Grid:
    """Maps a block of trials to the scores of some estimators and tests, in each of its cells."""

    basis: Float[Operand, "sensors parameters"]
    signal: Float[Operand, " parameters"]
    background: Mixture  # the further groups of attackers, whom every cell shares
    alphas: Float[Operand, " alphas"]
    cells: NoiseLevels
    binnings: dict[str, Binning]  # of the tests to run
    estimators: tuple[str, ...] = static()
    repeats: int = static()
    absolute: bool = static()

    def passes(self, platform: str) -> Sequence[Pass]:
        """Return the one pass that runs the grid, with a footprint that suits the platform."""
        sensors, parameters = self.basis.shape
        bins = dict.fromkeys(self.binnings, self.cells.gain.size * TEST_BINS)
        # Each cell takes a GPU some eighty kernels, and only a large block pays for starting them.
        arrays = 2 if platform == "gpu" and WEIGHTING.keys().isdisjoint(self.estimators) else 8
        return [Pass(self, bins, arrays * (sensors + parameters) + sensors * self.repeats // 4)]

    def __call__(self, trials: Trials) -> Outcome:
        """Draw the trials' noise once, and score estimators and tests at each alpha and sigma2."""
        noise, identity, scatter = self._draws(trials)

        def part(scales: Array) -> _Part:
            """Return sensors' noise levels, with the projection and the energy of that noise."""
            energy = (scales**2 * (noise**2 + scatter)).sum(axis=1)
            return _Part(scales, (scales * noise) @ self.basis, energy)

        base = part(self._background(identity))

        def at_alpha(row: tuple[Array, NoiseLevels]) -> Any:
            """Score every sigma2 at one alpha, with the same attacked sensors."""
            attacked = part((identity <= row[0]).astype(noise.dtype))

            def at_sigma(cell: NoiseLevels) -> Any:
                """Return the estimators' scores and the tests' bins at one alpha and sigma2."""
                scales = cell.gain * base.scales + cell.extra * attacked.scales
                projected = cell.gain * base.projected + cell.extra * attacked.projected
                added = cell.extra * (2 * cell.gain + cell.extra)
                energy = cell.gain**2 * base.energy + added * attacked.energy
                fit = Coefficients(self.signal, projected, cell.variance)
                seen = scales * noise, scales**2 * scatter, scales
                sensors = SensorReadings(self.basis, *seen, cell.mixture, self.repeats)
                guilty = (attacked.scales > 0) | self._in_a_group(identity)
                return self._sums(fit, sensors, guilty), self._bins(fit, energy)

            return lax.map(at_sigma, row[1])

        sums, bins = lax.map(at_alpha, (self.alphas, self.cells))
        starts = TEST_BINS * jnp.arange(self.cells.gain.size).reshape(*self.cells.gain.shape, 1)
        bins = jax.tree.map(lambda in_cell: in_cell + starts, bins)
        return Outcome(bins, sums, rows={}, settled=jnp.ones(len(trials.ids), bool))

    def observe(self, trials: Trials) -> Observed:
        """Draw the sensors' noise for a user's estimator, at the grid's one alpha and sigma2."""
        noise, identity, scatter = self._draws(trials)
        attacked = identity <= self.alphas[0]
        gain, extra = self.cells.gain[0, 0], self.cells.extra[0, 0]
        scales = gain * self._background(identity) + extra * attacked
        guilty = attacked | self._in_a_group(identity)
        return Observed((scales * noise).T, (scales**2 * scatter).T, guilty.T)

    def _draws(self, trials: Trials) -> tuple[Array, Array, Array]:
        """Draw each sensor's unit noise, the uniform that decides if it attacks, and its scatter.

        The scatter is the sum of squares of its repeated readings about their mean.
        """
        places = jnp.arange(len(self.basis))
        noise, identity = trials.normal(_NOISE, places).T, trials.uniforms(_IDENTITY, places)[0].T
        scatter = trials.chi_square(_SCATTER, places, self.repeats - 1).T
        return barrier((noise, identity, scatter))

    def _in_a_group(self, identity: Array) -> Array:
        """Flag the sensors among the further attackers that the setting `groups` adds to alpha's.

        `identity` holds each sensor's uniform random number, which decides whether and how it
        attacks.
        """
        return identity > 1 - self.background.fractions.sum()

    def _background(self, identity: Array) -> Array:
        """Return each sensor's noise level before the attack of alpha and sigma2 is added.

        It is 1, except for the further attackers of the setting `groups`. `identity` holds each
        sensor's uniform random number: the groups take the top of the unit interval, and alpha
        takes its bottom.
        """
        scales, top = jnp.ones_like(identity), jnp.ones(())
        for fraction, scale in zip(*self.background, strict=True):
            scales = jnp.where((identity > top - fraction) & (identity <= top), scale, scales)
            top -= fraction
        return scales

    def _sums(self, fit: Coefficients, sensors: SensorReadings, guilty: Array) -> dict[str, Array]:
        """Run each estimator at one alpha and sigma2; name its scores `estimator.score`.

        `guilty` flags the sensors that do attack.
        """
        sums: dict[str, Array] = {}
        for name in self.estimators:
            if name in SHRINKAGE:
                estimate = shrinkage(name, self.absolute)(fit)
            else:
                estimate = WEIGHTING[name](sensors)
            sums |= {f"{name}.{k}": value for k, value in _scores(estimate, guilty).items()}
        return sums

    def _bins(self, fit: Coefficients, energy: Array) -> dict[str, Array]:
        """Return the bin of each test's statistic, given the fit and the noise's total `energy`.

        Both tests for attackers assume honest sensors, since a detector does not know the attack
        beforehand.
        """
        statistics = {
            "residual": energy - (fit.noise**2).sum(axis=1),
            "negative": -least_mse_estimate(fit._replace(variance=np.ones((), np.float32))),
        }
        return {test: binning(statistics[test]) for test, binning in self.binnings.items()}


def _scores(estimate: EstimatorOutput, guilty: Array) -> dict[str, Array]:
    """Return what each trial adds to an estimator's sums. `guilty` marks the attacked."""
    error, rank, mse_estimate, suspicion, converged = estimate
    means = {"mse": (error**2).sum(axis=1), "rank": rank, "mse_estimate": mse_estimate}
    scores = {name: value for name, value in means.items() if value is not None}
    scores |= {f"{name}_squared": value**2 for name, value in scores.items()}
    if mse_estimate is not None:
        scores["negative"] = mse_estimate < 0
    if suspicion is not None:
        named = suspicion > 0.5
        counted = {"named": named, "hits": named & guilty, "attacked": guilty}
        scores |= {name: flags.sum(axis=1, dtype=float) for name, flags in counted.items()}
    if converged is not None:
        scores["unconverged"] = ~converged
    return scores
