"""These sources draw only what one detector reads, at a cost that the graph does not set.

Each has the law of the whole residuals, but not the same noise as the other detectors.
"""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from mcbench.engine.random import Trials
from mcbench.ops.arrays import Operand, floats, pytree
from mcbench.simulation import streams
from mcbench.simulation.direct import Direct
from mcbench.simulation.residuals import Reads, Residuals, Source, of_instance

SHARED_NODES = 64  # up to so many, all detectors see the same noise


def for_any_size(source: Source, reads: Reads) -> Source:
    """Return the source with its number of nodes set to 0, if the stage does not need it.

    It draws the same trials, and its kernel then serves graphs of every size.
    """
    if isinstance(source, Direct) and (source.has_ranked(reads) or source.attacked_alone):
        return replace(source, nodes=0)
    return source


def narrowed(source: Source, reads: Reads) -> Source | None:
    """Return a source of only what a stage reads, or None if none is cheaper or the graph small."""
    if not isinstance(source, Direct) or source.nodes <= SHARED_NODES:
        return None
    if reads.total_energy or reads.matched:
        amplitudes = np.sqrt(np.square(source.outliers, dtype=float).sum(axis=(0, 1)))
        return _TotalEnergy(
            floats(amplitudes), _chi_square_of_normal(source.nodes * source.frames - 1)
        )
    if reads.attacked_alone:
        return replace(source, attacked_alone=True)
    model = reads.model
    if model is None or source.has_ranked(reads):
        return None
    if source.model.sets(source.frames) > model.sets(source.frames):
        return None  # a weight over all frames needs one attacked set
    width, _, instances = source.attacked.shape
    ranks = None if reads.in_order else reads.heaviest + 1
    ranked = Direct.null(model, source.nodes, source.frames, width, True, instances, ranks)
    attacked = np.broadcast_to(source.attacked, ranked.attacked.shape).copy()
    ranked = replace(
        ranked, under_attack=source.under_attack, attacked=attacked, outliers=source.outliers
    )
    return ranked if ranked.has_ranked(reads) else None


def _chi_square_of_normal(degrees: int) -> Float[np.ndarray, " powers"]:
    """Return the chi-square quantile as a polynomial in the normal one, by Cornish and Fisher.

    With 64 degrees or more, a tail of 10⁻¹² is right to within 1%, and with a thousand, what the
    expansion leaves out is below the rounding of float32.
    """
    spread = np.sqrt(2 * degrees)
    terms = [
        np.array([degrees, spread, 0, 0, 0, 0]),
        np.array([-1, 0, 1, 0, 0, 0]) * 2 / 3,
        np.array([0, -7, 0, 1, 0, 0]) / (9 * spread),
        np.array([32, 0, -14, 0, -6, 0]) / (405 * degrees),
        np.array([0, -433, 0, 256, 0, 9]) / (4860 * degrees * spread),
    ]
    return floats(np.sum(terms, axis=0))


@pytree
class _TotalEnergy:
    """This source draws the total energy, as one normal parallel to all outliers and the rest."""

    amplitudes: Float[Operand, " instances"]
    series: Float[Operand, " powers"]

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds, which no graph changes."""
        return 8

    def __call__(self, trials: Trials) -> Residuals:
        """Draw each trial's component along the outliers, and its energy in other directions."""
        parallel, normal = trials.normal(streams.TOTAL, jnp.arange(2))
        rest = jnp.zeros(())
        for coefficient in self.series[::-1]:
            rest = rest * normal + coefficient
        return _Total(trials, parallel + of_instance(self.amplitudes, trials), rest)


@dataclass(frozen=True)
class _Total(Residuals):
    """These residuals are known only by their component along the outliers and their energy."""

    trials: Trials
    parallel: Array  # the component along the outliers
    rest: Array  # the energy in all other directions

    def along(self, members: Array, direction: Array) -> Array:
        """Return the component along the outliers, which was drawn as such and needs no sum."""
        return self.parallel

    def total_energy(self) -> Array:
        """Return the sum of all squared residuals of each trial."""
        return jnp.square(self.parallel) + self.rest
