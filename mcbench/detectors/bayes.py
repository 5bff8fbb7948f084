"""The detector `bayes` is the likelihood-ratio test that knows the strength and the set's size.

Its statistic is the log of the sum, over the feasible sets, of the product of their nodes'
likelihood ratios. It names the nodes whose posterior is above ½.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.models import Model, model_for
from mcbench.errors import InputError
from mcbench.graphs.products import Product, product
from mcbench.ops.arrays import Operand, Scalar, floats, padded, pytree, rounded_up, static, take
from mcbench.ops.top import heaviest
from mcbench.simulation.models import CONSTANT, AttackModel
from mcbench.simulation.residuals import Reads, Residuals

MOST_SETS = 200_000  # that are summed one by one
_AMPLITUDES = 16  # stand for the attack's, where its nodes are not equally strong
_KNOTS = 2048
_IMPOSSIBLE = -1e30  # a log ratio; −inf would give NaN in sums of differences


def bayes(context: Context) -> list[Stage]:
    """Prepare the detector `bayes`, which sums the likelihood ratio over the possible sets.

    It sums over a list of the feasible sets, or over all sets of one size.
    """
    if np.ptp(sizes := (context.attack.members >= 0).sum(axis=2)):
        raise InputError(
            f"`bayes` knows the size of the attacked set, but this attack has {sizes.min()} to "
            f"{sizes.max()} nodes in a frame. Leave it out; `clairvoyant` bounds any detector."
        )
    model, graph, size = model_for(context), context.family.graph, _size(context)
    sums: _OverListed | _OverAnyNodes
    if (sets := _listed(context)) is not None:
        sums, numbers = _OverListed.of(sets, graph.nodes), 2 * len(sets) + graph.nodes
    else:
        eligible = context.family.constraint.eligible(graph)
        sums, numbers = _OverAnyNodes(eligible, size), 3 * size * graph.nodes
    kind = _RATIOS.get(context.model, _OfEnergy)
    ratio = kind.of(_amplitudes(context), context.model.degrees(context.frames))
    test = _Bayes(model, ratio, sums, min(2 * size, graph.nodes))
    return [Stage(test, model.problems * numbers, Reads(model.reads))]


def standing(context: Context) -> str:
    """Return "optimum" if this is the best possible test here, and otherwise why it is not."""
    constraint, reasons = context.family.constraint, []
    if (_listed(context) is None and not constraint.limits_only_size) or context.frame_families:
        reasons.append("conflicts ignored")
    if np.ptp(amplitudes := _amplitudes(context)) > 1e-6 * amplitudes.max():
        reasons.append("strengths averaged")
    if not context.white:
        reasons.append("white noise assumed")
    elif context.unknowns:
        reasons.append("reaction ignored")
    if not context.attack.is_uniform:
        reasons.append("uniform sets assumed")
    return ", ".join(reasons) or "optimum"


def _size(context: Context) -> int:
    """Return the size of the sets that the test sums over."""
    return min(context.attack.members.shape[2], context.max_nodes)


def _listed(context: Context) -> np.ndarray | None:
    """Return all feasible sets of the attack's size, or None if there are none or too many."""
    sets = context.family.all_of_size(_size(context), MOST_SETS)
    return sets if sets is not None and len(sets) else None


def _amplitudes(context: Context) -> Float[np.ndarray, "columns amplitudes"]:
    """Return quantiles of the root of an attacked node's energy in σ², over all instances."""
    attack = context.attack
    sigmas = attack.sigmas(context.onr, context.family.graph.nodes)[:, None, None]
    energy = np.where(attack.members >= 0, np.square(attack.outliers / sigmas), np.nan)
    if context.model.sets(context.frames) == 1:
        energy = energy.sum(axis=1, keepdims=True)
    levels = (np.arange(_AMPLITUDES) + 0.5) / _AMPLITUDES
    attacked = [column[~np.isnan(column)] for column in energy.swapaxes(0, 1)]
    return np.sqrt([np.quantile(column if len(column) else [0], levels) for column in attacked])


@pytree
class _OfSum:
    """This gives a node's log likelihood ratio from its sum, for each sign of the offset."""

    amplitude: Scalar

    @classmethod
    def of(cls, amplitudes: np.ndarray, degrees: int) -> "_OfSum":
        """Make the likelihood ratio for an offset that is the mean of the attacked amplitudes."""
        return cls(floats(amplitudes.mean()))

    def joined(self, total: Array, posterior: Array) -> tuple[Array, Array]:
        """Combine the two signs' results into each trial's statistic and nodes' posteriors.

        The two signs are alternatives.
        """
        statistic = logsumexp(total, axis=0)
        return statistic, (posterior * jnp.exp(total - statistic)).sum(axis=1, keepdims=True)

    def __call__(self, sums: Array) -> Array:
        """Return each node's log likelihood ratio, from its sum over the frames."""
        return (sums - self.amplitude / 2) * self.amplitude


@pytree
class _OfEnergy:
    """This gives a node's log likelihood ratio from its energy, for outliers in any direction."""

    table: Float[Operand, "columns knots"]
    step: Scalar

    @classmethod
    def of(cls, amplitudes: np.ndarray, degrees: int) -> "_OfEnergy":
        """Tabulate the ratio, averaged over the amplitudes, against the root of the energy."""
        roots, step = np.linspace(0, amplitudes.max() + degrees**0.5 + 12, _KNOTS, retstep=True)
        amplitude = amplitudes[..., None]
        each = _log_mean_over_directions(amplitude * roots, degrees) - amplitude**2 / 2
        return cls(floats(special.logsumexp(each, axis=1) - np.log(_AMPLITUDES)), floats(step))

    def __call__(self, energies: Float[Array, "nodes columns trials"]) -> Array:
        """Return each node's log likelihood ratio, by looking its energy up in the table."""
        place = jnp.sqrt(energies) / self.step
        left = jnp.minimum(place, _KNOTS - 2).astype(jnp.int32)  # the last piece is carried on
        cell = left + _KNOTS * np.arange(len(self.table), dtype=np.int32)[:, None]
        low, high = (take(self.table.ravel(), cell + i) for i in (0, 1))
        return low + (high - low) * (place - left)

    def joined(self, total: Array, posterior: Array) -> tuple[Array, Array]:
        """Combine the frames' results into each trial's statistic and nodes' posteriors.

        The frames' sets are independent.
        """
        return total.sum(axis=0), posterior


_RATIOS: dict[AttackModel, type[_OfSum | _OfEnergy]] = {CONSTANT: _OfSum}


def _log_mean_over_directions(x: np.ndarray, degrees: int) -> np.ndarray:
    """Return log E exp(x u₁) for a random unit vector u: log ₀F₁(; degrees / 2; x² / 4)."""
    half = degrees / 2
    with np.errstate(all="ignore"):
        scaled = special.ive(half - 1, x)
        by_bessel = np.log(scaled) + x + special.gammaln(half) - (half - 1) * np.log(x / 2)
    # Where the Bessel function leaves the floats, its uniform expansion is close.
    root = np.sqrt(1 + (x / half) ** 2)
    expanded = half * (root - 1) - (half - 1) * np.log((1 + root) / 2) - np.log(root) / 2
    return np.where(np.isfinite(by_bessel) & (scaled > 1e-290), by_bessel, expanded)


@pytree
class _OverListed:
    """This adds up the likelihood ratios of the sets in a list."""

    sets: Int[Operand, "sets size"]  # rows of −1 fill it up
    to_nodes: Product

    @classmethod
    def of(cls, sets: np.ndarray, nodes: int) -> "_OverListed":
        """Prepare the sum over these [sets, size] positions."""
        rows, places = rounded_up(len(sets)), np.arange(sets.size) // sets.shape[1]
        holds = sparse.csr_array((np.ones(sets.size), (sets.ravel(), places)), (nodes, rows))
        return cls(padded(sets.astype(np.int32), rows, -1), product(holds))

    def __call__(self, ratios: Float[Array, "nodes draws"]) -> tuple[Array, Array]:
        """Return the log of the likelihood ratios summed over the listed sets.

        `ratios` holds each node's log ratio. Also return each node's posterior: the share of that
        sum from the sets that hold it.
        """
        products: Any = sum(take(ratios, jnp.maximum(column, 0)) for column in self.sets.T)
        products = jnp.where(self.sets[:, :1] >= 0, products, _IMPOSSIBLE)
        total = logsumexp(products, axis=0)
        return total, self.to_nodes @ jnp.exp(products - total)


@pytree
class _OverAnyNodes:
    """This adds up the ratios of all sets of one size, as an elementary symmetric polynomial."""

    eligible: Bool[Operand, " nodes"]
    size: int = static()

    def __call__(self, ratios: Float[Array, "nodes draws"]) -> tuple[Array, Array]:
        """Return the log of the likelihood ratios summed over all sets of `size` eligible nodes.

        `ratios` holds each node's log ratio. Also return each node's posterior: the share of that
        sum from the sets that hold it.
        """
        ratios = jnp.where(self.eligible[:, None], ratios, _IMPOSSIBLE)

        def add_node(sums: Array, ratio: Array) -> tuple[Array, Array]:
            """Update the log sums of the sets' ratios, one for each size, with one more node.

            sums[j] is over the sets of j among the nodes so far.
            """
            with_node = jnp.logaddexp(sums[1:], sums[:-1] + ratio)
            return jnp.concatenate([sums[:1], with_node]), sums[:-1]

        empty = jnp.full((self.size + 1, ratios.shape[1]), _IMPOSSIBLE).at[0].set(0)
        sums, before = lax.scan(add_node, empty, ratios)
        _, after = lax.scan(add_node, empty, ratios, reverse=True)
        return sums[-1], jnp.exp(before + after[:, ::-1] + (ratios - sums[-1])[:, None]).sum(axis=1)


@pytree
class _Bayes:
    """This gives the log of the summed ratios, and names the nodes whose posterior is above ½."""

    model: Model
    ratio: _OfSum | _OfEnergy
    sums: _OverListed | _OverAnyNodes
    width: int = static()  # more nodes cannot have a posterior above ½

    def __call__(self, residuals: Residuals) -> Verdict:
        """Return each trial's log likelihood ratio, and the nodes that are likely attacked."""
        ratios = self.ratio(self.model.weights(residuals))
        total, posterior = self.sums(ratios.reshape(len(ratios), -1))
        total, posterior = total.reshape(ratios.shape[1:]), posterior.reshape(ratios.shape)
        statistic, posterior = self.ratio.joined(total, posterior)
        top = heaviest(posterior, self.width)
        return Verdict(statistic, jnp.where(top.value > 0.5, top.index, -1))
