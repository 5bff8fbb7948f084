import logging
import os
import shlex
import signal
import sys

import pytest

from mcbench.cli.main import main
from tests.helpers.paths import ROOT

OWN_FUNCTIONS = """
import numpy as np

def loudest(z, power=2):
    return (np.abs(np.asarray(z)) ** power).sum(axis=1).max(axis=1)

def coin(z):
    return np.asarray(z)[:, 0, 0] > 0

def faulty(z):
    return z.nothing

def shrunk(z, H, shrink=1.0):
    return shrink * np.linalg.lstsq(H, z.T)[0].T

def ramp(rng, graph, frames, slope=1):
    outliers = np.zeros((frames, len(graph)))
    outliers[:, rng.integers(len(graph))] = 1 + slope * np.arange(frames)
    return outliers
"""


def pytest_configure(config):
    # The workers, and the commands that they start, compile many of the same kernels.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.cache.mkdir("kernels")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    # They also fill the cores, so compiling a kernel in several parts only adds work.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_open_figure():
    """Plots draw on pyplot's current figure, so no test may leave one to the next."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives the message that it exits with."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mcbench.cli.jax_setup.configure", lambda: None)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    logger = logging.getLogger("mcbench")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)

    def call(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["mcbench", *shlex.split(line), *arguments])
        try:
            return main()
        except SystemExit as stop:
            return stop.code

    yield call
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def own_file(tmp_path):
    """A user's functions, by an awkward path from the folder in which `command` runs."""
    (tmp_path / "é (1)").mkdir()
    (tmp_path / "é (1)/mine.py").write_text(OWN_FUNCTIONS)
    return "é (1)/mine.py"
