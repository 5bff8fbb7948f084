"""This package implements `mcbench novelty`: one-class SVMs, the choice of γ, and their vote."""
