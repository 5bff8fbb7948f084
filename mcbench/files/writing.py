"""Writes files so that nothing is lost, neither to a power cut nor to overwriting.

There is one rule on overwriting, which `reserved` enforces: a command replaces or deletes only
files that it wrote itself and that have not changed since.
"""

import hashlib
import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from mcbench.errors import InputError


@contextmanager
def writing(
    path: str | os.PathLike[str], remedy: str = "Free some space or choose another folder."
) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that names `path`, the cause and the remedy."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror or error}. {remedy}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden file, which takes the place of `path` once all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        move_into_place(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move_into_place(finished: Path, path: Path) -> None:
    """Rename the file `finished` to `path`, and wait until the disk has both content and name.

    When this returns, the new name outlasts a power cut, so older files may be removed.
    """
    with finished.open("r+b") as file:
        os.fsync(file.fileno())
    finished.replace(path)
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def expanded(path: str | os.PathLike[str]) -> Path:
    """Return the path with a leading ~ replaced by the home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser fails on "~results"


class Ledger:
    """A hidden file that lists, with checksums, the files that a command wrote to a folder."""

    def __init__(self, folder: Path, name: str) -> None:
        """Point to the ledger file `name` in a folder, without reading or creating it."""
        self.folder = folder
        self.path = folder / name

    def add(self, files: Iterable[Path]) -> None:
        """List these files as the command's own, with the content that they have now."""
        entries = {_entry(file) for file in files} - self._entries()
        with self.path.open("a", encoding="utf-8") as stream:
            stream.writelines(f"{entry}\n" for entry in sorted(entries))

    def own(self, names: Iterable[str]) -> set[str]:
        """Return those of the names whose files are in the folder just as they were written."""
        present = {name for name in names if (self.folder / name).is_file()}
        entry_of = {name: _entry(self.folder / name) for name in present}
        listed = self._entries()  # read last, since another call lists a file before it moves it
        return {name for name in present if entry_of[name] in listed}

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raise an `InputError` if one of the names is taken by anything but an own file."""
        taken = {name for name in names if os.path.lexists(self.folder / name)}
        if foreign := sorted(taken - self.own(taken)):
            raise InputError(
                f"{self.folder} already holds {', '.join(foreign)}, which this command did not "
                "write or which changed since. Choose another folder, or move the files away."
            )

    def _entries(self) -> set[str]:
        """Return the ledger's lines, each a checksum and a name; none if it has no file yet."""
        if not self.path.exists():
            return set()
        return set(self.path.read_text("utf-8", "replace").splitlines())


@contextmanager
def reserved(
    out: str | os.PathLike[str],
    names: Collection[str],
    *,
    outdated: Collection[str] = (),
    ledger_name: str = ".mcbench-files",
) -> Iterator[Path]:
    """Give a scratch folder, whose files move to `out` once all of them are written.

    If a file of the user's is in the way, an `InputError` is raised and `out` stays as it was.

    Args:
        out: The output folder. It is created if need be.
        names: The files that the command may write. They are checked before the work starts, and
            earlier ones are removed even if no new one takes their place. Files of other names
            may be written too, and are checked at the end.
        outdated: Further files to remove, of which those that are not the command's own stay.
        ledger_name: The name of the `Ledger`. Commands with different ledgers never replace each
            other's files.
    """
    folder = expanded(out)
    ledger = Ledger(folder, ledger_name)
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give a folder for the output.")
        ledger.require_replaceable(names)
        created = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with TemporaryDirectory(prefix=".writing-", dir=folder) as temporary:
                scratch = folder / Path(temporary).name
                yield scratch
                _move_files(scratch, ledger, [*names, *outdated])
        finally:
            if created and not any(folder.iterdir()):
                folder.rmdir()


def _move_files(scratch: Path, ledger: Ledger, outdated: Collection[str]) -> None:
    """Move the files of `scratch` to the ledger's folder, in place of the earlier output."""
    files = list(scratch.iterdir())
    new_names = [file.name for file in files]
    ledger.require_replaceable(new_names)
    ledger.add(files)
    for name in ledger.own([*outdated, *new_names]):  # first, so that a kill leaves no mixture
        (ledger.folder / name).unlink(missing_ok=True)
    for file in files:
        move_into_place(file, ledger.folder / file.name)


def _entry(file: Path) -> str:
    """Return the file's line in a ledger: its SHA-256 checksum and its name."""
    with file.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {file.name}"
