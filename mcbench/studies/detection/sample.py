"""`mcbench.sample` draws labelled trials to train a detector on."""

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
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.supplied import SuppliedMeters
from mcbench.simulation.residuals import Reads, Source
from mcbench.studies.detection.scenario import Scenario
from mcbench.studies.detection.settings import Settings

if TYPE_CHECKING:
    import networkx as nx

MAX_NUMBERS = 1_000_000_000  # 5 GB with the labels
_CHUNK = 8192  # trials under one key


class Sample(NamedTuple):
    """A sample holds drawn trials, the marks of what was attacked in them, and their graph."""

    z: Float[np.ndarray, "trials frames meters"]  # the readings, in units of σ
    attacked: Bool[np.ndarray, "trials frames nodes"]
    graph: nx.Graph  # its nodes are in the order of the last axis


def sample(trials: int = 1000, **settings: Any) -> Sample:
    """Draw labelled trials at one strength, to train or to tune a detector on.

    The graph is the one that `run` draws from the same seed. The noise is never one that `run`
    uses, and neither are the attack's instances after the first.

    trials: how many to draw
    settings: those of `run`, with one strength: `snr` (1 by default) or `onr`. At a strength of 0
        the trials have no attack.

    Returns `z`, the residuals in units of σ, and `attacked`, which marks the attacked ones, both as
    [trials, frames, nodes]; and `graph`, whose nodes are in the order of that last axis. Under a
    `measurement`, the last axis of `z` is the meters, and for bad data so is that of `attacked`.

    >>> import mcbench
    >>> z, attacked, graph = mcbench.sample(100, nodes=12, max_nodes=2, snr=4)
    >>> z.shape, int(attacked[0, 0].sum()), len(graph)
    ((100, 4, 12), 2, 12)
    """
    for keyword in settings:
        require_choice("keyword", keyword, [field.name for field in declared(Settings)])
    axis = "onr" if settings.get("snr") is None and settings.get("onr") is not None else "snr"
    strength = 1 if settings.get(axis) is None else settings[axis]
    clean = np.ndim(strength) == 0 and strength == 0
    settings[axis] = 1 if clean else strength
    scenario = Scenario(Settings(trials=trials, **settings), purpose="sample")
    if len(scenario.onrs) > 1:
        raise InputError(f"{axis} is {strength!r}; give one strength for each sample.")

    z = _draw_readings(scenario, clean)
    on_meters = scenario.instances.on_meters
    attacked = np.zeros(z.shape if on_meters else (*z.shape[:2], scenario.graph.nodes), bool)
    if not clean:
        _mark_attacked(attacked, on_meters or scenario.instances)
    return Sample(z, attacked, scenario.graph.to_networkx())


def _draw_readings(scenario: Scenario, clean: bool) -> Float[np.ndarray, "trials frames meters"]:
    """Draw what a user's detector would get, under the null or under the attack."""
    settings, (onr,) = scenario.settings, scenario.onrs
    meters = scenario.meters
    shape = settings.trials, settings.frames, meters.count if meters else scenario.graph.nodes
    if np.prod(shape, dtype=float) > MAX_NUMBERS:
        raise InputError(
            f"trials × frames × nodes is {' × '.join(f'{n:,}' for n in shape)}; draw at most "
            f"{MAX_NUMBERS:,} numbers at a time."
        )
    source = scenario.null(onr) if clean else scenario.attacked(onr)
    passes = [Pass(_KeepReadings(source), {}, source.footprint(Reads()))]
    runner = Runner(Hardware.choose(settings.device), settings.batch)
    supply = meters.supply(scenario.instances) if isinstance(meters, SuppliedMeters) else None
    z = np.empty(shape, float if supply else np.float32)
    for chunk, start in enumerate(range(0, len(z), _CHUNK)):
        part = z[start : start + _CHUNK]
        key = noise_key(settings.seed, f"sample at {onr} {clean}", chunk)
        if supply is not None:
            part[:] = supply(key, 0.0 if clean else onr, np.arange(len(part)))
        else:
            part[:] = runner.run(passes, key, range(len(part)), len(part)).rows["z"].swapaxes(1, 2)
    return z


def _mark_attacked(attacked: Bool[np.ndarray, "trials frames nodes"], instances: Instances) -> None:
    """Set the marks of the nodes and frames to which each trial's instance adds something."""
    instance = np.arange(len(attacked)) % _CHUNK % len(instances)
    members = instances.members[instance]
    trial, frame, place = np.nonzero((members >= 0) & (instances.outliers[instance] != 0))
    attacked[trial, frame, members[trial, frame, place]] = True


@pytree
class _KeepReadings:
    """This keeps each trial's readings as a row, and counts nothing."""

    source: Source

    def __call__(self, trials: Trials) -> Outcome:
        """Draw the trials' readings, and return them as the row `z` of an outcome."""
        rows = {"z": self.source(trials).readings()}
        return Outcome({}, {}, rows, jnp.ones(len(trials.ids), bool))
