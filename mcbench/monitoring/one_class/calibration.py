"""Sets the threshold for a false-alarm rate, from normal rows that the models have not seen."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from mcbench.errors import InputError
from mcbench.monitoring.one_class import verdict
from mcbench.monitoring.one_class.columns import Values, has_readings
from mcbench.monitoring.one_class.drift import find_drift
from mcbench.monitoring.one_class.ensemble import Ensemble
from mcbench.monitoring.one_class.features import Features
from mcbench.monitoring.one_class.models import GroupModels, thinned

BLOCKS = 5
_BELOW = 0.999  # so that a row equal to the one that sets the threshold is normal, despite rounding
_LEAST_THRESHOLD = 1e-9  # a threshold of 0 could never raise an alarm


@dataclass(frozen=True, eq=False)
class Calibration:
    """This holds a detector with its threshold and verdict, and the scores that set them."""

    ensemble: Ensemble
    held_out: pd.DataFrame  # `row` from 1, `block` from 1, and the row's `score` when held out


def threshold_for(pfa: float, scores: Float[np.ndarray, " rows"]) -> float:
    """Return the threshold below which a further normal row falls with probability `pfa`.

    `scores` are those of n normal rows at a threshold of 1. A further row like these falls below
    the k-th lowest of them with probability k / (n + 1).
    """
    rank = max(int(pfa * (len(scores) + 1)), 1)
    return max(_BELOW * (1 + float(np.sort(scores)[rank - 1])), _LEAST_THRESHOLD)


def on_validation_rows(ensemble: Ensemble, normal: Values) -> Ensemble:
    """Return the detector with the threshold that these normal rows give for its `pfa`, if any."""
    if (pfa := ensemble.options.pfa) is None:
        return ensemble
    scores = ensemble.scores(normal[has_readings(normal)])
    _require_rows(len(scores), pfa, "normal validation rows")
    return replace(ensemble, threshold=threshold_for(pfa, scores))


def on_time_blocks(ensemble: Ensemble, train: Values, pfa: float) -> Calibration:
    """Set the threshold and the verdict from the training rows alone.

    Each block of time is scored by models of the other blocks. Rows held out one by one would still
    have their neighbours in training, and look too normal.
    """
    places = np.flatnonzero(has_readings(train[:, ensemble.used]))
    rows = train[places]
    _require_rows(len(rows), pfa, "training rows", least=2 * BLOCKS)
    blocks = np.arange(len(rows)) * BLOCKS // len(rows)
    scores = np.empty(len(rows))
    for block in range(BLOCKS):
        others = thinned(rows[blocks != block], ensemble.options.max_train)
        scores[blocks == block] = _refitted(ensemble, others).scores(rows[blocks == block])
    # Where rows repeat exactly, the final models may score them a little lower than the others.
    threshold = min(threshold_for(pfa, scores), threshold_for(pfa, ensemble.scores(rows)))
    newest = blocks == BLOCKS - 1
    alarms = int((1 + scores[newest] < threshold_for(pfa, scores[~newest])).sum())
    drift = find_drift(ensemble, rows, blocks)
    outcome = verdict.without_labels(alarms, int(newest.sum()), pfa, threshold, drift)
    held_out = {"row": places + 1, "block": blocks + 1, "score": (1 + scores) / threshold - 1}
    return Calibration(
        replace(ensemble, threshold=threshold, verdict=outcome), pd.DataFrame(held_out)
    )


def _require_rows(count: int, pfa: float, which: str, least: int = 1) -> None:
    """Refuse rows that are too few to set a threshold for `pfa`. `which` names them."""
    if count < (needed := max(math.ceil(1 / pfa), least)):
        raise InputError(
            f"There are {count:,} {which}, and a threshold for pfa={pfa:g} needs {needed:,}. "
            "Give more rows, or a higher pfa."
        )


def _refitted(ensemble: Ensemble, rows: Values) -> Ensemble:
    """Return a detector with the same groups and γ, scaled and fitted on these rows."""
    models = {}
    for group, final in ensemble.models.items():
        features = Features.fit(rows, final.features.places, final.features.angles)
        # A column that moves only in the held-out block is not one that must never move.
        deviation = np.where(features.deviation > 0, features.deviation, final.features.deviation)
        features = replace(features, deviation=deviation)
        if not np.ptp(features(rows), axis=0).any():
            raise InputError(
                f"The training rows of group {group!r} vary in only one of {BLOCKS} blocks of "
                "time, so none can be held out to set a threshold. Train on a longer period."
            )
        models[group] = GroupModels.fit(features, rows, final.svms.gammas, ensemble.options).only(0)
    return replace(ensemble, models=models)
