"""Works out the thesis's theoretical rates for a detector, from its kept trials."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcbench.detectors import thesis
from mcbench.simulation.attacks.registry import ATTACKS
from mcbench.simulation.models import MODELS, AttackModel
from mcbench.studies.detection import roles
from mcbench.studies.detection.series import Series


class Theory(NamedTuple):
    """Holds the thesis's P_d, and the real false-alarm rate of its threshold, at each P_fa."""

    pd: np.ndarray
    pfa: np.ndarray


def theory(attack: Series, null: Series, pfas: ArrayLike) -> Theory:
    """Return the theory at some nominal false-alarm rates; NaN where the thesis has no formula."""
    key, nominal, frames = attack.key, np.asarray(pfas, float), attack.config["frames"]
    rows, null_rows = attack.tally.rows, null.tally.rows
    if key.kind == roles.MATCHED_FILTER_THEORY:
        return Theory(
            thesis.matched_filter_pd(rows["fitted"], nominal),
            thesis.matched_filter_pfa(null_rows["statistic"], null_rows["fitted"], nominal),
        )
    is_energy = key.options.get("size_rule") != "penalised" and not attack.info.normal_score
    if key.kind in roles.CHI_SQUARE_THEORY and is_energy:
        model = _assumed_model(attack)
        return Theory(
            thesis.chi_square_pd(*thesis.as_chi_square(rows, model, frames), nominal),
            thesis.chi_square_pfa(*thesis.as_chi_square(null_rows, model, frames), nominal),
        )
    return Theory(*np.full((2, len(nominal)), np.nan))


def _assumed_model(attack: Series) -> AttackModel:
    """Return the attack model that the detector assumed in this series."""
    config = attack.config
    name = attack.info.attack_model or config.get("assumed_attack") or config.get("attack_model")
    return MODELS[name] if name else ATTACKS.classes[config["attack"]].model
