"""Measure how well attacks on sensor and control networks can be detected."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcbench.errors import InputError as InputError
    from mcbench.graphs.files import read_graph as read_graph
    from mcbench.studies.best_sets import best_sets as best_sets
    from mcbench.studies.byzantine.fit import fit_estimators as fit_estimators
    from mcbench.studies.byzantine.run import byzantine as byzantine
    from mcbench.studies.detection.run import run as run
    from mcbench.studies.loading import load as load
    from mcbench.studies.loading import load_trials as load_trials
    from mcbench.studies.monitoring.detect import detect as detect
    from mcbench.studies.novelty.detector import NoveltyDetector as NoveltyDetector
    from mcbench.studies.novelty.run import novelty as novelty
    from mcbench.studies.novelty.sweep import one_class_sweep as one_class_sweep
    from mcbench.studies.report import report as report

# Imported on first use: `--help` stays quick, and pool workers never load JAX.
_MODULES = {
    "InputError": "errors",
    "best_sets": "studies.best_sets",
    "load": "studies.loading",
    "load_trials": "studies.loading",
    "read_graph": "graphs.files",
    "run": "studies.detection.run",
    "detect": "studies.monitoring.detect",
    "report": "studies.report",
    "byzantine": "studies.byzantine.run",
    "fit_estimators": "studies.byzantine.fit",
    "one_class_sweep": "studies.novelty.sweep",
    "NoveltyDetector": "studies.novelty.detector",
    "novelty": "studies.novelty.run",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("mcbench.plot")
    if name not in _MODULES:
        raise AttributeError(f"module 'mcbench' has no attribute {name!r}")
    return getattr(import_module(f"mcbench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
