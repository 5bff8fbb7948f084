"""The detector `clairvoyant` knows the outliers, so no test has a higher P_d in Gaussian noise.

Its statistic is oᵀΣ⁻¹z / d, with d² = oᵀΣ⁻¹o. That is a standard normal under the null, and is
shifted by d under attack.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.errors import InputError
from mcbench.graphs.products import Product, product
from mcbench.ops.arrays import Operand, floats, pytree
from mcbench.simulation.colour import Colour, mix_frames
from mcbench.simulation.instances import Instances, by_node
from mcbench.simulation.measurements.meters import MeterResiduals
from mcbench.simulation.residuals import Frames, Reads, Residuals, of_instance


def clairvoyant(context: Context) -> list[Stage]:
    """Prepare the filter that is matched to each instance of the attack."""
    if context.unknowns:
        raise InputError(
            f"`clairvoyant` would be no bound with {' and '.join(context.unknowns)}: it needs "
            "known outliers in white or coloured Gaussian noise. Leave it out, or use `oracle`."
        )
    if context.meters is not None:
        return [Stage(_OnMeters())]
    attack, colour = context.attack, context.colour
    width = attack.members.shape[2]
    if colour is None or colour.is_white:
        weights = attack.outliers / np.sqrt(attack.energies)[:, None, None]
        return [Stage(_Matched(*attack.laid_out(width, weights)), reads=Reads(matched=True))]
    weights = attack.outliers / _deflections(attack, colour)[:, None, None]
    over_nodes = product((colour.node_whitener @ colour.node_whitener).tocsr())
    over_frames = floats(colour.frame_whitener.T @ colour.frame_whitener)
    return [Stage(_InColour(over_nodes, over_frames, _Matched(*attack.laid_out(width, weights))))]


def _deflections(attack: Instances, colour: Colour) -> Float[np.ndarray, " instances"]:
    """Return by how many deviations each instance moves its matched filter, as it was drawn."""
    deflections = []
    for members, outliers in zip(attack.members, attack.outliers, strict=True):
        nodes, table = by_node(members, outliers)
        whitened = sparse.csr_array(colour.frame_whitener @ table) @ colour.node_whitener[nodes]
        deflections.append(np.linalg.norm(whitened.data))
    return np.array(deflections)


@pytree
class _Matched:
    """This correlates the residuals with the outliers of each trial's instance."""

    members: Int[Operand, "size frames instances"]
    weights: Float[Operand, "size frames instances"]

    def __call__(self, residuals: Residuals) -> Verdict:
        """Return as the statistic the residuals' component along each trial's true outliers."""
        members = of_instance(self.members, residuals.trials)
        return Verdict(residuals.along(members, of_instance(self.weights, residuals.trials)))


@pytree
class _OnMeters:
    """This correlates a linear measurement's readings with each trial's signal."""

    def __call__(self, residuals: MeterResiduals) -> Verdict:
        """Return as the statistic the readings' match with each trial's true signal."""
        return Verdict(residuals.matched())


@pytree
class _InColour:
    """This multiplies the residuals by the inverse of their covariance, and correlates them."""

    over_nodes: Product
    over_frames: Float[Operand, "frames frames"]
    matched: _Matched

    def __call__(self, residuals: Residuals) -> Verdict:
        """Weight the residuals by their inverse covariance, and apply the matched filter."""
        z = mix_frames(self.over_frames, self.over_nodes @ residuals.frames())
        return self.matched(Frames(z, residuals.trials))
