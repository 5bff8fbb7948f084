"""Opening a user's file, and saying what is wrong with it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcbench.errors import InputError

ENCODING = "utf-8-sig"
NOT_UTF8 = "it is not UTF-8 text. Save it with the UTF-8 encoding (in Excel, 'CSV UTF-8')."


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the source's name before every complaint made while it is read."""
    kind = InputError
    try:
        yield
    except InputError as error:
        kind, problem = type(error), str(error)
    except UnicodeDecodeError:
        problem = NOT_UTF8
    except OSError as error:
        problem = f"{error.strerror or error}. Check the path and the file's permissions."
    else:
        return
    raise kind(f"Cannot read {source}: {problem}") from None


@contextmanager
def reading(path: str | os.PathLike[str], suffixes: Collection[str]) -> Iterator[Path]:
    """Check a file, and name it in every complaint."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser fails on "~$book.xlsx"
    with naming(path):
        if not file.exists():
            raise InputError(f"there is no such file as {file.absolute()}. Check the path.")
        if file.is_dir():
            raise InputError("it is a folder. Give the path of a file.")
        if not file.stat().st_size:
            raise InputError("it is empty. Save or download it again.")
        if file.suffix.lower() not in suffixes:
            raise InputError(
                f"the file type {file.suffix!r} is unknown. "
                f"Unpack, save or rename it as one of: {', '.join(suffixes)}."
            )
        yield file


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """Wrap a library's parser, which may fail on a damaged file with any exception."""
    try:
        yield
    except (InputError, UnicodeDecodeError, PermissionError, MemoryError, ImportError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200]
        raise InputError(
            f"it is not valid {form} ({detail}). "
            "Correct it or export it again, and check that its extension fits its format."
        ) from None
