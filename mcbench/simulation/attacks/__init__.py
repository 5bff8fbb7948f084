"""Each file holds one attack. They load without JAX, so that `--help` is quick."""
