"""Tells which stored series come from code that the user has edited and run again since.

A user's code is either part of a series' key, as a detector is, or part of its point, as an attack
is. A point's config then has the function's name under its role, such as `attack`, and its
fingerprint under `attack_code_hash`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from mcbench.results.result import is_hash
from mcbench.results.series import Series, digest

_CODE, _ANSWERS = "_code_hash", "_answers_hash"


def fingerprint(series: Series) -> str:
    """Return the fingerprints of the user's code in a series, or "" if it has none."""
    identity = series.key.identity
    of_point = [series.config[role + _CODE] for role in _own_roles(series.config)]
    return " ".join([identity.fingerprint, *of_point] if identity else of_point)


def with_measurement_version(config: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the config of a point for a later version of what the user's measurement reads."""
    key = "measurement" + _ANSWERS
    return config | {key: f"{config[key]} {version}"}


def superseded(series: Sequence[Series]) -> set[str]:
    """Return the names of the series that a later one replaces, as after an edit to own code."""
    own = [each for each in series if each.key.identity]
    names = _older(own, lambda each: (each.key.identity.name, each.key.identity.fingerprint))
    names |= _older(
        own, lambda each: ((each.point, each.key.identity.place), each.key.identity.version)
    )
    for role in {role for each in series for role in _own_roles(each.config)}:
        names |= _older_in_role([each for each in series if role + _CODE in each.config], role)
    return names | {each.info.replaces for each in series if each.info.replaces}


def _own_roles(config: dict[str, Any]) -> list[str]:
    """Return the parts of a point, such as "attack", that a user's function plays."""
    return [key.removesuffix(_CODE) for key in config if is_hash(key) and key.endswith(_CODE)]


def _older_in_role(series: Sequence[Series], role: str) -> set[str]:
    """Return the names of the series whose point has an earlier version of the role's function."""
    hashes = {role + _CODE, role + _ANSWERS}
    if role == "attack":
        hashes.add("instances_hash")  # which are its answers

    def place(config: dict[str, Any]) -> str:
        """Return a hash of a point's config that ignores the version of the role's function."""
        return digest({key: value for key, value in config.items() if key not in hashes})

    edited = _older(series, lambda each: (each.config[role], each.config[role + _CODE]))
    return edited | _older(series, lambda each: (place(each.config), each.point))


def _older(
    series: Sequence[Series], group_and_version: Callable[[Any], tuple[Hashable, Hashable]]
) -> set[str]:
    """Return the names of the series whose group was last run in another version than theirs."""
    in_order = sorted(series, key=lambda each: each.info.last_run or 0)
    versions = {each.name: group_and_version(each) for each in in_order}
    newest = dict(versions.values())
    return {name for name, (group, version) in versions.items() if version != newest[group]}
