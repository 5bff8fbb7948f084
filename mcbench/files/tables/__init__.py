"""This package reads table files as cells, and cells as numbers, times and readings."""
