"""Derives a command's `--options`, and their help, from the settings that it declares."""

import argparse
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from mcbench.cli import help_page
from mcbench.errors import InputError
from mcbench.settings import REQUIRED, Setting, declared

Settings = TypeVar("Settings")

# argparse's `nargs`, by whether an argument takes several values and whether it is required.
_POSITIONAL_COUNTS = {(True, True): "+", (True, False): "*", (False, False): "?"}


def parse(command: str, arguments: list[str], *classes: type) -> dict[str, Any]:
    """Return the value of each option that the arguments give, by its name in Python.

    The options are the settings of `classes`. Those that are not given are left to their defaults.
    """
    settings = _settings_of(classes)
    parser = ArgumentParser(command, add_help=False)
    for setting in settings:
        _add(parser, setting)
    texts = vars(parser.parse_intermixed_args(arguments))
    given = [setting for setting in settings if texts[setting.name] not in (None, [])]
    return {setting.name: _value(setting, texts[setting.name]) for setting in given}


def take(given: dict[str, Any], settings: type[Settings]) -> Settings:
    """Move one class's settings out of `given`, into an instance of that class.

    This parts the options that only the command line has from those of the Python function.
    """
    names = [setting.name for setting in declared(settings) if setting.name in given]
    return settings(**{name: given.pop(name) for name in names})


def help_text(introduction: str, *classes: type) -> str:
    """Return a command's help page: the introduction, and the options of `classes`."""
    entries = (
        (setting.heading, _usage(setting), setting.help) for setting in _settings_of(classes)
    )
    return help_page.laid_out(introduction, entries)


def spelled(setting: Setting) -> str:
    """Return a setting's option as it is typed, such as `--max-nodes`."""
    return "--" + setting.key.replace("_", "-")


def new_folder(command: str, file: str) -> Path:
    """Return a folder for a command's results on this file, which no earlier run has used."""
    stem = Path(file).stem
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    folders = (Path("outputs", command, name) for name in names)
    return next(folder for folder in folders if not folder.exists())


class ArgumentParser(argparse.ArgumentParser):
    """This parser raises an `InputError` where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        """Raise argparse's complaint as an `InputError` that points to the command's help."""
        raise InputError(f"{message[0].upper()}{message[1:]}. See `mcbench {self.prog} --help`.")


class _Once(argparse.Action):
    """This action refuses a second value for an option, where argparse would drop the first."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        """Store the option's value, unless the option was already given another."""
        if getattr(namespace, self.dest, None) not in (None, value):
            parser.error(f"{flag} is given twice; it takes one value")
        setattr(namespace, self.dest, value)


def _settings_of(classes: tuple[type, ...]) -> list[Setting]:
    """Return the settings that the classes declare, in their order."""
    return [setting for cls in classes for setting in declared(cls)]


def _types(setting: Setting) -> set[str]:
    """Return the names of the types in a setting's annotation, without None."""
    return set(setting.annotation.split(" | ")) - {"None"}


def _is_flag(setting: Setting) -> bool:
    """Tell whether a setting is a bool, whose option takes no value."""
    return _types(setting) == {"bool"}


def _is_number(setting: Setting) -> bool:
    """Tell whether a setting takes only an int or a float."""
    return _types(setting) <= {"int", "float"}


def _add(parser: argparse.ArgumentParser, setting: Setting) -> None:
    """Add a setting's argument to the parser, which keeps its values as text."""
    option, required = setting.option, setting.default is REQUIRED
    if option.positional:
        nargs = _POSITIONAL_COUNTS.get((option.several, required))
        parser.add_argument(setting.name, metavar=_metavar(setting), nargs=nargs)
    elif _is_flag(setting):
        either = parser.add_mutually_exclusive_group()
        either.add_argument(spelled(setting), dest=setting.name, action="store_const", const=True)
        if option.opposite:
            opposite = f"--{option.opposite}"
            either.add_argument(opposite, dest=setting.name, action="store_const", const=False)
    elif option.several:
        parser.add_argument(
            spelled(setting), dest=setting.name, required=required, nargs="+", action="extend"
        )
    elif option.alone is not None:
        parser.add_argument(
            spelled(setting), dest=setting.name, nargs="?", const=option.alone, action=_Once
        )
    else:
        parser.add_argument(spelled(setting), dest=setting.name, required=required, action=_Once)


def _value(setting: Setting, text: Any) -> Any:
    """Convert what was typed for a setting into its value in Python."""
    if text is setting.option.alone:
        return text
    if setting.option.parse:
        return setting.option.parse(text)
    if _is_number(setting):
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
        raise InputError(f"{spelled(setting)} is {text!r}; give a number.")
    return text


def _metavar(setting: Setting) -> str:
    """Return what stands for a setting's value in the help: its default, or a word such as FILE."""
    if setting.option.metavar:
        return setting.option.metavar
    if setting.default is not REQUIRED and isinstance(setting.default, str | int | float):
        return str(setting.default)
    if setting.is_path:
        return "FILE"
    if _is_number(setting):
        return "N"
    return setting.key.upper()


def _usage(setting: Setting) -> str:
    """Return how the help shows a setting, such as `--pfa RATE` or `--time COLUMN ...`."""
    option = setting.option
    if _is_flag(setting) and option.opposite:
        return f"{spelled(setting)}, --{option.opposite}"
    if _is_flag(setting):
        return spelled(setting)
    value = _metavar(setting)
    if option.several:
        value += " ..."
    if option.positional:
        return value
    if option.alone is not None:
        value = f"[{value}]"
    return f"{spelled(setting)} {value}"
