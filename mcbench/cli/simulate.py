"""`mcbench simulate`"""

import shlex
from pathlib import Path
from typing import Any

from mcbench.errors import InputError

HELP = """\
Usage: mcbench simulate [KEY=VALUE ...]

Writes example files for `mcbench detect`: graph.csv, a clean history.csv, and readings.csv with
an attack that starts halfway. attack.csv holds the truth, and phi.mtx the model's Φ (σ is 1).

Examples
  mcbench simulate out=demo
  mcbench simulate graph.path=case118.m attacked=5 offset=2 out=grid

  out=demo              the folder
  graph=sensor          or community, grid, random, scale_free, small_world
  graph.nodes=50
  graph.path=FILE       a graph of your own
  history=4032          frames, 5 minutes apart: two weeks
  frames=288            of readings: one day
  attacked=3            nodes; 0 plants no attack
  offset=3              in units of σ, added in each frame of the attack
  duration=24           frames
  seed=0
"""


def main(arguments: list[str]) -> None:
    from mcbench.cli.sweep import sweep

    if flags := [argument for argument in arguments if argument.startswith("-")]:
        raise InputError(f"Cannot read {flags[0]!r}; write key=value, as in out=demo.")
    keys = {argument.partition("=")[0] for argument in arguments}
    if "graph.path" in keys and "graph" not in keys:
        arguments = ["graph=file", *arguments]
    sweep("simulate", arguments, _write, paths={"graph.path"})


def _write(config: dict[str, Any]) -> None:
    from mcbench.monitoring.graph_monitor.example import FILES, write_example

    graph, out = config.pop("graph"), config.pop("out")
    if not out:
        raise InputError(f"out is {out!r}; give the name of a folder.")
    if "path" in graph and not graph["path"]:
        raise InputError("graph=file needs the file: add graph.path=FILE.")
    source = Path(graph.pop("path")) if "path" in graph else graph.pop("name")
    truth = write_example(out, source, **graph, **config)
    print(f"Wrote {', '.join(FILES)} in {out}.")
    if len(truth):
        first = truth.iloc[0]
        nodes = ", ".join(truth.node)
        print(f"The attack adds {first.offset:g} to {nodes} from {first.start} to {first.end}.")
    edges, history, readings = (shlex.quote(str(Path(out, name))) for name in FILES[:3])
    print(f"\nFind it with\n  mcbench detect {readings} --graph {edges} --history {history}")
