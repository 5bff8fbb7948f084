"""Names the built-in detectors that play a part in the results of the others.

No other file of the study tests a detector's name.
"""

from mcbench.detectors.registry import DETECTORS

OPTIMUM = "exact"  # `optimal` counts the trials that reach its statistic; the usual baseline too
PACE_SETTER = "reference"  # `speedup` is over its speed
SOLVERS = ("relaxed", PACE_SETTER)  # their tables show those two columns
# The thesis has a formula for the first by a chi-square law, and for the other as a matched filter.
CHI_SQUARE_THEORY = (OPTIMUM, *SOLVERS, "topk", "oracle")
MATCHED_FILTER_THEORY = "lasso"


def is_told_the_attack(detector: str) -> bool:
    """Return whether a detector knows something of the attack, and so does not compete."""
    return detector in DETECTORS and DETECTORS[detector].knows_attack
