"""Compile the searches on the host with Numba, and keep their machine code on disk.

Numba is slow to load, so import them when needed.
"""

import inspect
import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

log = logging.getLogger(__name__)

LANES = 16  # draws that are read at once: a line of the cache, and a vector register

# Without reference counts, which would cost more than the search; so these allocate nothing.
_jit: Any = numba.njit
_jit = partial(_jit, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


class _ChecksummedCode(CompileResultCacheImpl):
    """Stores machine code with zlib, whose checksum keeps damaged code from being run."""

    def reduce(self, result: Any) -> bytes:
        """Turn compiled code into the compressed bytes that the cache stores."""
        return zlib.compress(dumps(super().reduce(result)))

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        """Turn the cache's bytes back into compiled code, or raise if they are damaged."""
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _ForgivingCache(FunctionCache):
    """Keeps machine code on disk as Numba does, but any fault of the files only costs a compile."""

    _impl_class = _ChecksummedCode

    def __init__(self, function: Callable) -> None:
        """Make the function's cache, which a change to any source in its folder outdates."""
        super().__init__(function)
        # Numba watches the function's own file alone, but it may call code in the files beside it.
        sources = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
        self._cache_file._source_stamp = [zlib.crc32(path.read_bytes()) for path in sources]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the stored code for a signature, or None if it is missing or cannot be read."""
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()  # or saving would trip over the same index
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store the code for a signature, and go on without it if that fails."""
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(function: Callable) -> Any:
    """Compile a function that Python calls, and keep its machine code on disk where possible."""
    dispatcher = _jit()(function)
    with suppress(RuntimeError):  # no folder can be written
        dispatcher._cache = _ForgivingCache(function)  # all that `cache=True` does
    return dispatcher


def inner(function: Callable) -> Any:
    """Compile a function that only compiled code calls.

    Keep it in its caller's folder: the cache notices no change elsewhere.
    """
    return _jit(no_cpython_wrapper=True, forceinline=True)(function)


class _Notice(event.Listener):
    """Logs a text once, when Numba starts to compile."""

    def __init__(self, text: str) -> None:
        """Keep the text until Numba starts to compile."""
        self.pending = [text]

    def on_start(self, _: Any) -> None:
        """Log the text, if this is the first time that Numba starts to compile."""
        if self.pending:
            log.info(self.pending.pop())

    def on_end(self, _: Any) -> None:
        """Do nothing when Numba has compiled; its listeners must have this method."""
        pass


def saying_if_it_compiles(text: str) -> Any:
    """Return a context that logs `text` if Numba compiles, and not if it loads the code."""
    return event.install_listener("numba:compile", _Notice(text))


def read_only(array: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Return a contiguous, read-only view, which is how JAX gives arrays.

    Numba would compile again for each other layout.
    """
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def lane_rows(count: int, dtype: type, lanes: int = LANES) -> np.ndarray:
    """Allocate a [count, lanes] array, each of whose rows is aligned for a vector."""
    flat: np.ndarray = np.empty((count + 1) * lanes, dtype)
    start = -flat.ctypes.data // flat.itemsize % lanes
    return flat[start : start + count * lanes].reshape(count, lanes)
