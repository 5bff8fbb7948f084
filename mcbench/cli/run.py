"""Reads the arguments of `mcbench run`, runs its points and prints their tables."""

from mcbench.cli import terminal
from mcbench.cli.graph_keys import typed_keys
from mcbench.cli.graph_study import run_points, study_keys
from mcbench.studies.detection.settings import Settings

KEYS = study_keys("run", Settings)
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
    keys = typed_keys(arguments)
    if "onr" in keys and "snr" not in keys:  # else an experiment's snr would replace it
        arguments = ["snr=null", *arguments]
    run_points(KEYS, arguments, run_point)


def run_point(settings: Settings) -> None:
    """Run one point of the sweep, and print its table."""
    from mcbench.cli.run_table import print_results
    from mcbench.studies.detection import run

    with terminal.progress_bar() as progress:
        series = run.run_point(settings, progress)
    print_results(series, settings)
