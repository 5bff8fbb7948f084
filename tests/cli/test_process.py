"""What any command does about signals, its output and the cache of compiled kernels."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mcbench.cli import jax_setup, terminal
from mcbench.cli.main import main
from mcbench.errors import InputError

# A command that is stopped twice while it works, the second time while it saves.
WORKING = """
import os, signal, sys, time
from mcbench.cli import main, report
def work(arguments):
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.05)
        print("saved")
report.main, sys.argv = work, ["mcbench", "report"]
main.main()
"""
COMPILING = """
import os
from pathlib import Path
from mcbench.cli import jax_setup
jax_setup.configure()
import jax, numpy
def compile():
    jax.clear_caches()
    for length in (1, 2, 3):  # kernels of one name
        assert jax.jit(lambda x: x + 1)(numpy.ones(length))[0] == 2
compile()
damaged, *sound = Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("jit__lambda*-cache")
damaged.write_bytes(damaged.read_bytes()[:50])
for entry in sound:
    os.utime(entry, (0, 0))
compile()
assert damaged.stat().st_size > 50
assert [entry.stat().st_mtime for entry in sound] == [0, 0]
"""
HOSTILE, SPELLED = "a\x1b]0;title\x07\x9b2J\r\u202eb", r"a\x1b]0;title\x07\x9b2J\r\u202eb"


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, *arguments], **options)


def test_sigterm_unwinds_like_ctrl_c_and_only_once():
    done = python("-c", WORKING)
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, "saved\n")
    assert "To go on, run it again:\n  mcbench report" in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gives_one_line():
    with Path("/dev/full").open("w") as full:
        done = python("-m", "mcbench", "--help", stdout=full)
    assert done.returncode == 1
    assert done.stderr == "mcbench: Cannot write to the standard output: No space left on device.\n"


def test_control_characters_are_spelled_out(capsys):
    terminal.say(f"{HOSTILE}\nsaid")
    terminal.echo(HOSTILE, "echoed")
    terminal.print_table(HOSTILE, ["name", "é"], [[HOSTILE, "1"], ["two\nlines", "2"]])
    out, err = capsys.readouterr()
    assert err == f"{SPELLED}\nsaid\n"
    *lines, head, rule, first, second = out.splitlines()
    assert lines == [SPELLED, "echoed", "", SPELLED]
    assert [first.split(), second.split()] == [[SPELLED, "1"], [r"two\nlines", "2"]]
    assert len({len(line) for line in (head, rule, first, second)}) == 1


def test_control_characters_in_an_error_are_spelled_out(monkeypatch):
    def refuse(arguments):
        raise InputError(HOSTILE)

    monkeypatch.setattr("mcbench.cli.main._dispatch", refuse)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == f"mcbench: {SPELLED}"


def test_a_truncated_entry_of_the_cache_is_replaced_and_no_other(tmp_path):
    settings = {
        "COMPILATION_CACHE_DIR": str(tmp_path),
        "PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    done = python("-c", COMPILING, env=os.environ | {f"JAX_{k}": v for k, v in settings.items()})
    assert done.returncode == 0, done.stderr
    assert "Error reading" not in done.stderr


def test_the_cache_keeps_the_entries_used_last(tmp_path, monkeypatch):
    folder = tmp_path / "mcbench"
    folder.mkdir()
    for age, name in enumerate(["b-cache", "d-cache", "a-cache", "c-cache", "notes.txt"]):
        (folder / name).write_bytes(bytes(100))
        os.utime(folder / name, (time.time() - 60 * age, 0))
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.setattr(jax_setup, "MAX_CACHE_BYTES", 250)
    jax_setup.configure()
    assert {path.name for path in folder.iterdir()} == {"b-cache", "d-cache", "notes.txt"}
