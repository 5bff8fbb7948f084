"""Builds the config of each point: a command's defaults, under an experiment, under the arguments.

Hydra composes each experiment once. The points are then made here, as composing is slow.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mcbench.cli.keys import Config, Keys, spelled
from mcbench.cli.overrides import MAX_POINTS, Axes, axes
from mcbench.errors import InputError

CONFIGS = "mcbench.conf"


class SweepPoint(NamedTuple):
    """A point is one combination of a sweep's values."""

    label: str  # the values that are swept
    config: Config


def compose(keys: Keys, experiment: str | None, hydra_overrides: list[str]) -> DictConfig:
    """Let Hydra lay an experiment, if there is one, over the command's defaults.

    The result has Hydra's own config, such as the launcher's, under `hydra`.
    """
    store = ConfigStore.instance()
    for group, choices in keys.groups.items():  # for an experiment's `override /attack: moving`
        for name in choices:
            store.store(name, {"name": name}, group)
    defaults = ["study", "_self_", *({group: None} for group in keys.groups)]
    store.store(keys.command, {"defaults": defaults, **nested(keys, keys.defaults)})

    overrides = hydra_overrides
    if experiment is not None:
        overrides = [*overrides, f"+experiment={experiment}"]
        if experiment in _ready_experiments() and experiment not in _ready_experiments(keys):
            raise _no_experiment(keys, experiment)
    with hydra.initialize_config_module(CONFIGS, version_base="1.3"):
        try:
            return hydra.compose(keys.command, overrides, return_hydra_config=True)
        except MissingConfigException as error:
            if error.missing_cfg_file == f"experiment/{experiment}":
                users_own = set(error.options or ()) - set(_ready_experiments())
                raise _no_experiment(keys, experiment, *sorted(users_own)) from error
            raise


def points(keys: Keys, composed: DictConfig, given: Axes) -> Iterator[SweepPoint]:
    """Yield a point for each combination of the values in the experiment and the arguments."""
    base = keys.defaults | flat(keys, _container(composed, resolve=False))
    if "experiment" in composed:
        raise InputError("An experiment's file must begin with the line `# @package _global_`.")
    experiments = {*_ready_experiments(), composed.hydra.runtime.choices.get("experiment")}
    for key in base:  # under an experiment's name, any key may be added
        if key.partition(".")[0] not in experiments:
            keys.require_known(key, keys.settings)

    params = _container(composed.hydra.sweeper, resolve=False).get("params") or {}
    swept = axes(keys, [f"{key}={text}" for key, text in params.items()], several=True) | given
    varying = [key for key, values in swept.items() if len(values) > 1]
    if math.prod(map(len, swept.values())) > MAX_POINTS:
        names = ", ".join(varying)
        raise InputError(f"Cannot sweep over {names}; give from 1 to {MAX_POINTS:,} points.")
    for values in product(*swept.values()):
        changes = dict(zip(swept, values, strict=True))
        label = " ".join(f"{key}={spelled(changes[key])}" for key in varying)
        yield SweepPoint(label, _changed(keys, base, changes))


def nested(keys: Keys, config: Config) -> dict[str, Any]:
    """Turn dotted keys into a tree as in Hydra's files.

    The choice of a group goes under `name`: `attack=moving` becomes `attack: {name: moving}`.
    """
    tree: dict[str, Any] = {}
    for key, value in config.items():
        *parents, last = (f"{key}.name" if key in keys.groups else key).split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree


def flat(keys: Keys, tree: dict[str, Any], parent: str = "") -> Config:
    """Turn a tree, which stands under the key `parent`, into dotted keys. This undoes `nested`."""
    config = {}
    for name, value in tree.items():
        key = f"{parent}.{name}" if parent else str(name)
        if parent in keys.groups and name == "name":
            config[parent] = value
        elif isinstance(value, dict) and (key in keys.groups or key not in keys.settings):
            if key != "hydra":
                config |= flat(keys, value, key)
        else:
            config[key] = value
    return config


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what Hydra finds wrong with the arguments or an experiment into an `InputError`."""
    try:
        yield
    except OverrideParseException as error:
        raise InputError(f"Cannot read {error.override!r}; write key=value.") from error
    except MissingConfigException as error:
        if (missing := str(error.missing_cfg_file)).startswith("hydra/launcher/submitit"):
            raise InputError("This launcher needs mcbench's `slurm` extra; install it.") from error
        hint = f" Choose from: {', '.join(error.options)}." if error.options else ""
        raise InputError(f"There is no config {missing}.{hint}") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError((str(error) or str(error.__cause__)).partition("\n")[0]) from error
    except yaml.YAMLError as error:
        raise InputError(f"The experiment is not valid YAML: {error}") from error


def _changed(keys: Keys, base: Config, changes: Config) -> Config:
    """Return a copy of `base` with the changes made, and with references as `${key}` resolved."""
    config = dict(base)
    for key, value in changes.items():
        keys.require_known(key, config)
        if key in config:
            config[key] = value
        else:
            parent, _, name = key.partition(".")
            entries = config[parent] if isinstance(config[parent], dict) else {}
            config[parent] = entries | {name: value}
    if "${" not in repr(config):
        return config
    return flat(keys, _container(OmegaConf.create(nested(keys, config)), resolve=True))


def _container(config: Any, resolve: bool) -> Any:
    """Return an OmegaConf config as plain dicts and lists."""
    return OmegaConf.to_container(config, resolve=resolve)


def _ready_experiments(keys: Keys | None = None) -> list[str]:
    """Return the names of the built-in experiments, or with `keys` those that suit a command.

    An experiment suits a command if it sets only that command's keys.
    """
    names = []
    for file in (files(CONFIGS) / "experiment").iterdir():
        name = file.name.removesuffix(".yaml")
        if keys is not None:
            known = {"defaults", "hydra", name, *nested(keys, keys.defaults)}
            if set(yaml.safe_load(file.read_text("utf-8"))) - known:
                continue
        names.append(name)
    return sorted(names)


def _no_experiment(keys: Keys, name: str | None, *users_own: str) -> InputError:
    """Return the error for an unknown experiment. It lists the user's own and the built-in ones."""
    suited = ", ".join([*users_own, *_ready_experiments(keys)]) or "none"
    return InputError(f"`mcbench {keys.command}` has no experiment {name!r}. It has: {suited}.")
