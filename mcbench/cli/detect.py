"""`mcbench detect`"""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcbench.cli.options import Parser

if TYPE_CHECKING:
    from mcbench.monitoring.graph_monitor.result import Detection

HELP = """\
Usage: mcbench detect READINGS [--graph FILE] --history CLEAN [OPTIONS]
       mcbench detect READINGS [--graph FILE] --phi FILE --sigma NUMBER [OPTIONS]

Says whether anything is wrong in the readings, when, and at which nodes. Prints the events, and
writes tables and a page. Readings are CSV, Parquet or Excel: a row for each time, a column for
each node, with or without a column of times.

Examples
  mcbench simulate out=demo
  mcbench detect demo/readings.csv --graph demo/graph.csv --history demo/history.csv
  mcbench detect today.xlsx --history last_month.xlsx --exclude comment --pfa 0.001
  mcbench detect demo/readings.csv --phi demo/phi.mtx --sigma 1 --attack varying

What is normal
  --history FILE        readings without an attack; P_fa 0.01 needs about 500 frames
  --graph FILE          edge list, matrix, GraphML, GML, .mtx, .mat, .m or .inp; left out, it is
                        learned from the history, or is the pattern of Φ
  --phi FILE, --sigma NUMBER
                        in place of a history: the model x_t = Φ x_t-1 + σ n_t

What to look for
  --pfa 0.01            the share of clean windows that may raise an alarm
  --window 4            frames judged together; longer finds smaller, lasting offsets
  --max-nodes 5         the most nodes attacked at once
  --constraint size     no other limit; spread: at most --max-inner-edges 1 edges inside the set;
                        clustered: at most --max-cut 5 edges leave it
  --max-degree N        a limit on the set's total degree
  --attack constant     with a known model, also varying or moving

Files
  --exclude NAME ...    columns that are no sensors
  --day-first, --month-first
                        how to read 04/07/16, where the files do not settle it
  --out DIR             by default a new folder in outputs/detect
  --seed 0, --device auto
"""
MAX_EVENTS = 15  # printed
MAX_SUSPECTS = 5


def main(arguments: list[str]) -> None:
    parser = Parser("detect")
    parser.add_argument("readings", metavar="READINGS")
    for kind, names in (
        (str, "graph history phi constraint attack out device"),
        (float, "pfa sigma"),
        (int, "window max-nodes max-inner-edges max-cut max-degree seed"),
    ):
        for name in names.split():
            parser.add_argument(f"--{name}", type=kind)
    parser.add_argument("--exclude", nargs="+", action="extend")
    options = vars(parser.parse_args(arguments))
    options.setdefault("out", parser.new_folder(options["readings"]))

    from mcbench.cli import terminal
    from mcbench.monitoring.graph_monitor.detect import detect

    with terminal.progress_bar():
        result = detect(**options)
    _print(result)


def _print(result: Detection) -> None:
    from mcbench.cli.terminal import print_table

    events, rows = result.strongest_events(MAX_EVENTS), []
    for event in events.itertuples():
        suspects = [f"{n} {o:+.3g}" for n, o in zip(event.suspects, event.offsets, strict=True)]
        shown = ", ".join(suspects[:MAX_SUSPECTS]) + ", …" * (len(suspects) > MAX_SUSPECTS)
        cells = event.event, event.start, event.end, f"{event.p_value:.2g}", event.windows, shown
        rows.append([str(cell) for cell in cells])
    if rows:
        some = len(events) < len(result.events)
        title = f"The {len(rows)} strongest events" if some else "Events"
        print_table(title, ["event", "start", "end", "p", "windows", "suspects and offsets"], rows)
    print("", *result.summary, f"Tables and page: {result.page}", sep="\n")
