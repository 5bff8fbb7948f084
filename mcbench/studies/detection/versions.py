"""Which results are of code that the user has edited since."""

from collections.abc import Hashable, Sequence

from mcbench.studies.detection.series import Series
from mcbench.studies.versions import older

_ATTACK_HASHES = ("attack_code_hash", "instances_hash")


def superseded(series: Sequence[Series]) -> set[str]:
    """The names of the series whose own detector or attack was run in another version later."""
    detectors = [one for one in series if one.key.code]
    attacks = [one for one in series if "attack_code_hash" in one.config]

    def detector_here(one: Series) -> Hashable:
        options = str(one.key.options)
        return one.point, one.key.detector, frozenset(one.key.params.items()), options

    def attack_here(one: Series) -> Hashable:
        return frozenset(item for item in one.config.items() if item[0] not in _ATTACK_HASHES)

    return (
        older(detectors, lambda one: one.key.detector, lambda one: one.key.code)
        | older(detectors, detector_here, lambda one: one.key.version)
        | older(attacks, lambda one: one.config["attack"], lambda s: s.config["attack_code_hash"])
        | older(attacks, attack_here, lambda one: one.point)
    )


def latest(series: Sequence[Series]) -> list[Series]:
    """Those that figures and comparisons should use."""
    outdated = superseded(series)
    return [one for one in series if one.name not in outdated]
