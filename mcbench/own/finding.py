"""Find the function that `file.py:name` or `module:name` stands for."""

import os
import sys
from collections.abc import Callable
from functools import lru_cache, reduce, wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import ParamSpec, TypeVar

from mcbench.errors import InputError, require_choice
from mcbench.own.tracebacks import users_errors

P = ParamSpec("P")
Result = TypeVar("Result")


def is_own(given: object) -> bool:
    """Return whether a setting's value stands for a user's function, and not for a built-in one."""
    return callable(given) or (isinstance(given, str) and (":" in given or given.endswith(".py")))


def find(place: str) -> Callable:
    """Return the function at `file.py:name` or `module:name`."""
    source, _, name = place.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{place} names no function; write file.py:name or module:name.")
    module = _from_file(source) if source.endswith(".py") else _from_module(source)
    first, *rest = name.split(".")
    if not hasattr(module, first):
        require_choice(f"function in {source}", first, _defined_in(module) or ["none"])
    with users_errors(place):
        function = reduce(getattr, rest, getattr(module, first))
    if not callable(function):
        raise InputError(f"{place} is a {type(function).__name__}; name a function.")
    return function


def reading_files_afresh(command: Callable[P, Result]) -> Callable[P, Result]:
    """Let each call of a command run the users' files anew, as a new process would.

    A file may read other files or the environment as it loads, and those may have changed.
    """

    @wraps(command)
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        """Forget the users' files that were run before, and call the command."""
        _executed.cache_clear()
        return command(*args, **kwargs)

    return call


def _defined_in(module: ModuleType) -> list[str]:
    """Return the names of the functions and classes that a module itself defines."""
    values = vars(module).items()
    return [name for name, value in values if getattr(value, "__module__", "") == module.__name__]


def _from_file(source: str) -> ModuleType:
    """Load a user's Python file as a module."""
    path = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 (pathlib's fails on ~name)
    try:
        return _executed(path, path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


@lru_cache(maxsize=32)
def _executed(path: Path, source: bytes) -> ModuleType:
    """Run a file's source as a new module, once for each version of that source.

    It is compiled here, since a cached .pyc can miss an edit that was made within a second.
    """
    module = ModuleType(f"_own_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    _let_import_from(path.parent)
    with users_errors(path.name):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _from_module(name: str) -> ModuleType:
    """Import a module by name, which may lie in the working folder."""
    _let_import_from(Path.cwd())
    with users_errors(f"Importing {name}"):
        return import_module(name)


def _let_import_from(folder: Path) -> None:
    """Put a folder last on the import path, so that a user's file never hides a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
