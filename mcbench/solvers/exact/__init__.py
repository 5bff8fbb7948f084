"""This package finds the heaviest feasible set of each size, with a proof."""
