"""Reads the arguments of `mcbench run`, runs its points and prints their tables."""

import logging

from mcbench.cli import terminal
from mcbench.cli.graph_keys import (
    GraphChoices,
    GraphFile,
    typed_keys,
    with_graph,
    with_graph_choice,
)
from mcbench.cli.keys import STUDY_DEFAULTS, Config, Keys
from mcbench.constraints.registry import CONSTRAINTS
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.measurements.registry import MEASUREMENTS
from mcbench.simulation.noises.registry import NOISES
from mcbench.studies.detection.settings import Settings

log = logging.getLogger(__name__)

_GROUPS = {
    registry.kind: registry.classes for registry in (ATTACKS, CONSTRAINTS, MEASUREMENTS, NOISES)
}
KEYS = Keys(
    "run",
    [Settings, GraphFile],
    STUDY_DEFAULTS,
    {"graph": GraphChoices(), **_GROUPS},
    can_sweep=True,
)
HELP = KEYS.help_text("""\
Usage: mcbench run [-m] [KEY=VALUE ...]

Draws a graph and an attack from the seed, simulates the null and the attack, and prints how
well each detector finds the attack (P_d, AUC) and names its nodes (error, precision, recall).
Results are stored in `out`; the same command run again goes on from there.

Examples
  mcbench run
  mcbench run graph=file graph.path=case118.m constraint=clustered trials=1000000
  mcbench run attack=moving "detectors=[exact,topk,oracle]" "pfa=[0.01,0.001]"
  mcbench run -m graph.nodes=50,500,5000 attack=constant,varying "snr=[0.5,1,2]"

With -m, a,b,c sweeps over the values. A list, [a,b], belongs to one point; quote it.
""")


def main(arguments: list[str]) -> None:
    """Run each point that the arguments give, and say where the results are."""
    from mcbench.cli.sweep import sweep

    keys = typed_keys(arguments)
    if "onr" in keys and "snr" not in keys:  # else an experiment's snr would replace it
        arguments = ["snr=null", *arguments]
    for config in sweep(KEYS, with_graph_choice(arguments), run_point, check=_settings):
        if config["out"] is not None:
            log.info("Results are in %s.", config["out"])  # a message is shown once


def run_point(config: Config) -> None:
    """Run one point of the sweep, and print its table."""
    from mcbench.cli.run_table import print_results
    from mcbench.studies.detection import run

    settings = _settings(config)
    with terminal.progress_bar() as progress:
        series = run.run_point(settings, progress)
    print_results(series, settings)


def _settings(config: Config) -> Settings:
    """Return the checked settings of one point."""
    return Settings(**with_graph(KEYS.keywords(config)))
