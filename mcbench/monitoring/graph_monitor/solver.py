"""Run the exact detector of `run` on recorded windows, in place of simulated ones."""

from dataclasses import replace

import numpy as np

from mcbench.constraints.family import Family
from mcbench.detectors import graph_aware
from mcbench.detectors.detector import Context
from mcbench.detectors.given import verdicts_on
from mcbench.engine.binning import Binning
from mcbench.engine.devices import Hardware
from mcbench.engine.jobs import Job, complete
from mcbench.engine.pilot import run_pilot
from mcbench.engine.runner import Runner
from mcbench.monitoring.graph_monitor.network import Network
from mcbench.monitoring.graph_monitor.settings import DetectSettings
from mcbench.results.metrics import Distribution
from mcbench.simulation.direct import Direct
from mcbench.studies.detection.trial import passes


class WindowSolver:
    """A solver finds the best feasible set of each window exactly, on the chosen device."""

    def __init__(self, network: Network, settings: DetectSettings, size_rule: str) -> None:
        """Prepare the detector `exact` for this network's sensors, under a size rule."""
        constraint = settings.set_constraint
        if constraint.ignores_other_nodes:
            network = Network(network.among_sensors, np.arange(len(network.positions)))
        self.nodes, self.positions = network.graph.nodes, network.positions
        self.sensor_at = np.full(self.nodes + 1, -1)
        self.sensor_at[self.positions] = np.arange(len(self.positions))
        self.settings, self.runner = settings, Runner(Hardware.choose(settings.device))

        self.width = min(constraint.max_nodes, self.nodes)
        family = Family(network.graph, replace(constraint, max_nodes=self.width))
        family.require_a_set()
        self.stages = graph_aware.exact(
            Context(family, settings.model, settings.window, {"size_rule": size_rule})
        )
        # A constant offset is judged by its sum over the window alone.
        self.frames = 1 if settings.sums_windows else settings.window

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the statistics and the [windows, frames or 1, width] sets of these residuals.

        They are [windows, frames, sensors], and a NaN among them adds nothing.
        """
        place = self.positions if (self.sensor_at[:-1] != np.arange(self.nodes)).any() else ...

        def on_the_graph(part: np.ndarray) -> np.ndarray:
            """Spread the sensors' residuals over all nodes, with 0 for the others."""
            table = np.zeros((len(part), self.frames, self.nodes), np.float32)
            table[:, :, place] = part
            table[np.isnan(table)] = 0
            return table

        statistic, members = verdicts_on(self.runner, self.stages, z, self.width, on_the_graph)
        return statistic, self.sensor_at[members]

    def null(self, trials: int) -> Distribution:
        """Simulate the distribution of the statistic under white Gaussian noise."""
        settings, ranked = self.settings, self.settings.set_constraint.limited_by_inner_edges
        noise = Direct.null(settings.model, self.nodes, settings.window, self.width, ranked)
        pilot = run_pilot(self.runner, passes(self.stages, noise, Binning.of(0, 1)), settings.seed)
        binning = Binning.fit(pilot.rows["statistic"])
        job = Job("null", passes(self.stages, noise, binning), settings.seed, "null", trials)
        complete([job], self.runner, save=lambda: None)
        return Distribution.of(job.tally.histograms["statistic"], binning)
