"""The instance that a seed draws: a graph, its dynamics and an attack."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from mcbench.engine.random import generator
from mcbench.errors import InputError, require_choice
from mcbench.graphs.generators import GENERATORS, generate
from mcbench.graphs.graph import Graph
from mcbench.simulation import dynamics
from mcbench.simulation.attacks import Attack, draw_attack
from mcbench.simulation.direct import Direct
from mcbench.simulation.residuals import Source
from mcbench.solvers.family import Family
from mcbench.studies.detection.settings import Settings

MAX_CELLS = 50_000_000  # nodes × frames
# Part of every point's name. Raise it when a seed would give other trials or a detector other
# answers, so that stored trials are not continued with unlike ones.
REVISION = 1


class Scenario:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.label, self.graph = _graph(settings)
        if self.graph.nodes * settings.frames > MAX_CELLS:
            raise InputError(
                f"nodes × frames is {self.graph.nodes:,} × {settings.frames}; lower one of them to "
                f"bring it to {MAX_CELLS:,} at most."
            )
        self.family = Family(self.graph, settings.limits)

    @property
    def config(self) -> dict[str, Any]:
        """All that affects the trials."""
        settings = self.settings
        return {
            "revision": REVISION,
            "graph_hash": self.graph.fingerprint,
            "nodes": self.graph.nodes,
            "attack": settings.attack,
            "constraint": settings.constraint,
            **vars(settings.limits),
            "frames": settings.frames,
            "seed": settings.seed,
        }

    @cached_property
    def attack(self) -> Attack:
        settings = self.settings
        weights = dynamics.edge_weights(self.graph, generator(settings.seed, "dynamics"))
        phi = dynamics.transition(self.graph, weights)
        rng = generator(settings.seed, "attacked set")
        return draw_attack(settings.attack, self.family, phi, settings.frames, rng)

    @property
    def onrs(self) -> list[float]:
        """The strengths as ONRs, rounded so that both axes name a strength alike."""
        share = 1.0
        if self.settings.axis == "snr":
            share = self.attack.members.shape[1] / self.graph.nodes
        return list(dict.fromkeys(float(f"{s * share:.12g}") for s in self.settings.strengths))

    def source(self, onr: float | None) -> Source:
        """The residuals under attack, or with no ONR those of the null."""
        settings, nodes = self.settings, self.graph.nodes
        sigma = float("inf") if onr is None else self.attack.sigma(onr, nodes)
        sets = settings.frames if settings.attack == "moving" else 1
        rows = min(settings.limits.max_nodes * sets, nodes)
        return Direct.of(self.attack, sigma, nodes, settings.attack, rows)


def _graph(settings: Settings) -> tuple[str, Graph]:
    given = settings.graph
    if given is None:
        given = "community" if settings.constraint == "clustered" else "sensor"
    if isinstance(given, str) and not Path(given).suffix and not Path(given).is_file():
        require_choice("graph", given, GENERATORS)
        return given, generate(given, settings.nodes, generator(settings.seed, "graph"))
    if isinstance(given, str | PathLike):
        from mcbench.graphs.files import read_graph_file

        return Path(given).name, read_graph_file(given)
    graph = Graph.from_networkx(given)
    return given.name or "networkx", graph
