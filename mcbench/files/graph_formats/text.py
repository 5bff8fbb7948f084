"""The text of formats that are no tables."""

from __future__ import annotations

from pathlib import Path

from mcbench.errors import InputError
from mcbench.files.graph_formats.limits import require_parsable_size
from mcbench.files.tables.access import ENCODING, NOT_UTF8


def read_text(path: Path) -> str:
    """Keep bytes that are not UTF-8: they matter only if they end up in a node's name."""
    require_parsable_size(path)
    text = path.read_text(ENCODING, "surrogateescape")
    if "\0" in text:
        raise InputError(NOT_UTF8)
    return text
