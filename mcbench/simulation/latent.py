"""Make trials' random numbers from given standard normals, which a Markov chain can move.

Sources and detectors run on them unchanged. What the first pass draws is made from the normals.
Whatever else a trial needs, such as its instance of the attack, the places of its heaviest nodes
and the further draws of later passes, follows from its id as usual.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, UInt
from scipy import special

from mcbench.engine.fading import Grouping
from mcbench.engine.given import run_on_rows
from mcbench.engine.passes import NO_BIN, Outcome, Pass
from mcbench.engine.random import Trials
from mcbench.engine.runner import Runner
from mcbench.engine.subset import Bins, States, chain_count, states_at
from mcbench.ops.arrays import Operand, barrier, ints, pytree, static
from mcbench.simulation import streams
from mcbench.simulation.direct import Direct
from mcbench.simulation.laws import ChiSquare
from mcbench.simulation.narrowed import narrowed
from mcbench.simulation.residuals import Frames, Reads, Source

Use = tuple[int, str]  # a stream, and what is drawn from it
Layout = tuple[tuple[Use, tuple[int, ...]], ...]  # the shape of each use's normals, in their order

_LIGHT_FOOTPRINT = 2048  # a move of such trials is over before threads for it have started
_LEAST_FITTING_SHARE = 0.003


def for_chains(null: Source, reads: Reads, fitting_share: float = 1.0) -> Source:
    """Return an equivalent null source that suits the Markov chains of a tail.

    In it, a small change of the normals changes the residuals little. Chains need not see the
    trials of other detectors, so white noise is drawn as the weights that this one reads. They are
    ranked only if it reads no others: ranks shuffle the remaining nodes. `fitting_share` is that of
    `share_within_degree`.
    """
    if not isinstance(null, Direct):
        return null
    if reads.attacked_alone:
        return replace(null, attacked_alone=True)
    # A trial's id places its ranks, and no small move changes that. If few ids put them on nodes
    # that fit the limit, the chains never find those ids. Only a deep search meets such limits.
    may_rank = reads.in_order or fitting_share >= _LEAST_FITTING_SHARE
    if may_rank and (narrower := narrowed(null, reads)):
        return narrower
    if reads.model is None:
        return _WhiteFrames(null.nodes, null.frames)
    shape = null.nodes, null.frames, len(null.attacked)
    ranked = Direct.null(reads.model, *shape, ranked=may_rank)
    return ranked if ranked.has_ranked(reads) else replace(ranked, ranks=0)


def share_within_degree(degrees: np.ndarray, max_nodes: int, max_degree: int | None) -> float:
    """Return the share of random sets of nodes whose total degree is at most `max_degree`.

    It is taken among the sets of the size of which most fit, as those give the rarest alarms.
    """
    if max_degree is None:
        return 1.0
    of_one = np.bincount(degrees)[: max_degree + 1] / len(degrees)
    of_total, shares = np.ones(1), []
    for _ in range(max_nodes):
        of_total = np.convolve(of_total, of_one)[: max_degree + 1]
        shares.append(of_total.sum())
    sizes = np.arange(1, max_nodes + 1)
    log_sets = sizes * np.log(len(degrees)) - special.gammaln(sizes + 1)
    return float(shares[np.argmax(log_sets + np.log(np.maximum(shares, 1e-300)))])


@pytree
class _WhiteFrames:
    """This source draws white noise in which each reading is one normal."""

    nodes: int = static()
    frames: int = static()

    def footprint(self, reads: Reads) -> int:
        """Return how many numbers a trial holds: all its readings, whatever is read."""
        return self.nodes * self.frames

    def __call__(self, trials: Trials) -> Frames:
        """Draw a standard normal for each node, frame and trial."""
        places = jnp.arange(self.nodes * self.frames).reshape(self.nodes, self.frames)
        return Frames(trials.normal(streams.FRAMES, places), trials)


class LatentPasses:
    """This runs a detector's passes on the states of the chains, to find each state's bin."""

    def __init__(self, runner: Runner, passes: Sequence[Pass], key: np.ndarray) -> None:
        """Find which normals the passes draw, and rebuild the passes to take those as given."""
        self.layout = layout = _layout(passes[0], key)
        self.normals = sum(math.prod(shape) for _, shape in layout)

        def latent(step: Pass) -> Pass:
            """Make a pass that reads the chains' states in place of trials, and keeps the bin."""
            host, top = step.host, step.bins["statistic"] - 1
            return Pass(
                runner.hardware.replicate(_OnStates(_BinAlone(step.function, top), key, layout)),
                bins={},
                footprint=step.footprint + self.normals,
                host=host and replace(host, observe=_OnStates(host.observe, key, layout)),
            )

        self.passes = [latent(step) for step in passes]
        is_light = passes[0].host is None and self.passes[0].footprint <= _LIGHT_FOOTPRINT
        self.runner = Runner(runner.hardware, batch=1) if is_light else runner

    def __call__(self, states: States) -> Bins:
        """Return the bin of the detector's statistic for each state of the Markov chains."""
        count, most = len(states), chain_count(self.normals)
        if count < most:  # filled up, they need no kernels of their own
            states = states_at(states, ints(np.arange(most) % count))
        return run_on_rows(self.runner, self.passes, states, count)["bin"]

    def each_normal(self) -> Grouping:
        """Return the grouping of a trial's normals that has one group for each normal."""
        return Grouping(((1, self.normals, 1),))

    def groupings_of_frames(self) -> list[Grouping]:
        """Return four ways to group a trial's normals: singly, by node, by frame, all together.

        They suit a detector that reads the frames. Sources draw such normals as [nodes, frames].
        Groupings that coincide are given once.
        """
        shapes = [(shape[0], math.prod(shape[1:])) for _, shape in self.layout]
        every = (
            self.each_normal(),
            Grouping(tuple((1, nodes, frames) for nodes, frames in shapes)),
            Grouping(tuple((nodes, frames, 1) for nodes, frames in shapes)),
            Grouping(((1, 1, self.normals),)),
        )
        return list({grouping.labels().tobytes(): grouping for grouping in every}.values())


@dataclass(frozen=True)
class _Latent(Trials):
    """These trials make their draws from given rows of normals.

    The places of a draw take a use's rows in turn, as they count up from 0 in every source.
    """

    rows: dict[Use, Float[Array, "normals trials"]]

    def bits(self, stream: int, place: Array) -> tuple[Array, Array]:
        """Return two random words for each place, made from the chain's normals where it has any.

        `refined` turns the words into the normal's uniform. Their other bits come from the trial's
        id.
        """
        a, b = super().bits(stream, place)
        if (normals := self._normals((stream, "bits"), place)) is None:
            return a, b
        scaled = jnp.minimum(_below(normals), 1 - 2.0**-24) * 2.0**32
        fraction = ((scaled - jnp.floor(scaled)) * 2.0**16).astype(jnp.uint32)
        b = b.reshape(place.size, -1)
        low_bits = (b[: len(normals)] >> 16 << 16) | fraction
        return _over(scaled.astype(jnp.uint32), a), _over(low_bits, b).reshape(a.shape)

    def uniforms(self, stream: int, place: Array) -> tuple[Array, Array]:
        """Return two uniforms for each place, made from the chain's normals where it has any."""
        u, v = self._plain.uniforms(stream, place)
        return (
            self._made((stream, "uniform"), place, _below, u),
            self._made((stream, "second uniform"), place, _below, v),
        )

    def normal(self, stream: int, place: Array) -> Array:
        """Return a normal for each place: the chain's own where it has one, else a fresh draw."""
        return self._made((stream, "normal"), place, jnp.asarray, self._plain.normal(stream, place))

    def normal_and_square(self, stream: int, place: Array) -> tuple[Array, Array]:
        """Return a normal and an independent normal's square, for each place.

        Both come from the Markov chain's state where that has normals for them, and are drawn
        afresh otherwise.
        """
        square = self._plain.normal_and_square(stream, place)[1]
        return self.normal(stream, place), self._made((stream, "square"), place, jnp.square, square)

    def chi_square(self, stream: int, place: Array, degrees: int) -> Array:
        """Return a chi-square for each place, made from the chain's normals where it has any."""

        def quantile(normals: Array) -> Array:
            """Map each normal to the chi-square value that has the same chance below it."""
            nearer = barrier(_below(-jnp.abs(normals)))
            below = jnp.where(normals < 0, nearer, 1 - nearer)
            above = jnp.where(normals < 0, 1 - nearer, nearer)
            return ChiSquare.of(degrees).quantile(below, above)

        plain = self._plain.chi_square(stream, place, degrees)
        return self._made((stream, "chi-square"), place, quantile, plain)

    @property
    def _plain(self) -> Trials:
        """Return the same trials as ordinary ones, which ignore the chain's normals."""
        return Trials(self.key, self.ids)

    def _normals(self, use: Use, place: Array) -> Array | None:
        """Return the chain's normals for one kind of draw, or None if it has none for that."""
        return self.rows[use][: place.size] if use in self.rows else None

    def _made(self, use: Use, place: Array, make: Any, plain: Array) -> Array:
        """Return `make` of the chain's normals for a draw, and `plain` where it has none."""
        normals = self._normals(use, place)
        return plain if normals is None else _over(make(normals), plain)


@dataclass(frozen=True)
class _Recorder(_Latent):
    """These trials note the shape of each use's largest draw."""

    shapes: dict[Use, tuple[int, ...]] = field(default_factory=dict)

    def _normals(self, use: Use, place: Array) -> None:
        """Note the shape of a draw, and return None so that it is drawn as usual."""
        self.shapes[use] = max(self.shapes.get(use, (0,)), place.shape, key=math.prod)


def _layout(first: Pass, key: np.ndarray) -> Layout:
    """Trace the first pass, and return the shape of each draw of random numbers that it makes."""
    shapes: dict[Use, tuple[int, ...]] = {}
    draws = first.function if first.host is None else first.host.observe
    jax.eval_shape(
        lambda draws, key, ids: draws(_Recorder(key, ids, {}, shapes)),
        draws,
        key,
        np.zeros(16, np.uint32),
    )
    return tuple(shapes.items())


def _below(normals: Array) -> Array:
    """Return the chance that a standard normal lies below each value, precise even near 0."""
    return jnp.maximum(lax.erfc(-normals / math.sqrt(2)) / 2, 1e-30)


def _over(leading: Float[Array, "rows trials"], plain: Array) -> Array:
    """Return the plain draws with their first places replaced by `leading`.

    The replaced draws are then never computed.
    """
    rest = plain.reshape(-1, plain.shape[-1])[len(leading) :]
    return (jnp.concatenate([leading, rest]) if len(rest) else leading).reshape(plain.shape)


@pytree
class _OnStates:
    """This turns a function of trials into a function of the chains' states."""

    function: Any
    key: UInt[Operand, " 2"]
    layout: Layout = static()

    def __call__(self, states: Float[Array, "normals+1 trials"], *solved: Any) -> Any:
        """Call the function on trials whose random numbers come from these states of chains."""
        rows, start = {}, 0
        for use, shape in self.layout:
            rows[use] = states[start : start + math.prod(shape)]
            start += math.prod(shape)
        trials = _Latent(jnp.asarray(self.key), states[-1].astype(jnp.uint32), rows)
        return self.function(trials, *solved)


@pytree
class _BinAlone:
    """This runs a pass, and keeps only the statistic's bin, as a row.

    A trial that failed may have been an alarm, so it gets the top bin, which passes any threshold.
    """

    function: Any
    top_bin: int = static()

    def __call__(self, trials: Trials, *solved: Any) -> Outcome:
        """Run the pass on the trials, and return an outcome whose one row is their bins."""
        outcome = self.function(trials, *solved)
        bins = outcome.bins["statistic"]
        return Outcome(
            {}, {}, {"bin": jnp.where(bins == NO_BIN, self.top_bin, bins)}, outcome.settled
        )
