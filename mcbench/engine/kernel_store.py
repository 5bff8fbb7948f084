"""Keep traced kernels on disk, so that a later command need not trace them again.

JAX's own cache spares the compiler, but finds an entry only by the traced program. Here an entry is
found by what would be traced. That is safe only for mcbench's own code, whose files are part of the
key, so a kernel that holds a user's function is left to JAX's cache.
"""

import hashlib
import io
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import jax
import jaxlib
from jax import export

from mcbench.engine.devices import Hardware

FOLDER_VARIABLE = "MCBENCH_KERNELS"  # the command sets it; without it, nothing is kept
_CHECKSUM_BYTES = 32
_PLATFORM = "cpu"  # the only one on which stored programs are tested
_KNOWN_CODE = ("mcbench", "jax", "jaxlib", "numpy", "builtins")


class _Traced(NamedTuple):
    """This is a traced kernel. It maps a flat list of arrays to another."""

    program: export.Exported
    result_structure: Any  # the pytree that its results fill


def path_of(hardware: Hardware, signature: Any) -> Path | None:
    """Return the file for the kernel with this signature, or None if it may not be kept."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)) or hardware.platform != _PLATFORM:
        return None
    devices = [device.device_kind for device in hardware.devices]
    description = io.BytesIO()
    try:
        _OfKnownCode(description).dump((_installation(), devices, signature))
    except (pickle.PicklingError, TypeError):
        return None
    return Path(folder, f"traced-{hashlib.sha256(description.getvalue()).hexdigest()}-cache")


def traced_once(
    path: Path, function: Callable[..., Any], arguments: tuple, shardings: Any
) -> Callable[..., Any]:
    """Return a stand-in for the function that is quick to trace, from its file if there is one."""
    if (traced := _load(path)) is None:
        traced = _trace(function, arguments, shardings)
        _save(path, traced)
    program, result_structure = traced

    def stand_in(*arguments: Any) -> Any:
        """Call the traced program on the arguments' arrays, and rebuild its pytree of results."""
        return jax.tree.unflatten(result_structure, program.call(*jax.tree.leaves(arguments)))

    return stand_in


def _trace(function: Callable[..., Any], arguments: tuple, shardings: Any) -> _Traced:
    """Trace a function of pytrees as one of their arrays, which is the form that JAX can store."""
    arrays, structure = jax.tree.flatten(arguments)
    result_structures = []

    def on_arrays(*arrays: Any) -> list:
        """Call the function on flat arrays, and note the structure of its flattened results."""
        results, result_structure = jax.tree.flatten(
            function(*jax.tree.unflatten(structure, arrays))
        )
        result_structures.append(result_structure)
        return results

    of_each = jax.tree.leaves(jax.tree.broadcast(shardings, arguments))
    outlines = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    program = export.export(jax.jit(on_arrays, in_shardings=of_each), platforms=[_PLATFORM])(
        *outlines
    )
    # Read back, it is the very program that a later command gets, and so finds in JAX's cache.
    return _Traced(export.deserialize(program.serialize()), result_structures[0])


def _load(path: Path) -> _Traced | None:
    """Return the kernel in a file, or None if that is missing or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        checksum, content = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            program, result_structure = pickle.loads(content)
            return _Traced(export.deserialize(program), result_structure)
    return None


def _save(path: Path, traced: _Traced) -> None:
    """Write a traced kernel to a file, after its checksum.

    A failure only costs a later command some time.
    """
    content = pickle.dumps((traced.program.serialize(), traced.result_structure))
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(content).digest() + content)


class _OfKnownCode(pickle.Pickler):
    """This pickler refuses a class or function whose code the key would not cover."""

    def __init__(self, file: io.BytesIO) -> None:
        """Pickle into `file` without a memo, so that equal values give equal bytes."""
        super().__init__(file)
        self.fast = True  # equal values then give equal bytes, whether or not they are one object

    def reducer_override(self, value: Any) -> Any:
        """Refuse a class or function that is local or of unknown code, and pickle the rest."""
        if isinstance(value, type | FunctionType):
            is_known = value.__module__.partition(".")[0] in _KNOWN_CODE
            if not is_known or "<" in value.__qualname__:
                raise pickle.PicklingError(value.__qualname__)
        return NotImplemented


@cache
def _installation() -> tuple:
    """Return what a kernel depends on beside its arguments: code, versions and JAX's options."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    options = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    return source.hexdigest(), jax.__version__, jaxlib.__version__, options
