"""Measure how well attacks on sensor and control networks can be detected."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcbench.errors import InputError as InputError
    from mcbench.files.graphs import read_graph as read_graph
    from mcbench.monitoring.graph_monitor.detect import detect as detect
    from mcbench.monitoring.graph_monitor.monitor import Monitor as Monitor
    from mcbench.monitoring.one_class.detector import NoveltyDetector as NoveltyDetector
    from mcbench.monitoring.one_class.run import novelty as novelty
    from mcbench.monitoring.one_class.sweep import one_class_sweep as one_class_sweep
    from mcbench.own.function import solver as solver
    from mcbench.solvers.best_sets import best_sets as best_sets
    from mcbench.studies.byzantine.fit import fit_estimators as fit_estimators
    from mcbench.studies.byzantine.run import byzantine as byzantine
    from mcbench.studies.delay.run import delay as delay
    from mcbench.studies.detection.kept_trials import load_trials as load_trials
    from mcbench.studies.detection.reporting.comparison import compare as compare
    from mcbench.studies.detection.reporting.needed import needed as needed
    from mcbench.studies.detection.run import run as run
    from mcbench.studies.detection.sample import sample as sample
    from mcbench.studies.loading import load as load
    from mcbench.studies.report import report as report

# Imported on first use: `--help` stays quick, and pool workers never load JAX.
_MODULES = {
    "InputError": "errors",
    "best_sets": "solvers.best_sets",
    "compare": "studies.detection.reporting.comparison",
    "needed": "studies.detection.reporting.needed",
    "load": "studies.loading",
    "load_trials": "studies.detection.kept_trials",
    "read_graph": "files.graphs",
    "sample": "studies.detection.sample",
    "solver": "own.function",
    "run": "studies.detection.run",
    "delay": "studies.delay.run",
    "detect": "monitoring.graph_monitor.detect",
    "Monitor": "monitoring.graph_monitor.monitor",
    "report": "studies.report",
    "byzantine": "studies.byzantine.run",
    "fit_estimators": "studies.byzantine.fit",
    "one_class_sweep": "monitoring.one_class.sweep",
    "NoveltyDetector": "monitoring.one_class.detector",
    "novelty": "monitoring.one_class.run",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a public name, or the module `plot`, on its first use."""
    if name == "plot":
        return import_module("mcbench.plot")
    if name not in _MODULES:
        raise AttributeError(f"module 'mcbench' has no attribute {name!r}")
    return getattr(import_module(f"mcbench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """List the public names, for completion in a shell."""
    return __all__
