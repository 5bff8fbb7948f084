"""Show an error in a user's code at their own line."""

import os
import site
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path

from mcbench.errors import InputError

_LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)
_LARGE_PACKAGE = 100  # source files


@cache
def in_a_library(file: str) -> bool:
    """Return whether a source file belongs to Python or to a library, and not to the user."""
    path = Path(file)
    if file.startswith("<frozen") or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    if any(map(path.is_relative_to, _LIBRARIES)):
        return True
    packages = [folder for folder in path.parents if os.path.isfile(folder / "__init__.py")]  # noqa: PTH113
    return bool(packages) and _is_a_library(packages[-1])


@cache
def _is_a_library(package: Path) -> bool:
    """Return whether a package elsewhere was put there by an installer, or is too large to read."""
    if any(package.parent.glob("*.dist-info")):
        return True
    return any(islice(package.rglob("*.py"), _LARGE_PACKAGE, None))


@contextmanager
def users_errors(what: str, own_file: str = "") -> Iterator[None]:
    """Turn an exception in the block into an `InputError` that shows only the user's own lines.

    `own_file` counts as the user's even where it is installed.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename == own_file or not in_a_library(f.filename)]
        lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
        raise InputError(f"{what} failed:\n{''.join(lines).rstrip()}") from None
