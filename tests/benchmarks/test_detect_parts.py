"""The study of the monitor's parts replaces them by name, so a renamed part would stop it."""

from importlib import import_module
from pkgutil import resolve_name

from tests.helpers.paths import ROOT


def test_every_part_that_is_replaced_exists(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    study = import_module("detect_parts")
    for changes in (*study.RULES.values(), study.CONSTANTS):
        for name, replacement in changes.items():
            assert callable(resolve_name(f"{study.PACKAGE}.{name}")) == callable(replacement), name
