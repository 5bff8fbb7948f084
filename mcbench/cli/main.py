"""The `mcbench` command. Each subcommand is a module here with `HELP` and `main(arguments)`."""

import _thread
import gc
import io
import os
import shlex
import sys
from importlib import import_module
from threading import Timer
from typing import Any

from mcbench.errors import InputError, require_choice

COMMANDS = {
    "run": "simulate an attack and measure how well each detector finds it",
    "report": "turn a folder of results into a page, figures and tables",
    "detect": "look for an attack in your own readings",
    "simulate": "write an example graph, history and readings for `detect`",
    "byzantine": "compare estimators when some sensors are Byzantine",
    "novelty": "fit, choose and fuse one-class SVMs on labelled rows",
}

HELP = """\
mcbench measures how well attacks on sensor and control networks can be detected.

Usage: mcbench COMMAND [ARGUMENTS]

{commands}

Start with
  mcbench run                    a 50-node sensor network, in a few seconds
  mcbench run --help             graphs, attacks, detectors and sweeps
"""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook = _keep_ctrl_c
    try:
        _dispatch(sys.argv[1:])
    except InputError as error:
        sys.exit(f"mcbench: {error}")
    except KeyboardInterrupt as stop:
        again = shlex.join(["mcbench", *sys.argv[1:]])
        print("\nStopped.", *stop.args, f"To go on, run it again:\n  {again}", file=sys.stderr)
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(HELP.format(commands="\n".join(f"  {k:<11}{v}" for k, v in COMMANDS.items())), end="")
    elif arguments[0] == "--version":
        from importlib.metadata import version

        print("mcbench", version("mcbench"))
    else:
        require_choice("command", arguments[0], COMMANDS)
        module = import_module(f"mcbench.cli.{arguments[0]}")
        if {"-h", "--help"} & set(arguments):
            print(module.HELP, end="")
        else:
            from mcbench.cli import terminal

            terminal.show_messages()
            _configure_jax()
            gc.set_threshold(100_000)  # imports and tracing make many objects and little garbage
            module.main(arguments[1:])


def _keep_ctrl_c(lost: Any) -> None:
    """Python drops a Ctrl-C that lands in JAX's callback for garbage collection; raise it again."""
    if lost.exc_type is KeyboardInterrupt:
        Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def _configure_jax() -> None:
    """Share the GPU with others, and keep compiled kernels from one command to the next."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{cache}/mcbench")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
