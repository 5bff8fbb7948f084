"""Parses `key=value` arguments, in Hydra's grammar, into the values that each key takes."""

import os
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Quote, QuotedString
from hydra.errors import HydraException

from mcbench.cli.keys import Keys
from mcbench.errors import InputError

MAX_POINTS = 100_000

Axes = dict[str, list[Any]]  # a key with several values is swept

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_WORD = re.compile(rf"{_QUOTED}|[^\[\],\s](?:[^\[\],]*[^\[\],\s])?")
_CALL_OR_DICT = re.compile(r"\{.*|\w+\(.*\)")


def axes(keys: Keys, arguments: list[str], several: bool) -> Axes:
    """Return the list of values that the arguments give each key.

    A key may have more than one only with `several`, in a sweep. Of two arguments with one key, the
    later holds. A leading + makes no difference.
    """
    parser, values = OverridesParser.create(), {}
    for argument in arguments:
        key, _, text = argument.lstrip("+").partition("=")
        if keys.is_path(key) and _is_bare_path(text):
            values[key] = _paths(text, several and key != "out")
        else:
            values[key] = _values(parser, keys, key, text)
        if len(values[key]) > 1 and not several:
            raise InputError(
                f"{argument} has several values; write a list as [a,b], or sweep over them with "
                "`run -m` or `byzantine -m`."
            )
    return values


def quoted(text: str) -> str:
    """Put text in quotes, so that Hydra's grammar reads it as one string."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """Escape text, so that OmegaConf takes no `${` in it for a reference.

    Backslashes just before `${` would be read as escapes, so they are doubled.
    """
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _exists(path: str) -> bool:
    """Tell whether a file or folder exists, without failing on text that can be no path."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (these never raise)


def _is_bare_path(text: str) -> bool:
    """Tell whether the text is a path as it stands, and neither `null` nor a path in quotes."""
    return text != "null" and (_exists(text) or not re.fullmatch(r"'.*'|\".*\"", text))


def _paths(text: str, several: bool) -> list[str]:
    """Return the text as one path, or with `several` as the paths between its commas.

    The name of a file that exists is taken as the shell passed it, commas and all.
    """
    names = text.split(",") if several and not _exists(text) else [text]
    return [literal(os.path.expanduser(name)) for name in names]  # noqa: PTH111


def _with_quotes(word: re.Match[str]) -> str:
    """Return a matched word in quotes, unless it has them already or is `null`."""
    if re.fullmatch(f"{_QUOTED}|null", word[0]):
        return word[0]
    return quoted(word[0])


def _values(parser: OverridesParser, keys: Keys, key: str, text: str) -> list[Any]:
    """Parse the text after `key=` into its values: one, or those of a sweep, range or glob.

    Names are first put in quotes, so that Hydra takes any letter in them and makes no number.
    """
    typed = f"{key}={text}"
    if keys.is_text(key) and not _CALL_OR_DICT.fullmatch(text):
        text = _WORD.sub(_with_quotes, text)
    try:
        override = parser.parse_override(f"key={text}")
    except HydraException as error:
        raise InputError(
            f'Cannot read {typed!r}. Write key=value, a list as "key=[a,b]", and text with '
            "unusual signs as \"key='text'\"."
        ) from error
    if not override.is_sweep_override():
        return [override.value()]
    if isinstance(glob := override.value(), Glob):
        return glob.filter(list(keys.groups.get(key, ()))) or [text]
    values = []
    with suppress(ValueError, HydraException):  # a range with a step of 0, or an interval
        values = list(islice(override.sweep_iterator(), MAX_POINTS + 1))
    if not 0 < len(values) <= MAX_POINTS:
        raise InputError(f"Cannot sweep over {typed}; give from 1 to {MAX_POINTS:,} points.")
    return list(map(_unquoted, values))


def _unquoted(value: Any) -> Any:
    """Replace Hydra's quoted strings by their text, also within lists and dicts."""
    if isinstance(value, list):
        return list(map(_unquoted, value))
    if isinstance(value, dict):
        return {_unquoted(key): _unquoted(part) for key, part in value.items()}
    if isinstance(value, QuotedString):
        return value.text
    return value
