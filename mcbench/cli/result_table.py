"""Prints the results of any study as a table in the terminal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mcbench.cli import terminal
from mcbench.results.measures import Interval
from mcbench.results.result import Result, Schema


class PrintedColumn(NamedTuple):
    """Holds one column of a printed table. It is left out if all its values are None."""

    heading: str
    values: Sequence[Any]
    spec: str = ""  # by which numbers are formatted

    @classmethod
    def of_measure(
        cls, heading: str, results: Sequence[Result], name: str, spec: str = ""
    ) -> "PrintedColumn":
        """Return the column of a measure's values, without their intervals."""
        values = (getattr(result.measures, name) for result in results)
        return cls(heading, [each[0] if isinstance(each, tuple) else each for each in values], spec)

    @classmethod
    def of_case(cls, heading: str, results: Sequence[Result], key: str) -> "PrintedColumn":
        """Return the column of a key of the results' cases, such as the strength."""
        return cls(heading, [result.case[key] for result in results], "g")

    def unless_empty(self) -> "PrintedColumn":
        """Return the column with None for NaN, so that it is left out if it has no number."""
        return self._replace(values=[value if value == value else None for value in self.values])


def print_results_table(
    title: str, schema: Schema, results: Sequence[Result], columns: Sequence[PrintedColumn]
) -> None:
    """Print a line for each result: its name, the parameters of a user's function, and columns."""
    params = dict.fromkeys(key for result in results for key in result.params)
    labels = [PrintedColumn(schema.subject, [result.name for result in results])]
    labels += [
        PrintedColumn(key, [result.params.get(key) for result in results])
        for key in params
        if key not in schema.options
    ]
    print_columns(title, [*labels, *columns])


def print_columns(title: str, columns: Sequence[PrintedColumn]) -> None:
    """Print columns side by side, with a dash for a missing value."""
    shown = [column for column in columns if any(value is not None for value in column.values)]
    texts = [
        ["–" if value is None else terminal.number(value, spec) for value in values]
        for _, values, spec in shown
    ]
    terminal.print_table(title, [column.heading for column in shown], zip(*texts, strict=True))


def attack_text(labels: Mapping[str, Any]) -> str:
    """Say which attack hits how much of which graph, and through which measurement."""
    if labels.get("attack_on") == "meters":
        text = "{attack} attack on {attacked} of {meters:,} meters ({graph})"
        return f"{text}, measurement {{measurement}}".format_map(labels)
    text = "{attack} {constraint} attack on {attacked} of {nodes:,} nodes ({graph})"
    if {"measurement", "meters"} <= labels.keys():
        text += ", measurement {measurement}, {meters:,} meters"
    return text.format_map(labels)


def interval_text(interval: Interval, spec: str) -> str:
    """Write a value with its interval, as in "0.90 (0.88–0.92)", or a dash if there is none."""
    value, low, high = interval
    return "–" if math.isnan(value) else f"{value:{spec}} ({low:{spec}}–{high:{spec}})"
