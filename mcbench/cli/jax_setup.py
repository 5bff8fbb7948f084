"""Set JAX up for a command, so that it shares the GPU and keeps compiled kernels for the next.

JAX's own limit on the cache locks the folder for each read, which the jobs of a cluster would wait
on, and JAX never writes over a damaged entry. So both are looked after here.
"""

import os
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_CACHE_BYTES = 500 * 10**6

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_ENDING = "-cache"  # of an entry, after its key: the kernel's name and a hash
_DAMAGED = "Error reading persistent compilation cache entry for '"
_show_warning = warnings.showwarning


def configure() -> None:
    """Set JAX's environment for a command, and trim the cache of kernels.

    Call it before JAX is imported. Processes that this one starts inherit the settings.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if _FOLDER not in os.environ:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        os.environ[_FOLDER] = f"{caches}/mcbench"
        _trim(Path(os.environ[_FOLDER]))
    os.environ.setdefault("MCBENCH_KERNELS", os.environ[_FOLDER])  # see engine/kernel_store.py
    warnings.filterwarnings("always", _DAMAGED)
    warnings.showwarning = _remove_damaged


def _trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, until the rest fit."""
    with suppress(OSError):  # another command is trimming it too
        entries = {path: path.stat() for path in folder.glob(f"*{_ENDING}")}
        excess = sum(entry.st_size for entry in entries.values()) - MAX_CACHE_BYTES
        for path in sorted(entries, key=lambda path: entries[path].st_atime):
            if excess <= 0:
                break
            path.unlink()
            excess -= entries[path].st_size


def _remove_damaged(message: Warning | str, *details: Any, **keywords: Any) -> None:
    """Remove the entry of the cache that a warning is about, and show any other warning.

    JAX warns before it compiles the kernel again, and stores it if the entry is gone by then.
    """
    if not str(message).startswith(_DAMAGED):
        return _show_warning(message, *details, **keywords)
    for path in _entries_being_read():
        with suppress(OSError):
            path.unlink()


def _entries_being_read() -> list[Path]:
    """Return the cache's files that JAX failed to read, found by their keys in the traceback.

    The warning itself has only the kernel's name, which many entries share.
    """
    frames = traceback.walk_tb(sys.exc_info()[2])
    values = [value for frame, _ in frames for value in frame.f_locals.values()]
    names = {value + _ENDING for value in values if isinstance(value, str)}
    return [path for path in Path(os.environ[_FOLDER]).glob(f"*{_ENDING}") if path.name in names]
