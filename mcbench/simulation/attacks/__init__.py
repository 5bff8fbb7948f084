"""Attacks, one in each file. They load without JAX, for `--help`."""
