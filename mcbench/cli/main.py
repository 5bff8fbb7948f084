"""Starts the `mcbench` command.

Each subcommand is a module of this package, with `HELP` and `main(arguments)`.
"""

import _thread
import atexit
import gc
import io
import signal
import sys
from importlib import import_module
from threading import Timer
from typing import Any

from mcbench.cli import jax_setup, terminal
from mcbench.errors import InputError, require_choice
from mcbench.shell import command_line

COMMANDS = {
    "run": "simulate an attack and measure how well each detector finds it",
    "delay": "measure how soon each detector notices an attack that starts late",
    "report": "turn a folder of results into a page, figures and tables",
    "detect": "look for an attack in your own readings",
    "simulate": "write an example graph, history and readings for `detect`",
    "byzantine": "compare estimators when some sensors are Byzantine",
    "novelty": "learn normal rows with one-class SVMs, and flag rows unlike them",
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
    """Run the command in `sys.argv`. Bad input and Ctrl-C end it with a plain message."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook = _keep_ctrl_c
    signal.signal(signal.SIGTERM, _stop_as_on_ctrl_c)
    try:
        _dispatch(sys.argv[1:])
    except InputError as error:
        sys.exit(terminal.printable(f"mcbench: {error}"))
    except KeyboardInterrupt as stop:
        again = command_line("mcbench", *sys.argv[1:])
        terminal.say(" ".join(["\nStopped.", *stop.args, f"To go on, run it again:\n  {again}"]))
        terminated = signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
        sys.exit(128 + (signal.SIGTERM if terminated else signal.SIGINT))


def _dispatch(arguments: list[str]) -> None:
    """Print the help or the version, or run the subcommand that the first argument names."""
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        commands = "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())
        terminal.echo(HELP.format(commands=commands).rstrip())
    elif arguments[0] == "--version":
        from importlib.metadata import version

        terminal.echo(f"mcbench {version('mcbench')}")
    else:
        require_choice("command", arguments[0], COMMANDS)
        module = import_module(f"mcbench.cli.{arguments[0]}")
        if {"-h", "--help"} & set(arguments):
            terminal.echo(module.HELP.rstrip())
        else:
            terminal.show_messages()
            jax_setup.configure()
            gc.set_threshold(100_000)  # imports and tracing make many objects and little garbage
            atexit.register(gc.freeze)  # or Python would search them all once more as it ends
            module.main(arguments[1:])


def _stop_as_on_ctrl_c(number: int, frame: Any) -> None:
    """Handle SIGTERM as a Ctrl-C, so that the work done so far is saved."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the saving short
    raise KeyboardInterrupt


def _keep_ctrl_c(lost: Any) -> None:
    """Raise a Ctrl-C again that Python dropped, as it does in JAX's garbage-collection callback."""
    if lost.exc_type is KeyboardInterrupt:
        Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)
