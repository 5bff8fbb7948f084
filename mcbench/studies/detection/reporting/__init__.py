"""Reads a detection study's results: comparisons, needed strengths, plots and the report."""
