"""The detector of `run`, on recorded windows in place of simulated ones."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mcbench.constraints.family import Family
from mcbench.detectors import graph_aware
from mcbench.detectors.detector import Context
from mcbench.engine.binning import Binning
from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job, complete
from mcbench.engine.passes import Pass
from mcbench.engine.random import Trials, noise_key
from mcbench.engine.runner import Runner
from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.settings import Settings
from mcbench.ops.arrays import Operand, pytree
from mcbench.results.metrics import Distribution
from mcbench.simulation.attacks import Attack
from mcbench.simulation.direct import Direct
from mcbench.simulation.residuals import Frames, Reads, Source
from mcbench.studies.detection.trial import Scoring, passes

_BATCH_NUMBERS = 2**22
_BATCH_WINDOWS = (16, 4096)
_PILOT_TRIALS = 64


@pytree
class _Recorded:
    z: Float[Operand, "windows frames nodes"]  # ; a trial is a window

    def footprint(self, reads: Reads) -> int:
        return self.z[0].size

    def __call__(self, trials: Trials) -> Frames:
        return Frames(trials, jnp.take(self.z, trials.ids, axis=0, mode="clip").transpose(2, 1, 0))


class Search:
    def __init__(self, network: Network, settings: Settings, size_rule: str) -> None:
        limits = settings.limits
        if limits.max_cut is None and limits.max_degree is None:  # other nodes play no part
            network = Network(network.among_sensors, np.arange(len(network.positions)))
        self.nodes, self.positions = network.graph.nodes, network.positions
        self.sensor_at = np.full(self.nodes + 1, -1)
        self.sensor_at[self.positions] = np.arange(len(self.positions))
        self.settings, self.runner = settings, Runner(Hardware.choose(settings.device))

        family = Family(network.graph, replace(limits, max_nodes=min(limits.max_nodes, self.nodes)))
        some_set = family.draw(1, np.random.default_rng(0)).repeat(settings.window, axis=0)
        self.attack = Attack(some_set, np.ones(some_set.shape))
        self.stages = graph_aware.exact(
            Context(family, settings.attack, settings.window, some_set, {"size_rule": size_rule})
        )
        self.width = family.limits.max_nodes
        # A constant offset is judged by its sum over the window alone.
        self.frames = 1 if settings.attack == "constant" else settings.window
        fitting = 1 << (_BATCH_NUMBERS // (self.frames * self.nodes)).bit_length() >> 1
        self.batch = int(np.clip(fitting, *_BATCH_WINDOWS))

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From [windows, frames, sensors] to the statistics and [windows, frames or 1, width] sets.

        A sensor whose residuals are NaN adds nothing.
        """
        rows = []
        place = self.positions if (self.sensor_at[:-1] != np.arange(self.nodes)).any() else ...
        for start in range(0, len(z), self.batch):
            part = z[start : start + self.batch]
            table = np.zeros((self.batch, self.frames, self.nodes), np.float32)
            table[: len(part), :, place] = part
            table[np.isnan(table)] = 0
            trial = self._passes(_Recorded(table), Binning.of(0, 1))
            key = noise_key(0, "unused")
            rows.append(self.runner.run(trial, key, range(len(part)), keep=len(part)).rows)
        statistic, members = (
            np.concatenate([r[k] for r in rows]) for k in ("statistic", "members")
        )
        return statistic, self.sensor_at[members]

    def null(self, trials: int) -> Distribution:
        """The statistic under white Gaussian noise."""
        seed, spread = self.settings.seed, self.settings.limits.max_cut is None
        noise = Direct.of(self.attack, np.inf, self.nodes, self.settings.attack, self.width, spread)
        trial, key = self._passes(noise, Binning.of(0, 1)), noise_key(seed, "pilot")
        pilot = self.runner.run(trial, key, range(_PILOT_TRIALS), keep=_PILOT_TRIALS)
        binning = Binning.fit(pilot.rows["statistic"])
        job = Job("null", self._passes(noise, binning), seed, "null", trials)
        complete([job], self.runner, save=lambda: None)
        return Distribution.of(job.tally.histograms["statistic"], binning)

    def _passes(self, source: Source, binning: Binning) -> list[Pass]:
        moving = self.settings.attack == "moving"
        scoring = Scoring.of(self.attack.members, moving, self.width, self.width)
        return passes(self.stages, source, scoring, binning)
