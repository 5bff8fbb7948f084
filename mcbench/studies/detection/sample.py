"""`mcbench.sample`: labelled trials to train a detector on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from mcbench.engine.devices import Hardware
from mcbench.engine.passes import Outcome, Pass
from mcbench.engine.random import Trials, noise_key
from mcbench.engine.runner import Runner
from mcbench.errors import InputError, require_choice
from mcbench.ops.arrays import pytree
from mcbench.settings import declared
from mcbench.simulation.residuals import Reads, Source
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings

if TYPE_CHECKING:
    import networkx as nx

MAX_NUMBERS = 1_000_000_000  # 5 GB with the labels
_CHUNK = 8192  # trials under one key


class Sample(NamedTuple):
    z: Float[np.ndarray, "trials frames nodes"]  # the residuals, in units of σ
    attacked: Bool[np.ndarray, "trials frames nodes"]
    graph: nx.Graph  # its nodes are in the order of the last axis


def sample(trials: int = 1000, **settings: Any) -> Sample:
    """Trials at one strength, `snr` (1 by default) or `onr`; at 0 they have no attack.

    The settings are those of `run`. The graph is the one that `run` draws from the same seed. The
    noise is never one that `run` uses, and neither are the attack's instances after the first.
    """
    for keyword in settings:
        require_choice("keyword", keyword, [one.name for one in declared(Settings)])
    axis = "onr" if settings.get("snr") is None and settings.get("onr") is not None else "snr"
    strength = 1 if settings.get(axis) is None else settings[axis]
    clean = np.ndim(strength) == 0 and strength == 0
    settings[axis] = 1 if clean else strength
    checked = Settings(trials=trials, **settings)
    scenario = Scenario(checked, purpose="sample")
    if len(scenario.onrs) > 1:
        raise InputError(f"{axis} is {strength!r}; give one strength for each sample.")
    shape = checked.trials, checked.frames, scenario.graph.nodes
    if np.prod(shape, dtype=float) > MAX_NUMBERS:
        raise InputError(
            f"trials × frames × nodes is {' × '.join(f'{n:,}' for n in shape)}; draw at most "
            f"{MAX_NUMBERS:,} numbers at a time."
        )

    (onr,), instances = scenario.onrs, scenario.instances
    source = scenario.null(onr) if clean else scenario.attacked(onr)
    passes = [Pass(_Frames(source), {}, source.footprint(Reads()))]
    runner, z = Runner(Hardware.choose(checked.device), checked.batch), np.empty(shape, np.float32)
    for chunk, start in enumerate(range(0, len(z), _CHUNK)):
        part, key = (
            z[start : start + _CHUNK],
            noise_key(checked.seed, f"sample at {onr} {clean}", chunk),
        )
        part[:] = runner.run(passes, key, range(len(part)), len(part)).rows["z"].swapaxes(1, 2)

    attacked = np.zeros(shape, bool)
    if not clean:
        instance = np.arange(len(z)) % _CHUNK % len(instances)
        members = instances.members[instance]
        trial, frame, place = np.nonzero((members >= 0) & (instances.outliers[instance] != 0))
        attacked[trial, frame, members[trial, frame, place]] = True
    return Sample(z, attacked, scenario.graph.to_networkx())


@pytree
class _Frames:
    source: Source

    def __call__(self, trials: Trials) -> Outcome:
        return Outcome({}, {}, {"z": self.source(trials).frames()}, jnp.ones(len(trials.ids), bool))
