"""This package says what makes a set of nodes feasible, and counts, lists and draws such sets."""
