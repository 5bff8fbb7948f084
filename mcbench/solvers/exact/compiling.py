"""How the searches on the host are compiled. Numba is slow to load, so import them when needed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from jaxtyping import Float

LANES = 16  # draws that are read at once: a line of the cache, and a vector register

# Without reference counts, which would cost more than the search; so these allocate nothing.
_jit: Any = numba.njit
_jit = partial(_jit, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def compiled(function: Callable) -> Any:
    """To be called from Python. The machine code is kept on disk, if a folder can be written."""
    try:
        return _jit(cache=True)(function)
    except RuntimeError:
        return _jit()(function)


def inner(function: Callable) -> Any:
    """To be called from compiled code in the same file: Numba notices no change to another."""
    return _jit(no_cpython_wrapper=True, forceinline=True)(function)


def read_only(weights: Float[np.ndarray, "nodes draws"]) -> np.ndarray:
    """As JAX gives them. Each other layout would be compiled for."""
    view = np.ascontiguousarray(weights, np.float32).view()
    view.flags.writeable = False
    return view


def lane_rows(count: int, dtype: type) -> np.ndarray:
    """[count, LANES] with each row aligned for a vector."""
    flat: np.ndarray = np.empty((count + 1) * LANES, dtype)
    start = -flat.ctypes.data // flat.itemsize % LANES
    return flat[start : start + count * LANES].reshape(count, LANES)
