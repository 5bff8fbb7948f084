"""This package solves convex relaxations and rounds them, in batches or by cvxpy as a reference."""

CUT_FORMS = ("quadratic", "lovasz")
DEFAULT_DRAWS = {"reference": 1000, "relaxed": 100}  # Bernoulli draws in a rounding
