"""Search for the strength at which P_d reaches a target.

Strengths lie on one lattice, so detectors share them. The path follows from the counts alone, so a
run that was stopped, or is run again, takes it without any state of its own.
"""

import math
from collections.abc import Callable

STEPS_TO_DOUBLE = 8  # neighbours are 9% apart, near enough to interpolate between
FINAL_TRIALS = 16  # times `trials`, for the null and the two strengths around the answer
_STRIDE = 2 * STEPS_TO_DOUBLE
_LOWEST, _HIGHEST = -20 * STEPS_TO_DOUBLE, 24 * STEPS_TO_DOUBLE


def snr_at(step: int) -> float:
    """Return the SNR at a step of the search's geometric scale, on which step 0 is SNR 1."""
    return float(f"{2 ** (step / STEPS_TO_DOUBLE):.3g}")


def search(pd_at: Callable[[float], float], target: float) -> tuple[float, float] | None:
    """Return the neighbouring SNRs between which P_d reaches the target.

    Return None if it never does, or as soon as `pd_at` gives NaN for an SNR that has not been run
    yet.
    """
    step, below, above = 0, None, None
    while _LOWEST <= step <= _HIGHEST and not math.isnan(pd := pd_at(snr_at(step))):
        below, above = (step, above) if pd < target else (below, step)
        if below is None or above is None:
            step += _STRIDE if above is None else -_STRIDE
        elif above - below > 1:
            step = (below + above) // 2
        else:
            return snr_at(below), snr_at(above)
    return None
