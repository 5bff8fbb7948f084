"""Chooses the settings that name a point, and under which its results are stored.

A name holds only what differs from frozen values, so a new setting renames no stored point.
"""

from typing import Any

from mcbench.constraints.constraint import Constraint
from mcbench.results.result import clear_of
from mcbench.settings import declared
from mcbench.simulation.models import AttackModel

# Raise it when a seed would give other trials or a detector other answers, so that stored trials
# are not continued with unlike ones.
REVISION = 3
# A point with one instance of its attack is counted as it was in this revision.
REVISION_OF_ONE_INSTANCE = 2

# Every stored name has these keys. Never change them: a later setting stands in a name only where
# it departs from the `frozen` value of its declaration.
FROZEN: dict[str, Any] = {
    "revision": REVISION_OF_ONE_INSTANCE,
    "graph_hash": None,
    "nodes": 50,
    "attack": "constant",
    "constraint": "spread",
    "max_nodes": 5,
    "max_inner_edges": None,
    "max_cut": None,
    "max_degree": None,
    "frames": 4,
    "seed": 0,
    "noise": "white",
    "graph_correlation": None,
    "time_correlation": None,
    "covariance": None,
    "dof": None,
    "observation_noise": 0.0,
    "dynamics": "thesis",
    "phi_error": 0.0,
    "link_failure": 0.0,
    "reactive": False,
    "signal_rank": 0,
    "signal_power": 10.0,
    "route": "auto",
}
# A user's parameter with one of these names, or one of those above, is stored as `param_NAME`. This
# is part of the stored form and never changes; tables avoid any other clash by themselves.
_STORED_WITH_PREFIX = frozenset(
    """
    study graph point scenario seeds name pair pairs device versions attacked instances targets
    min_nodes attack_model onr snr onr_spent detector size_rule cut_form draws lambdas ridge
    standing fingerprint pfa trials null_trials threshold pfa_reached pd auc error error_se named
    precision recall recovered optimal speedup rate seconds unproved unconverged fallback
    infeasible failed superseded method threshold_method detector_revision scaled_by
    """.split()  # noqa: SIM905
)
_FROZEN_LIMITS = dict.fromkeys(("max_nodes", "max_inner_edges", "max_cut", "max_degree"))


def revision(instances: int, constraint: Constraint) -> int:
    """Return the revision of a point, which is the last one that changed its counts."""
    return max(REVISION if instances > 1 else REVISION_OF_ONE_INSTANCE, constraint.revision)


def point_config(values: dict[str, Any], *owners: Any) -> dict[str, Any]:
    """Return the settings that name a point: those in `FROZEN`, and later ones that are set.

    A later setting is left out at its `frozen` value, so that older points keep their names.
    `owners` are the dataclasses that declare the settings.
    """
    frozen = {setting.name: setting.frozen for owner in owners for setting in declared(owner)}
    return FROZEN | {
        name: value
        for name, value in values.items()
        if name in FROZEN or name not in frozen or value != frozen[name]
    }


def assumed_config(model: AttackModel | None, constraint: Constraint) -> dict[str, Any]:
    """Return the part of a point's name that says what detectors assume, if not the truth."""
    assumed: dict[str, Any] = {"attack": model and model.name} | _FROZEN_LIMITS | constraint.limits
    if assumed["max_inner_edges"] is assumed["max_cut"] is None:  # else the limit tells which
        assumed["constraint"] = constraint.name
    return {f"assumed_{name}": value for name, value in assumed.items()}


def columns_of(params: dict[str, Any]) -> dict[str, Any]:
    """Return a user's parameters under the names by which they are stored."""

    def has_prefix(name: str) -> bool:
        """Tell whether a parameter's name is reserved, and so is stored behind `param_`."""
        stem = name.removesuffix("_low").removesuffix("_high").removesuffix("_sd")
        return stem in FROZEN or stem in _STORED_WITH_PREFIX or name.endswith("_hash")

    return clear_of(set(filter(has_prefix, params)), params)
