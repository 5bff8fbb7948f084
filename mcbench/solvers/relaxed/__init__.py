"""Convex relaxations and their rounding: batched, and in cvxpy as the reference."""
