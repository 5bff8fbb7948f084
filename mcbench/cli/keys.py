"""The `key=value` arguments of a command, and their help, from the settings that it declares."""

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
    command: str
    classes: Sequence[type]  # that declare the settings
    own_defaults: Config = field(default_factory=dict)  # where they differ from Python's
    groups: Mapping[str, Iterable[str]] = field(default_factory=dict)  # Hydra's, with choices
    can_sweep: bool = False

    @cached_property
    def settings(self) -> dict[str, Setting]:
        return {one.key: one for settings in self.classes for one in declared(settings)}

    @property
    def defaults(self) -> Config:
        return {key: _plain(one.default) for key, one in self.settings.items()} | self.own_defaults

    def keywords(self, config: Config) -> dict[str, Any]:
        """For the Python function. Defaults are left to it, so that the two cannot differ."""
        given = ((one, config[key]) for key, one in self.settings.items() if key in config)
        return {one.name: value for one, value in given if repr(value) != repr(_plain(one.default))}

    def is_path(self, key: str) -> bool:
        return key in self.settings and self.settings[key].is_path

    def is_text(self, key: str) -> bool:
        """Whether its values are names, so that the node 12.10 must not become the number 12.1."""
        types = re.findall(r"\w+", self.settings[key].annotation) if key in self.settings else []
        return "str" in types and "float" not in types and not self.is_open(key)

    def is_open(self, key: str) -> bool:
        """Whether it is a dict, to which `key.NAME=value` adds."""
        return key in self.settings and isinstance(self.settings[key].default, dict)

    def require_known(self, key: str, known: Collection[str]) -> None:
        if key in known or self.is_open(key.partition(".")[0]):
            return
        near = [one for one in known if one.endswith(f".{key}")]
        near = near or difflib.get_close_matches(key, known, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise InputError(f"Unknown key {key!r}.{hint} See `mcbench {self.command} --help`.")

    def help_text(self, introduction: str) -> str:
        settings = sorted(self.settings.values(), key=self._place_in_help)
        entries = [(one.heading, _usage(one, self.defaults[one.key]), one.help) for one in settings]
        if self.can_sweep:
            entries += [("Sweeps (docs/sweeps.md)", *entry) for entry in _SWEEP_HELP.items()]
        return help_page.laid_out(introduction, entries)

    def _place_in_help(self, one: Setting) -> tuple[int, int, bool]:
        """The first class's own headings precede inherited ones; `noise.dof` follows `noise`."""
        own = self.classes[0].__annotations__
        by_origin = sorted(self.settings.values(), key=lambda setting: setting.name not in own)
        parent = self.settings.get(one.key.partition(".")[0], one)
        heading = [setting.heading for setting in by_origin].index(parent.heading)
        return heading, list(self.settings).index(parent.key), parent is not one


def spelled(value: Any) -> str:
    """As it is typed."""
    if isinstance(value, list):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def _plain(value: Any) -> Any:
    """As Hydra gives it back: with lists in place of tuples."""
    return [_plain(part) for part in value] if isinstance(value, tuple | list) else value


def _usage(one: Setting, default: Any) -> str:
    if isinstance(default, dict):
        entries = (default or {"NAME": one.option.metavar or "VALUE"}).items()
        return ", ".join(f"{one.key}.{name}" + (f"={v}" if v else "") for name, v in entries)
    if default is None and (one.option.metavar or one.is_path):
        return f"{one.key}={one.option.metavar or 'FILE'}"
    return f"{one.key}={spelled(default)}"
