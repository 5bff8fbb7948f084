"""Stores fitted objects in `.npz` archives, and reads them back without running any code.

An archive has the entries `format` ("mcbench monitor", say), `version`, and `contents`, a JSON text
that says how the other entries, which are plain arrays, fit together. Nothing is pickled, and only
the classes that a format lists are ever built.
"""

import json
import os
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from mcbench.errors import InputError
from mcbench.files.writing import expanded, replacing, writing

FilePath = str | os.PathLike[str]
Entries = Mapping[str, np.ndarray]

# What reading a cut, altered or foreign file may raise.
_DAMAGE = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


class ArchiveFormat(ABC):
    """A subclass defines one kind of archive, and its instance saves and loads such files.

    The names and fields of `classes` are the format. A subclass promises to raise `version`
    whenever they or their meaning change, and to read every released version in `migrate`.
    """

    kind: ClassVar[str]  # what a file holds, as "monitor"
    version: ClassVar[int]
    classes: ClassVar[Mapping[str, type]]  # dataclasses, by the names that they have in the file
    remedy: ClassVar[str]  # a sentence that says how to write such a file

    @abstractmethod
    def migrate(self, version: int, entries: Entries) -> dict[str, Any]:
        """Return the contents of a file of an older version, as `load` gives today's."""

    def version_of(self, entries: Entries) -> int:
        """Return the version of an open archive. Raise KeyError if it is of another kind."""
        if entries["format"].item() != f"mcbench {self.kind}":
            raise KeyError("format")
        return int(entries["version"].item())

    def require_replaceable(self, path: FilePath) -> Path:
        """Return the file to save to. Refuse it if it is there already and is of another kind."""
        file = _checked_path(path)
        if file.exists():
            try:
                with _opened(file) as entries:
                    self.version_of(entries)
            except _DAMAGE:
                raise InputError(
                    f"{file} is there already, and is no {self.kind}. Choose another name."
                ) from None
        return file

    def save(self, path: FilePath, contents: Mapping[str, Any]) -> None:
        """Write the named objects to a file, whole or not at all."""
        file = self.require_replaceable(path)
        packer = _Packer(self.classes)
        text = json.dumps(packer.pack_each(contents))
        entries: dict[str, Any] = {
            "format": np.array(f"mcbench {self.kind}"),
            "version": np.array(self.version),
            "contents": np.frombuffer(text.encode(), np.uint8),
        }
        with writing(file), replacing(file.resolve()) as stream:
            np.savez(stream, **entries, **packer.arrays)

    def load(self, path: FilePath) -> dict[str, Any]:
        """Return the named objects in a file of this version or an older one."""
        file = _checked_path(path)
        if not file.is_file():
            raise InputError(f"There is no file {file}. {self.remedy}")
        try:
            with _opened(file) as entries:
                version = self.version_of(entries)
                if version < self.version:
                    return self.migrate(version, entries)
                if version == self.version:
                    return read_contents(entries, self.classes)
        except PermissionError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        except _DAMAGE as error:
            raise InputError(
                f"{file} is no {self.kind}'s file, or is damaged. {self.remedy}"
            ) from error
        raise InputError(
            f"{file} has format version {version}, and this mcbench reads up to {self.version}. "
            "Upgrade mcbench."
        )


def read_contents(entries: Entries, builders: Mapping[str, Callable[..., Any]]) -> dict[str, Any]:
    """Rebuild the named objects of an open archive, inner objects first.

    `builders` has a callable for each class name in the file, which gets the stored fields as
    keywords. A migration passes a function, or `dict`, for a class that has changed or gone.
    """

    def unpack(packed: Any) -> Any:
        """Rebuild the object that a stored JSON value stands for, with all its parts."""
        if isinstance(packed, list):
            return [unpack(item) for item in packed]
        if not isinstance(packed, dict):
            return packed
        kind, held = packed["is"], packed["of"]
        if kind == "array":
            return entries[held]
        if kind == "tuple":
            return tuple(unpack(held))
        return build[kind](**{key: unpack(part) for key, part in held.items()})

    build: dict[str, Callable[..., Any]] = {"dict": dict, "times": _times, "sparse": _sparse}
    build.update(builders)
    contents = json.loads(entries["contents"].tobytes())
    return {name: unpack(packed) for name, packed in contents.items()}


class _Packer:
    """A packer turns objects into JSON values, and collects the arrays that it meets in them."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        """Start with no arrays; `classes` holds the storable classes by their stored names."""
        self.class_names = {cls: name for name, cls in classes.items()}
        self.arrays: dict[str, Any] = {}

    def pack_each(self, parts: Mapping[Any, Any]) -> dict[str, Any]:
        """Pack the values of a mapping, whose keys become text."""
        return {str(key): self.pack(part) for key, part in parts.items()}

    def pack(self, value: Any) -> Any:
        """Return the value as JSON. A value of no known type, such as a path, becomes its text."""
        if isinstance(value, np.ndarray):
            entry = f"array {len(self.arrays)}"
            self.arrays[entry] = value
            return {"is": "array", "of": entry}
        if isinstance(value, tuple):
            return {"is": "tuple", "of": self.pack(list(value))}
        if isinstance(value, list | range):
            return [self.pack(item) for item in value]
        if composite := self._kind_and_parts(value):
            kind, parts = composite
            return {"is": kind, "of": self.pack_each(parts)}
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        return str(value)

    def _kind_and_parts(self, value: Any) -> tuple[str, Mapping[Any, Any]] | None:
        """Return the stored name of the value's type and its named parts, if it has any."""
        if name := self.class_names.get(type(value)):
            return name, {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, pd.DatetimeIndex) and value.tz is not None:
            return "times", {"values": value.tz_convert(None).to_numpy(), "utc": True}
        if isinstance(value, pd.Index):
            return "times", {"values": value.to_numpy(), "utc": False}
        if sparse.issparse(value):
            matrix = sparse.csr_array(value)
            keys = ("data", "indices", "indptr", "shape")
            return "sparse", {key: getattr(matrix, key) for key in keys}
        if isinstance(value, Mapping):
            return "dict", value
        return None


def _times(values: np.ndarray, utc: bool) -> pd.Index:
    """Rebuild an index of dates or numbers. Dates that had a time zone come back in UTC."""
    if utc:
        return pd.DatetimeIndex(values, tz="UTC")
    return pd.Index(values)


def _sparse(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Rebuild a sparse matrix, and check that its indices lie within it."""
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()
    return matrix


@contextmanager
def _opened(file: Path) -> Iterator[Entries]:
    """Open an archive so that a pickled entry is an error."""
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as entries:
        yield entries


def _checked_path(path: FilePath) -> Path:
    """Return the path with `~` written out. Refuse what is no path."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file, and not a {type(path).__name__}.")
    return expanded(path)
