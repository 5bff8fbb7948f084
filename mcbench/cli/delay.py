"""Reads the arguments of `mcbench delay`, runs its points and prints their tables."""

import logging

from mcbench.cli import terminal
from mcbench.cli.graph_keys import GraphFile, with_graph, with_graph_choice
from mcbench.cli.keys import STUDY_DEFAULTS, Config, Keys
from mcbench.cli.run import KEYS as KEYS_OF_RUN
from mcbench.studies.delay.settings import DelaySettings

log = logging.getLogger(__name__)

KEYS = Keys("delay", [DelaySettings, GraphFile], STUDY_DEFAULTS, KEYS_OF_RUN.groups, can_sweep=True)
HELP = KEYS.help_text("""\
Usage: mcbench delay [-m] [KEY=VALUE ...]

Frames come without end, and an attack starts after `onset` of them. Prints how many attacked frames
each detector needs for its alarm (the delay), at the threshold that gives a false alarm once in
`arl` frames on average. Results are stored in `out`; the same command run again goes on from there.

Examples
  mcbench delay
  mcbench delay "detectors=[max,sum,exact,mine.py:chart]" "arl=[1e3,1e4]" "snr=[0.5,1]"
  mcbench delay -m graph.nodes=50,200,800 attack=steady snr=1 onset=100

With -m, a,b,c sweeps over the values. A list, [a,b], belongs to one point; quote it.
""")


def main(arguments: list[str]) -> None:
    """Run each point that the arguments give, and say where the results are."""
    from mcbench.cli.sweep import sweep

    for config in sweep(KEYS, with_graph_choice(arguments), run_point, check=_settings):
        if config["out"] is not None:
            log.info("Results are in %s.", config["out"])  # a message is shown once


def run_point(config: Config) -> None:
    """Run one point of the sweep, and print its table."""
    from mcbench.cli.result_table import (
        PrintedColumn,
        attack_text,
        interval_text,
        print_results_table,
    )
    from mcbench.studies.delay import run

    settings = _settings(config)
    with terminal.progress_bar() as progress:
        results = run.DELAY.results(run.run_point(settings, progress))

    def column(heading: str, name: str, spec: str) -> PrintedColumn:
        """Return the column of the measure `name`, to be left out if it has no number."""
        return PrintedColumn.of_measure(heading, results, name, spec).unless_empty()

    measures = [result.measures for result in results]
    columns = [
        PrintedColumn.of_case("SNR", results, "snr"),
        PrintedColumn.of_case("ARL", results, "arl"),
        PrintedColumn("(95%)", [f"{each.arl_low:,.0f}–{each.arl_high:,.0f}" for each in measures]),
        column("threshold", "threshold", ".4g"),
        PrintedColumn("delay (95%)", [interval_text(each.delay, ".2f") for each in measures]),
        *([column("early", "early", ".1%")] if settings.onset else []),
        *(column(name, name, ".2f") for name in ("error", "precision", "recall")),
        column("runs", "trials", ","),
        column("frames/s", "rate", ",.0f"),
    ]
    attack = attack_text({**results[0].settings, **results[0].tabled})
    title = f"{attack}, onset {settings.onset:,}, seed {settings.seed}"
    print_results_table(title, run.DELAY.schema, results, columns)


def _settings(config: Config) -> DelaySettings:
    """Return the checked settings of one point."""
    return DelaySettings(**with_graph(KEYS.keywords(config)))
