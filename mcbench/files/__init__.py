"""This package reads tables, graphs and matrices, matches names, and writes files safely."""
