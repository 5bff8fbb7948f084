"""Write a file whole or not at all, so that a kill or a power cut loses nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mcbench.errors import InputError


@contextmanager
def writing(
    path: str | os.PathLike[str], remedy: str = "Free some space or choose another folder."
) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror or error}. {remedy}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file, which takes the place of `path` once all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        move_into_place(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move_into_place(finished: Path, path: Path) -> None:
    """When this returns, the new name outlasts a power cut, so older files may be removed."""
    with finished.open("r+b") as file:
        os.fsync(file.fileno())
    finished.replace(path)
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
