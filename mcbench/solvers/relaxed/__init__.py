"""Convex relaxations and their rounding: batched, and in cvxpy as the reference."""

CUT_FORMS = ("quadratic", "lovasz")
DEFAULT_DRAWS = {"reference": 1000, "relaxed": 100}  # Bernoulli draws in a rounding
