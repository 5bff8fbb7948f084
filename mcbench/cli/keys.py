"""Derives a command's `key=value` arguments, and their help, from the settings that it declares."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcbench.cli import help_page
from mcbench.errors import InputError
from mcbench.settings import Setting, declared

# A value for each key as it is typed: {"attack": "moving", "graph.nodes": 50, "params": {...}}.
Config = dict[str, Any]

STUDY_DEFAULTS = {"out": "outputs"}  # a command stores its results unless told not to
_SWEEP_HELP = {
    "-m": "run each combination of the values in key=a,b,c",
    "+experiment=NAME": "a ready sweep; --config-dir DIR adds those in DIR/experiment",
    "hydra/launcher=slurm": "run the points as jobs of a cluster",
    "--cfg job": "print the config and run nothing",
}


@dataclass(frozen=True)
class Keys:
    """This describes the keys of one command: their settings, defaults and help."""

    command: str
    classes: Sequence[type]  # that declare the settings
    own_defaults: Config = field(default_factory=dict)  # where they differ from Python's
    groups: Mapping[str, Iterable[str]] = field(default_factory=dict)  # Hydra's, with choices
    can_sweep: bool = False

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """Return the declaration of each key."""
        return {setting.key: setting for cls in self.classes for setting in declared(cls)}

    @property
    def defaults(self) -> Config:
        """Return the command's default for each key."""
        in_python = {key: _plain(setting.default) for key, setting in self.settings.items()}
        return in_python | self.own_defaults

    def keywords(self, config: Config) -> dict[str, Any]:
        """Turn a config into keywords for the command's Python function.

        Values that equal their defaults are left to the function, so that the two cannot differ.
        """
        return {
            setting.name: config[key]
            for key, setting in self.settings.items()
            if key in config and repr(config[key]) != repr(_plain(setting.default))
        }

    def is_path(self, key: str) -> bool:
        """Tell whether the key's values are paths."""
        return key in self.settings and self.settings[key].is_path

    def is_text(self, key: str) -> bool:
        """Tell whether the key's values are names, so that node 12.10 must not become 12.1."""
        if key not in self.settings:
            return False
        types = re.findall(r"\w+", self.settings[key].annotation)
        return "str" in types and "float" not in types and not self.is_open(key)

    def is_open(self, key: str) -> bool:
        """Tell whether the key's value is a dict, to which `key.NAME=value` adds."""
        return key in self.settings and isinstance(self.settings[key].default, dict)

    def require_known(self, key: str, known: Collection[str]) -> None:
        """Refuse a key that is neither `known` nor in an open dict, and suggest the nearest."""
        if key in known or self.is_open(key.partition(".")[0]):
            return
        near = [name for name in known if name.endswith(f".{key}")]
        near = near or difflib.get_close_matches(key, known, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise InputError(f"Unknown key {key!r}.{hint} See `mcbench {self.command} --help`.")

    def help_text(self, introduction: str) -> str:
        """Return the command's help page: the introduction, and each key with its default."""
        settings = sorted(self.settings.values(), key=self._place_in_help)
        entries = [
            (setting.heading, _usage(setting, self.defaults[setting.key]), setting.help)
            for setting in settings
        ]
        if self.can_sweep:
            entries += [("Sweeps (docs/sweeps.md)", *entry) for entry in _SWEEP_HELP.items()]
        return help_page.laid_out(introduction, entries)

    def _place_in_help(self, setting: Setting) -> tuple[int, int, bool]:
        """Return the key by which a setting is sorted in the help.

        The first class's own headings precede inherited ones, and `noise.dof` follows `noise`.
        """
        own_names = self.classes[0].__annotations__
        by_origin = sorted(self.settings.values(), key=lambda other: other.name not in own_names)
        parent = self.settings.get(setting.key.partition(".")[0], setting)
        heading = [other.heading for other in by_origin].index(parent.heading)
        return heading, list(self.settings).index(parent.key), parent is not setting


def spelled(value: Any) -> str:
    """Return a value as it is typed on the command line, such as `[1,null,true]`."""
    if isinstance(value, list):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        return "null"
    return str(value)


def _plain(value: Any) -> Any:
    """Return a value as Hydra gives it back, with lists in place of tuples."""
    if isinstance(value, tuple | list):
        return [_plain(part) for part in value]
    return value


def _usage(setting: Setting, default: Any) -> str:
    """Return how the help shows a setting: `key=default`, or `key=FILE` if it has no default."""
    if isinstance(default, dict):
        entries = default or {"NAME": setting.option.metavar or "VALUE"}
        typed = (f"{name}={value}" if value else name for name, value in entries.items())
        return ", ".join(f"{setting.key}.{entry}" for entry in typed)
    if default is None and (setting.option.metavar or setting.is_path):
        return f"{setting.key}={setting.option.metavar or 'FILE'}"
    return f"{setting.key}={spelled(default)}"
