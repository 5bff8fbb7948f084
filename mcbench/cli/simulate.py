"""Run `mcbench simulate`, which writes example files for `mcbench detect`."""

from pathlib import Path

from mcbench.cli import terminal
from mcbench.cli.graph_keys import GraphChoices, GraphFile, with_graph, with_graph_choice
from mcbench.cli.keys import Config, Keys
from mcbench.monitoring.graph_monitor.example_settings import ExampleSettings
from mcbench.shell import command_line

KEYS = Keys("simulate", [ExampleSettings, GraphFile], groups={"graph": GraphChoices()})
HELP = KEYS.help_text("""\
Usage: mcbench simulate [KEY=VALUE ...]

Writes example files for `mcbench detect`: graph.csv, a clean history.csv, and readings.csv with
an attack that starts halfway. attack.csv holds the truth, and phi.mtx the model's Φ (σ is 1).

Examples
  mcbench simulate out=demo
  mcbench simulate graph.path=case118.m attacked=5 offset=2 out=grid
""")


def main(arguments: list[str]) -> None:
    """Run the command with the arguments that follow its name."""
    from mcbench.cli.sweep import sweep

    sweep(KEYS, with_graph_choice(arguments), _write)


def _write(config: Config) -> None:
    """Write the files for one choice of keys, and say how to find their attack."""
    from mcbench.monitoring.graph_monitor.example import FILES, write_example

    truth, out = write_example(**with_graph(KEYS.keywords(config))), config["out"]
    terminal.echo(f"Wrote {', '.join(FILES)} in {out}.")
    if len(truth):
        first = truth.iloc[0]
        nodes = ", ".join(truth.node)
        terminal.echo(
            f"The attack adds {first.offset:g} to {nodes} from {first.start} to {first.end}."
        )
    edges, history, readings = (command_line(str(Path(out, name))) for name in FILES[:3])
    terminal.echo(
        f"\nFind it with\n  mcbench detect {readings} --graph {edges} --history {history}"
    )
