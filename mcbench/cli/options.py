"""The `--options` of a command, and their help, from the settings that it declares."""

import argparse
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from mcbench.cli import help_page
from mcbench.errors import InputError
from mcbench.settings import REQUIRED, Setting, declared

Settings = TypeVar("Settings")


def parse(command: str, arguments: list[str], *classes: type) -> dict[str, Any]:
    """What was given, by its name in Python. The rest is left to the defaults of `classes`."""
    settings = _all(classes)
    parser = ArgumentParser(command, add_help=False)
    for one in settings:
        _add(parser, one)
    texts = vars(parser.parse_intermixed_args(arguments))
    given = [one for one in settings if texts[one.name] not in (None, [])]
    return {one.name: _value(one, texts[one.name]) for one in given}


def take(given: dict[str, Any], settings: type[Settings]) -> Settings:
    """Remove one class's settings from `given`, such as those that only the command line has."""
    names = [one.name for one in declared(settings) if one.name in given]
    return settings(**{name: given.pop(name) for name in names})


def help_text(introduction: str, *classes: type) -> str:
    entries = ((one.heading, _usage(one), one.help) for one in _all(classes))
    return help_page.laid_out(introduction, entries)


def spelled(one: Setting) -> str:
    """As it is typed: `--max-nodes`."""
    return "--" + one.key.replace("_", "-")


def new_folder(command: str, file: str) -> Path:
    """A folder for the results on this file that no earlier run has used."""
    stem = Path(file).stem
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    folders = (Path("outputs", command, name) for name in names)
    return next(folder for folder in folders if not folder.exists())


class ArgumentParser(argparse.ArgumentParser):
    """Raises an `InputError` in place of printing its usage."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `mcbench {self.prog} --help`.")


class _Once(argparse.Action):
    """argparse would drop the first of two values without a word."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (None, value):
            parser.error(f"{flag} is given twice; it takes one value")
        setattr(namespace, self.dest, value)


def _all(classes: tuple[type, ...]) -> list[Setting]:
    return [one for settings in classes for one in declared(settings)]


def _types(one: Setting) -> set[str]:
    return set(one.annotation.split(" | ")) - {"None"}


def _is_flag(one: Setting) -> bool:
    return _types(one) == {"bool"}


def _add(parser: argparse.ArgumentParser, one: Setting) -> None:
    option, required = one.option, one.default is REQUIRED
    if option.positional:
        counts = ("+", "*") if option.several else (None, "?")
        parser.add_argument(one.name, metavar=_metavar(one), nargs=counts[0 if required else 1])
    elif _is_flag(one):
        either = parser.add_mutually_exclusive_group()
        either.add_argument(spelled(one), dest=one.name, action="store_const", const=True)
        if option.opposite:
            opposite = f"--{option.opposite}"
            either.add_argument(opposite, dest=one.name, action="store_const", const=False)
    elif option.several:
        parser.add_argument(
            spelled(one), dest=one.name, required=required, nargs="+", action="extend"
        )
    elif option.alone is not None:
        parser.add_argument(
            spelled(one), dest=one.name, nargs="?", const=option.alone, action=_Once
        )
    else:
        parser.add_argument(spelled(one), dest=one.name, required=required, action=_Once)


def _value(one: Setting, text: Any) -> Any:
    if text is one.option.alone:
        return text
    if one.option.parse:
        return one.option.parse(text)
    if _types(one) <= {"int", "float"}:
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
        raise InputError(f"{spelled(one)} is {text!r}; give a number.")
    return text


def _metavar(one: Setting) -> str:
    if one.option.metavar:
        return one.option.metavar
    if one.default is not REQUIRED and isinstance(one.default, str | int | float):
        return str(one.default)
    if one.is_path:
        return "FILE"
    return "N" if _types(one) <= {"int", "float"} else one.key.upper()


def _usage(one: Setting) -> str:
    option = one.option
    if _is_flag(one):
        return f"{spelled(one)}, --{option.opposite}" if option.opposite else spelled(one)
    value = f"{_metavar(one)} ..." if option.several else _metavar(one)
    if option.positional:
        return value
    return f"{spelled(one)} {value if option.alone is None else f'[{value}]'}"
