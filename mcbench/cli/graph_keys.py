"""Translates the command line's keys for a graph into Python's one keyword `graph`.

On the command line, a graph's file is `graph=file graph.path=FILE`, or the second alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcbench.errors import InputError, require_choice
from mcbench.settings import setting


@dataclass
class GraphFile:
    """This declares the key `graph.path`, which only the command line has."""

    graph_path: str | None = setting(
        None,
        "a graph of your own, in any format of docs/graph-files.md",
        heading="The network",
        key="graph.path",
        is_path=True,
    )


class GraphChoices:
    """This iterates over the values of `graph=`. It is lazy, as the generators load SciPy."""

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the graph generators, and then "file"."""
        from mcbench.graphs.generators import GENERATORS

        return iter([*GENERATORS, "file"])


def typed_keys(arguments: list[str]) -> set[str]:
    """Return the keys of the `key=value` arguments."""
    return {argument.partition("=")[0].lstrip("+") for argument in arguments}


def with_graph_choice(arguments: list[str]) -> list[str]:
    """Put `graph=file` before arguments that give `graph.path`.

    A file that the user types then replaces the graph that an experiment chose.
    """
    keys = typed_keys(arguments)
    if {"graph.path", "graph.nodes"} <= keys:
        raise InputError("graph.nodes is for a generated graph; leave it or graph.path out.")
    return ["graph=file", *arguments] if "graph.path" in keys else arguments


def with_graph(keywords: dict[str, Any]) -> dict[str, Any]:
    """Merge `graph_path` into `graph`, which in Python is a generator's name or a path."""
    path, graph = keywords.pop("graph_path", None), keywords.get("graph")
    if graph is not None:
        require_choice("graph", graph, GraphChoices())
    if not path:
        if graph == "file":
            raise InputError("graph=file needs the file: add graph.path=FILE.")
        return keywords
    if graph not in (None, "file"):
        raise InputError(f"graph.path needs graph=file; leave graph={graph} out.")
    if not Path(str(path)).expanduser().exists():
        raise InputError(f"There is no file {path}; check graph.path.")
    return keywords | {"graph": Path(str(path))}
