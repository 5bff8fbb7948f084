"""The heaviest feasible set of each size."""
