"""The thesis's theoretical curves ignore the search over sets, so they are for show only."""

import numpy as np
from scipy import special

from mcbench.simulation.models import AttackModel

_STEP = 0.05  # amplitudes are rounded to this, so that a curve costs hundreds of evaluations


def as_chi_square(
    rows: dict[str, np.ndarray], model: AttackModel, frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the amplitude and the degrees of freedom of the set fitted in each kept trial.

    The amplitude is the root of the energy that the set explains. Trials that failed or named no
    node are left out. The thesis's (6.10) is its (6.17) with one degree.
    """
    solved = np.isfinite(rows["statistic"]) & (rows["named"] > 0)  # bad data has no named nodes
    statistic = rows["statistic"][solved].astype(float)
    degrees = np.rint(model.degrees_of_set(rows["named"][solved], frames)).astype(int)
    return np.sqrt(model.energy(statistic)), degrees


def chi_square_pd(amplitude: np.ndarray, degrees: np.ndarray, pfa: np.ndarray) -> np.ndarray:
    """Return the P_d that the thesis predicts at each P_fa, as a mean over the trials' fits.

    Its formulas are (6.10) and (6.17).
    """
    total = np.zeros(len(pfa))
    for degree in np.unique(degrees):
        threshold = special.chdtri(degree, pfa)
        values, counts = _rounded(amplitude[degrees == degree], np.sqrt(threshold.max()) + 8)
        total += counts @ (1 - special.chndtr(threshold, degree, values**2))
    return total / (len(degrees) or np.nan)


def chi_square_pfa(amplitude: np.ndarray, degrees: np.ndarray, pfa: np.ndarray) -> np.ndarray:
    """Return the share of null trials that pass the thesis's chi-square threshold for each P_fa.

    Its formulas are (4.34) and (4.47).
    """
    distinct, row = np.unique(degrees, return_inverse=True)
    alarms = amplitude[:, None] ** 2 > special.chdtri(distinct[:, None], pfa)[row]
    return alarms.sum(axis=0) / (len(degrees) or np.nan)


def matched_filter_pd(energy: np.ndarray, pfa: np.ndarray) -> np.ndarray:
    """Return the P_d that the thesis's (4.54) predicts for Lasso, over its fitted energies."""
    values, counts = _rounded(np.sqrt(energy), 50)
    return counts @ special.ndtr(values + special.ndtri(pfa)) / len(energy)


def matched_filter_pfa(statistic: np.ndarray, energy: np.ndarray, pfa: np.ndarray) -> np.ndarray:
    """Return the share of null trials that pass the thesis's threshold for Lasso, (4.53).

    That threshold is on zᵀo, the readings times the fitted outliers.
    """
    correlation = (statistic + energy) / 2  # (z² − λ²) + (|z| − λ)² = 2 |z| (|z| − λ)
    return (correlation[:, None] > -special.ndtri(pfa) * np.sqrt(energy)[:, None]).mean(axis=0)


def _rounded(amplitude: np.ndarray, certain: float) -> tuple[np.ndarray, np.ndarray]:
    """Round amplitudes to a grid, and return the distinct ones as a column, with their counts.

    They are first capped at `certain`, an amplitude so high that P_d is 1 from there on.
    """
    counts = np.bincount(np.rint(np.minimum(amplitude, certain) / _STEP).astype(int))
    return np.flatnonzero(counts)[:, None] * _STEP, counts[counts > 0]
