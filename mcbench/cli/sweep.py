"""From `key=value` arguments, through Hydra, to one call of a task for each point."""

import copy
import difflib
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mcbench.cli import terminal
from mcbench.errors import InputError, require_choice

Task = Callable[[dict[str, Any]], None]

_CONFIGS = "mcbench.conf"
_MULTIRUN = {"-m", "--multirun"}


def sweep(config_name: str, arguments: list[str], task: Task, paths: Collection[str] = ()) -> None:
    """`paths` are the keys whose values are file names, to be taken as the shell passed them."""
    flags = [argument for argument in arguments if "=" not in argument or argument[0] == "-"]
    several = bool(_MULTIRUN & set(flags))
    overrides = [_quoted(a, {"out", *paths}, several) for a in arguments if a not in flags]
    if flags and not flags[0].startswith("-"):
        raise InputError(f"Cannot read {flags[0]!r}; write key=value, with no spaces around =.")
    with _plain_errors():
        if set(flags) - _MULTIRUN or any(o.lstrip("+").startswith("hydra") for o in overrides):
            _hand_to_hydra(config_name, overrides + flags, task)
        else:
            _run_here(list(_points(config_name, overrides, several)), task)


def _run_here(points: list[tuple[str, dict[str, Any]]], task: Task) -> None:
    """A point that fails is reported at once, and the others go on."""
    if len(points) == 1:
        return task(points[0][1])
    failed = 0
    for index, (label, config) in enumerate(points, start=1):
        terminal.say(f"\nPoint {index} of {len(points)}: {label}")
        try:
            task(config)
        except Exception as error:
            failed += 1
            cause = str(error) if isinstance(error, InputError) else traceback.format_exc()
            terminal.say(f"Point {index} failed: {cause}", "red")
    if failed:
        raise InputError(f"{failed} of {len(points)} points failed; the others are stored.")


def _points(config_name: str, arguments: list[str], several: bool) -> Iterator[tuple[str, dict]]:
    """Hydra's own sweep, but composing once for each choice of groups: composing is slow."""
    with hydra.initialize_config_module(_CONFIGS, version_base="1.3"):
        parser = OverridesParser.create()

        @cache
        def composed(groups: tuple[str, ...]) -> DictConfig:
            return hydra.compose(config_name, list(groups), return_hydra_config=True)

        given = parser.parse_overrides(arguments)
        for override in given:
            if override.is_sweep_override() and not several:
                raise InputError(
                    f"{override.input_line} has several values; add -m to sweep over them, or "
                    "write a list as [a,b]."
                )
        chosen = [o for o in BasicSweeper.split_arguments(given, None)[0][0] if _is_group(o)]
        listed = composed(tuple(chosen)).hydra.sweeper.params or {}
        ready = parser.parse_overrides([f"{key}={value}" for key, value in listed.items()])
        sweeps = list({o.key_or_group: o for o in ready + given}.values())
        parse = cache(parser.parse_override)
        for point in BasicSweeper.split_arguments(sweeps, None)[0]:
            base = composed(tuple(filter(_is_group, point)))
            config = copy.deepcopy(_without_hydra(base))
            for argument in point:
                if not _is_group(argument):
                    _assign(config, parse(argument))
            swept = [a for a, o in zip(point, sweeps, strict=True) if o.is_sweep_override()]
            yield " ".join(swept), _plain(OmegaConf.create(config))


def _without_hydra(config: DictConfig) -> dict[str, Any]:
    return {
        str(key): OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
        for key, value in config.items_ex(resolve=False)
        if key != "hydra"
    }


def _is_group(argument: str) -> bool:
    """Whether it picks a file from `conf`; an unknown file is refused."""
    key, _, value = argument.lstrip("+").partition("=")
    if choices := _group_choices(key):
        require_choice(key, value, choices)
    return bool(choices)


@cache
def _group_choices(group: str) -> list[str]:
    folder = files(_CONFIGS) / group
    entries = folder.iterdir() if group.isidentifier() and folder.is_dir() else ()
    return sorted(
        entry.name.removesuffix(".yaml") for entry in entries if entry.name.endswith(".yaml")
    )


def _assign(config: dict[str, Any], override: Override) -> None:
    key, keys = override.key_or_group, list(_keys(config))
    if key not in keys:
        near = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise InputError(f"Unknown key {key!r}.{hint} The keys here are: {', '.join(keys)}.")
    *parents, last = key.split(".")
    for parent in parents:
        config = config[parent]
    config[last] = override.value()


def _keys(config: dict[str, Any]) -> Iterator[str]:
    for key, value in config.items():
        yield from (f"{key}.{k}" for k in _keys(value)) if isinstance(value, dict) else [key]


def _hand_to_hydra(config_name: str, arguments: list[str], task: Task) -> None:
    """For launchers, sweepers and Hydra's own flags."""
    os.environ["HYDRA_FULL_ERROR"] = "1"
    program, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        hydra.main(f"pkg://{_CONFIGS}", config_name, version_base="1.3")(_job_for(task))()
    finally:
        sys.argv = program


def _job_for(task: Task) -> Callable[[DictConfig], None]:
    def job(config: DictConfig) -> None:
        terminal.show_messages()  # a launcher runs this in a new process
        try:
            task(_plain(config))
        except InputError as error:
            terminal.say(f"This point failed: {error}", "red")
            raise

    return job


def _plain(config: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config, resolve=True)
    return values


def _quoted(argument: str, paths: Collection[str], several: bool) -> str:
    key, _, value = argument.partition("=")
    if key.lstrip("+") not in paths or re.fullmatch(r"null|'.*'|\".*\"", value):
        return argument
    whole = not several or key == "out" or Path(value).expanduser().exists()
    # OmegaConf reads ${ as a reference, and backslashes before it as escapes.
    literal = partial(re.sub, r"(\\*)\$\{", r"\1\1\\${")
    parts = [value] if whole else value.split(",")
    return f"{key}=" + ",".join(QuotedString(literal(p), Quote.single).with_quotes() for p in parts)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        culprit = getattr(error, "override", None)
        cause = " ".join(str(error).split("\nSee https")[0].split("\nConfig search")[0].split())
        if culprit:
            cause = (
                f"Cannot read {culprit!r} ({cause}). Write key=value, and a list as 'key=[a,b]'."
            )
        raise InputError(cause) from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The trials done so far are saved.") from None
