"""The laws of the process noise, one in each file. They load without JAX, for `--help`."""
