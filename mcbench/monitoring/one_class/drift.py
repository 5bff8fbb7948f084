"""Finds the columns whose level wanders within the clean rows.

Held-out rows cannot show this danger. A column that wanders slowly stays near its last value in the
newest block, and only later leaves the range of the training rows, for good.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mcbench.monitoring.one_class import criteria
from mcbench.monitoring.one_class.columns import Values
from mcbench.monitoring.one_class.ensemble import Ensemble

# Of a column's variance, between five blocks of time. Independent rows have a share near 0, and
# nine random walks in ten have more than this.
MAX_SHARE = 0.4


@dataclass(frozen=True)
class Drift:
    """This lists the columns that drift, and says whether their groups can win the vote."""

    columns: list[str]  # the worst first
    carries_vote: bool


def find_drift(ensemble: Ensemble, rows: Values, blocks: Int[np.ndarray, " rows"]) -> Drift:
    """Find the columns that drift, as the detector sees them. `blocks` has each row's block."""
    shares = np.zeros(len(ensemble.columns))
    margins = []  # of each group: negative, like a score, if one of its columns drifts
    for models in ensemble.models.values():
        group_shares = share_between_blocks(models.features(rows), blocks)
        np.maximum.at(shares, models.features.places, group_shares)
        margins.append(MAX_SHARE - group_shares.max())
    worst_first = np.argsort(-shares, kind="stable")
    columns = [ensemble.columns[place] for place in worst_first if shares[place] > MAX_SHARE]
    vote = criteria.fuse(np.array([margins]), ensemble.options.tie)
    return Drift(columns, bool(vote[0] < 0))


def share_between_blocks(
    rows: Values, blocks: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " columns"]:
    """Return the share of each column's variance that the means of the blocks explain.

    This is the adjusted R² of an analysis of variance. It is 0 for a constant column.
    """
    by_block = pd.DataFrame(rows).groupby(blocks)
    residuals = rows - by_block.transform("mean").to_numpy()
    within = (residuals**2).sum(axis=0) / (len(rows) - by_block.ngroups)
    total = rows.var(axis=0, ddof=1)
    varies = np.ptp(rows, axis=0) > 0
    return 1 - np.divide(within, total, out=np.ones_like(total), where=varies)
