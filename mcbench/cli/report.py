"""Reads the arguments of `mcbench report`, and writes the report."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mcbench.cli import terminal
from mcbench.cli.keys import Keys
from mcbench.errors import InputError
from mcbench.studies.report_settings import ReportSettings

KEYS = Keys("report", [ReportSettings])
HELP = KEYS.help_text("""\
Usage: mcbench report [OUT] [KEY=VALUE ...]

Turns the results in OUT (outputs, if none is given) into OUT/report/index.html. Beside the page
lie each figure as PDF and PNG and each table as CSV and LaTeX. No trial is run, and the sweep may
still be running. Seeds are pooled; points that differ in anything else are kept apart.

Examples
  mcbench report runs/grid
  mcbench report runs/grid pfa=0.001
  mcbench report runs/grid nodes=500 attack=constant,moving to=paper/figures

SETTING=a,b keeps only the results with one of these values: graph, nodes, attack, frames, seed,
detector, onr or any other setting that the page lists. The page draws part of a large sweep; this
draws the part that you want.
""")


def main(arguments: list[str]) -> None:
    """Write the report that the arguments ask for, and print where it is."""
    from mcbench.studies.report import report

    folders: list[str] = []
    keywords: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if Path(argument).is_dir() or not (equals or key.startswith("-")):
            folders.append(argument)
        elif not equals:
            raise InputError(f"Unknown option {argument}; write KEY=VALUE, as in pfa=0.001.")
        elif (key := _name_in_results(key)) == "out":
            folders.append(text)
        else:
            keywords[key] = _parse_value(key, text)
    if len(folders) > 1:
        raise InputError(
            f"Give one folder, not {', '.join(folders)}. To report on several at once, copy them "
            "into one."
        )
    page = report(folders[0] if folders else "outputs", **keywords)
    terminal.echo(f"The report is in {page}")


def _name_in_results(key: str) -> str:
    """Translate a key of `run`, such as graph.nodes or assume.attack, to its name in results."""
    key = key.lstrip("-").replace("assume.", "assumed_").replace("params.", "param_")
    return key.rpartition(".")[2]


def _parse_value(key: str, text: str) -> Any:
    """Parse the text after `key=` into a value or a list of values.

    Values that pick results stay text, since they are compared as text.
    """
    if KEYS.is_path(key) or KEYS.is_text(key):
        return text
    parts = [part.strip() for part in text.removeprefix("[").removesuffix("]").split(",")]
    if key not in KEYS.settings:
        return parts
    values = list(map(_parse_scalar, parts))
    return values if len(values) > 1 else values[0]


def _parse_scalar(text: str) -> Any:
    """Read text as a number, true, false or null, and return any other text as it is."""
    with suppress(ValueError):
        return float(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)
