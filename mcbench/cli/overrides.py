"""From `key=value` arguments to the config of each point, in Hydra's grammar."""

import copy
import difflib
import math
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from mcbench.errors import InputError, require_choice

CONFIGS = "mcbench.conf"
MAX_POINTS = 100_000

Config = dict[str, Any]


class Point(NamedTuple):
    label: str  # the values that are swept
    config: Config


def spelled(argument: str, paths: Collection[str], several: bool) -> str:
    """The argument as Hydra must get it. A file's name is taken as the shell passed it."""
    key, _, value = argument.partition("=")
    if not key.lstrip("+").startswith("hydra"):  # spare users Hydra's rules for a leading +
        key = "+experiment" if key.lstrip("+") == "experiment" else key.lstrip("+")
    exists = os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111 (these never raise)
    if key not in paths or value == "null" or (re.fullmatch(r"'.*'|\".*\"", value) and not exists):
        return f"{key}={value}"
    # OmegaConf reads ${ as a reference, and backslashes before it as escapes.
    literal = partial(re.sub, r"(\\*)\$\{", r"\1\1\\${")
    parts = [value] if not several or key == "out" or exists else value.split(",")
    names = map(literal, map(os.path.expanduser, parts))
    return f"{key}=" + ",".join(QuotedString(name, Quote.single).with_quotes() for name in names)


def points(command: str, arguments: list[str], several: bool) -> Iterator[Point]:
    """Hydra's own sweep, but composing once for each choice of groups: composing is slow."""
    with hydra.initialize_config_module(CONFIGS, version_base="1.3"):
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())

        @cache
        def composed(*groups: str) -> DictConfig:
            return hydra.compose(command, list(groups), return_hydra_config=True)

        @cache
        def is_group(argument: str) -> bool:
            """Whether it picks a file from `conf`; an unknown file is refused."""
            key, _, value = argument.lstrip("+").partition("=")
            if key == "experiment":
                _require_experiment(command, value, composed())
            elif key in composed().hydra.runtime.choices:
                require_choice(key, value, _choices(key))
            else:
                return False
            return True

        given = parser.parse_overrides(arguments)
        _require_size(given, several)
        chosen = filter(is_group, BasicSweeper.split_arguments(given, None)[0][0])
        listed = composed(*chosen).hydra.sweeper.params or {}
        ready = parser.parse_overrides([f"{key}={value}" for key, value in listed.items()])
        sweeps = list({o.key_or_group: o for o in ready + given}.values())
        parse = cache(parser.parse_override)
        for point in BasicSweeper.split_arguments(sweeps, None)[0]:
            config = copy.deepcopy(_without_hydra(composed(*filter(is_group, point))))
            for argument in point:
                if not is_group(argument):
                    _assign(config, parse(argument), command)
            swept = [a for a, o in zip(point, sweeps, strict=True) if o.is_sweep_override()]
            resolved = plain(OmegaConf.create(config)) if "${" in repr(config) else config
            yield Point(" ".join(swept), resolved)


def plain(config: DictConfig) -> Config:
    values: Any = OmegaConf.to_container(config, resolve=True)
    return values


def _require_size(overrides: list[Override], several: bool) -> None:
    sweeps = [override for override in overrides if override.is_discrete_sweep()]
    if sweeps and not several:
        raise InputError(
            f"{sweeps[0].input_line} has several values; write a list as [a,b], or sweep over "
            "them with `run -m` or `byzantine -m`."
        )
    size = 0
    with suppress(ValueError):  # a range with a step of 0
        size = math.prod(len(list(islice(o.sweep_iterator(), MAX_POINTS + 1))) for o in sweeps)
    if not 0 < size <= MAX_POINTS:
        lines = " ".join(str(override.input_line) for override in sweeps)
        raise InputError(f"Cannot sweep over {lines}; give from 1 to {MAX_POINTS:,} points.")


def _require_experiment(command: str, name: str, defaults: DictConfig) -> None:
    """An experiment suits the command that has its keys; under its own name it may add others."""

    def suits(experiment: str) -> bool:
        return set(_file("experiment", experiment)) <= {*defaults, "defaults", experiment}

    if name not in _choices("experiment") or not suits(name):
        suited = ", ".join(filter(suits, _choices("experiment"))) or "none"
        raise InputError(f"`mcbench {command}` has no experiment {name!r}. It has: {suited}.")


def _choices(group: str) -> list[str]:
    names = (entry.name for entry in (files(CONFIGS) / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def _file(group: str, choice: str) -> Config:
    text = (files(CONFIGS) / group / f"{choice}.yaml").read_text("utf-8")
    return _without_hydra(DictConfig(OmegaConf.create(text)))


def _without_hydra(config: DictConfig) -> Config:
    return {
        str(key): OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
        for key, value in config.items_ex(resolve=False)
        if key != "hydra"
    }


def _assign(config: Config, override: Override, command: str) -> None:
    key = override.get_key_element()
    if key not in _keys(config):
        raise InputError(f"{_why_unknown(key, config)} See `mcbench {command} --help`.")
    *parents, last = key.split(".")
    for parent in parents:
        config = config[parent]
    config[last] = override.value()


def _why_unknown(key: str, config: Config) -> str:
    group, _, own = key.partition(".")
    if group in config and (files(CONFIGS) / group).is_dir():
        owners = [name for name in _choices(group) if {key, own} & set(_keys(_file(group, name)))]
        if owners:
            return f"{key} needs {group}={' or '.join(owners)}."
    keys = list(_keys(config))
    near = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys, 1)
    return f"Unknown key {key!r}." + (f" Did you mean {near[0]!r}?" if near else "")


def _keys(config: Config) -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from (f"{key}.{k}" for k in _keys(value))
        elif key != "name":  # a group's choice sets its name
            yield key
