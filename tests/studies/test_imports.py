"""The files of the studies, and of the code that they share, import each other in no circle."""

import ast
import graphlib

from tests.helpers.paths import ROOT


def imported_by(path):
    """The modules that a file may import, also within functions and only for its types."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_there_is_no_circle():
    folders = ROOT / "mcbench/studies", ROOT / "mcbench/results", ROOT / "mcbench/reports"
    imports = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): set(imported_by(path))
        for folder in folders
        for path in folder.rglob("*.py")
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())  # names any circle
    assert order.index("mcbench.results.store") < order.index("mcbench.studies.report")
