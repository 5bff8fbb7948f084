"""Trials whose randomness comes from given standard normals, so that a Markov chain can move it.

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

from mcbench.engine.given import run_on_arrays
from mcbench.engine.passes import NO_BIN, Outcome, Pass
from mcbench.engine.random import Trials
from mcbench.engine.runner import Runner
from mcbench.engine.subset import Bins, States
from mcbench.ops.arrays import Operand, barrier, pytree, static
from mcbench.simulation.direct import Direct
from mcbench.simulation.laws import ChiSquare
from mcbench.simulation.models import CONSTANT
from mcbench.simulation.narrowed import narrowed
from mcbench.simulation.residuals import Reads, Source

Use = tuple[int, str]  # a stream, and what is drawn from it
Layout = tuple[tuple[Use, int], ...]  # the normals of each use, in the order of their rows

_LIGHT_FOOTPRINT = 2048  # a move of such trials is over before threads for it have started


def for_chains(null: Source, reads: Reads) -> Source:
    """The same law, drawn so that a small move of the normals is a small move of what is read.

    Chains need not see the trials of other detectors, so white noise is drawn as the weights that
    this one reads. They are ranked only if it reads no others: ranks shuffle the remaining nodes.
    """
    if not isinstance(null, Direct):
        return null
    if reads.attacked_alone:
        return replace(null, attacked_alone=True)
    if own := narrowed(null, reads):
        return own
    shape = null.nodes, null.frames, len(null.attacked)
    ranked = Direct.null(reads.model or CONSTANT, *shape, ranked=True)
    return ranked if ranked.has_ranked(reads) else replace(ranked, ranks=0)


class LatentPasses:
    """The bin of the statistic for each state of the chains."""

    def __init__(self, runner: Runner, passes: Sequence[Pass], key: np.ndarray) -> None:
        layout = _layout(passes[0], key)
        self.normals = sum(count for _, count in layout)

        def latent(step: Pass) -> Pass:
            host = step.host
            return Pass(
                runner.hardware.replicate(_OnStates(_BinAlone(step.function), key, layout)),
                bins={},
                footprint=step.footprint + self.normals,
                host=host and replace(host, observe=_OnStates(host.observe, key, layout)),
            )

        self.passes = [latent(step) for step in passes]
        is_light = passes[0].host is None and self.passes[0].footprint <= _LIGHT_FOOTPRINT
        self.runner = Runner(runner.hardware, batch=1) if is_light else runner

    def __call__(self, states: States) -> Bins:
        return run_on_arrays(self.runner, self.passes, states)["bin"]


@dataclass(frozen=True)
class _Latent(Trials):
    """The places of a draw take a use's rows in turn, as they count up from 0 in every source."""

    rows: dict[Use, Float[Array, "normals trials"]]

    def bits(self, stream: int, place: Array) -> tuple[Array, Array]:
        """A normal sets the uniform that `refined` makes of the words; the rest is the id's."""
        a, b = super().bits(stream, place)
        if (normals := self._normals((stream, "bits"), place)) is None:
            return a, b
        scaled = jnp.minimum(_below(normals), 1 - 2.0**-24) * 2.0**32
        fraction = ((scaled - jnp.floor(scaled)) * 2.0**16).astype(jnp.uint32)
        b = b.reshape(place.size, -1)
        low_bits = (b[: len(normals)] >> 16 << 16) | fraction
        return _over(scaled.astype(jnp.uint32), a), _over(low_bits, b).reshape(a.shape)

    def uniforms(self, stream: int, place: Array) -> tuple[Array, Array]:
        u, v = self._plain.uniforms(stream, place)
        return (
            self._made((stream, "uniform"), place, _below, u),
            self._made((stream, "second uniform"), place, _below, v),
        )

    def normal(self, stream: int, place: Array) -> Array:
        return self._made((stream, "normal"), place, jnp.asarray, self._plain.normal(stream, place))

    def normal_and_square(self, stream: int, place: Array) -> tuple[Array, Array]:
        square = self._plain.normal_and_square(stream, place)[1]
        return self.normal(stream, place), self._made((stream, "square"), place, jnp.square, square)

    def chi_square(self, stream: int, place: Array, degrees: int) -> Array:
        def quantile(normals: Array) -> Array:
            nearer = barrier(_below(-jnp.abs(normals)))
            below = jnp.where(normals < 0, nearer, 1 - nearer)
            above = jnp.where(normals < 0, 1 - nearer, nearer)
            return ChiSquare.of(degrees).quantile(below, above)

        plain = self._plain.chi_square(stream, place, degrees)
        return self._made((stream, "chi-square"), place, quantile, plain)

    @property
    def _plain(self) -> Trials:
        return Trials(self.key, self.ids)

    def _normals(self, use: Use, place: Array) -> Array | None:
        return self.rows[use][: place.size] if use in self.rows else None

    def _made(self, use: Use, place: Array, make: Any, plain: Array) -> Array:
        normals = self._normals(use, place)
        return plain if normals is None else _over(make(normals), plain)


@dataclass(frozen=True)
class _Recorder(_Latent):
    """Notes how many normals each use would take."""

    counts: dict[Use, int] = field(default_factory=dict)

    def _normals(self, use: Use, place: Array) -> None:
        self.counts[use] = max(self.counts.get(use, 0), place.size)


def _layout(first: Pass, key: np.ndarray) -> Layout:
    counts: dict[Use, int] = {}
    draws = first.function if first.host is None else first.host.observe
    jax.eval_shape(
        lambda draws, key, ids: draws(_Recorder(key, ids, {}, counts)),
        draws,
        key,
        np.zeros(16, np.uint32),
    )
    return tuple(counts.items())


def _below(normals: Array) -> Array:
    """The normal distribution function, which keeps its relative precision near 0."""
    return jnp.maximum(lax.erfc(-normals / math.sqrt(2)) / 2, 1e-30)


def _over(leading: Float[Array, "rows trials"], plain: Array) -> Array:
    """The plain draws with their first places replaced. Those are then never computed."""
    rest = plain.reshape(-1, plain.shape[-1])[len(leading) :]
    return (jnp.concatenate([leading, rest]) if len(rest) else leading).reshape(plain.shape)


@pytree
class _OnStates:
    function: Any
    key: UInt[Operand, " 2"]
    layout: Layout = static()

    def __call__(self, states: Float[Array, "normals+1 trials"], *solved: Any) -> Any:
        rows, start = {}, 0
        for use, count in self.layout:
            rows[use] = states[start : start + count]
            start += count
        trials = _Latent(jnp.asarray(self.key), states[-1].astype(jnp.uint32), rows)
        return self.function(trials, *solved)


@pytree
class _BinAlone:
    function: Any

    def __call__(self, trials: Trials, *solved: Any) -> Outcome:
        outcome = self.function(trials, *solved)
        bins = outcome.bins["statistic"]
        return Outcome({}, {}, {"bin": jnp.where(bins == NO_BIN, 0, bins)}, outcome.settled)
