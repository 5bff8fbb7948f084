"""These functions open a user's file, and say what is wrong with it."""

from __future__ import annotations

import gzip
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mcbench.errors import InputError
from mcbench.files.names import printable

ENCODING = "utf-8-sig"
MAX_UNPACKED_BYTES = 8 * 10**9
MAX_GROWTH = 100  # of a packed file; readings and edges grow 3 to 20 times
ANY_GROWTH_BYTES = 10**8  # up to this size, a packed file may grow by any factor
NOT_UTF8 = "is not UTF-8 text. Save it with the UTF-8 encoding (in Excel, 'CSV UTF-8')."


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the source's name before every complaint made while it is read."""
    kind = InputError
    try:
        yield
    except InputError as error:
        kind, problem = type(error), str(error)
    except UnicodeDecodeError:
        problem = f"it {NOT_UTF8}"
    except OSError as error:
        problem = f"{error.strerror or error}. Check the path and the file's permissions."
    else:
        return
    raise kind(printable(f"Cannot read {source}: {problem}")) from None


@contextmanager
def reading(path: str | os.PathLike[str], suffixes: Collection[str]) -> Iterator[Path]:
    """Check a file and yield its path, or that of an unpacked copy. Name it in every error."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Cannot read a {type(path).__name__}; give the path of a file.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser fails on "~$book.xlsx"
    with naming(path):
        if not file.exists():
            raise InputError(f"there is no such file as {file.absolute()}. Check the path.")
        if file.is_dir():
            raise InputError("it is a folder. Give the path of a file.")
        if not file.stat().st_size:
            raise InputError("it is empty. Save or download it again.")
        if (suffix := suffix_of(file)) not in suffixes:
            raise InputError(
                f"the file type {suffix!r} is unknown. "
                f"Unpack, save or rename it as one of: {', '.join(suffixes)}."
            )
        if file.suffix.lower() != ".gz":
            yield file
            return
        with TemporaryDirectory(prefix="mcbench-") as folder:
            yield _unpack(file, Path(folder, file.stem))


def suffix_of(path: str | os.PathLike[str]) -> str:
    """Return the file's type in lower case: ".csv" for both `a.CSV` and `a.csv.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def require_modest_growth(packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuse a packed file that grows past the limit when it is unpacked."""
    limit = min(max(ANY_GROWTH_BYTES, MAX_GROWTH * packed_bytes), MAX_UNPACKED_BYTES)
    if unpacked_bytes > limit:
        raise InputError(
            f"it unpacks to more than {limit / 1e6:,.0f} MB from {packed_bytes / 1e6:,.1f} MB, "
            "which is past the limit. If it is meant to be so large, give it as plain text."
        )


def _unpack(file: Path, copy: Path) -> Path:
    """Unpack a gzip file into `copy`, and return that path."""
    with file.open("rb") as source, gzip.open(source) as packed, copy.open("wb") as unpacked:
        while True:
            with parsing("gzip data"):
                chunk = packed.read(1 << 22)
            if not chunk:
                return copy
            require_modest_growth(source.tell(), unpacked.tell() + len(chunk))
            unpacked.write(chunk)


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """Turn whatever a library's parser raises on a damaged file into an `InputError`."""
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
