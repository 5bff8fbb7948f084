"""An output folder in which only this program's own, unchanged files are ever replaced."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mcbench.errors import InputError
from mcbench.files.writing import move_into_place, writing

_LEDGER = ".mcbench-files"  # a checksum for each file written


@contextmanager
def reserved(out: str | os.PathLike[str], names: Collection[str]) -> Iterator[Path]:
    """Give a scratch folder, whose files move to `out` once all of them are written."""
    folder = Path(os.path.expanduser(out))  # noqa: PTH111  Path.expanduser fails on "~results"
    ledger = folder / _LEDGER
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give a folder for the output.")
        own = set(ledger.read_text("utf-8", "replace").splitlines()) if ledger.exists() else set()
        taken = [folder / name for name in names if (folder / name).exists()]
        if foreign := [file.name for file in taken if _entry(file) not in own]:
            raise InputError(
                f"{folder} already holds {', '.join(foreign)}, which this command did not write "
                "or which changed since. Choose another folder, or move the files away."
            )
        created = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with TemporaryDirectory(prefix=".writing-", dir=folder) as scratch:
                yield folder / Path(scratch).name
                files = list(Path(scratch).iterdir())
                with ledger.open("a", encoding="utf-8") as stream:
                    stream.writelines(f"{entry}\n" for entry in set(map(_entry, files)) - own)
                for file in taken:
                    file.unlink(missing_ok=True)
                for file in files:
                    move_into_place(file, folder / file.name)
        finally:
            if created and not any(folder.iterdir()):
                folder.rmdir()


def _entry(file: Path) -> str:
    with file.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {file.name}"
