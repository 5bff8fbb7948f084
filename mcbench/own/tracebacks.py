"""Show an error in a user's code at their own line."""

import site
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcbench.errors import InputError

_LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def in_a_library(file: str) -> bool:
    parts = Path(file).parts
    installed = "site-packages" in parts or "dist-packages" in parts
    return (
        installed or file.startswith("<frozen") or any(map(Path(file).is_relative_to, _LIBRARIES))
    )


@contextmanager
def users_errors(what: str, own_file: str = "") -> Iterator[None]:
    """`own_file` counts as the user's even where it is installed."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename == own_file or not in_a_library(f.filename)]
        lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
        raise InputError(f"{what} failed:\n{''.join(lines).rstrip()}") from None
