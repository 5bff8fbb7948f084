"""The proved heaviest feasible set of each size."""
