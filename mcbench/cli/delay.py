"""Reads the arguments of `mcbench delay`, runs its points and prints their tables."""

from math import isclose

from mcbench.cli import terminal
from mcbench.cli.graph_study import run_points, study_keys
from mcbench.studies.delay.settings import DelaySettings

KEYS = study_keys("delay", DelaySettings)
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
    run_points(KEYS, arguments, run_point)


def run_point(settings: DelaySettings) -> None:
    """Run one point of the sweep, and print its table."""
    from mcbench.cli.result_table import (
        PrintedColumn,
        attack_text,
        interval_text,
        print_results_table,
    )
    from mcbench.studies.delay import run

    with terminal.progress_bar() as progress:
        results = run.DELAY.results(run.run_point(settings, progress))

    def column(heading: str, name: str, spec: str) -> PrintedColumn:
        """Return the column of the measure `name`, to be left out if it has no number."""
        return PrintedColumn.of_measure(heading, results, name, spec).unless_empty()

    measures = [result.measures for result in results]
    jumps = any(not isclose(each.case["arl"], each.measures.arl_reached) for each in results)
    columns = [
        PrintedColumn.of_case("SNR", results, "snr"),
        PrintedColumn("ARL", [each.case["arl"] for each in results], ",.10g"),
        *([column("reached", "arl_reached", ",.0f")] if jumps else []),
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
