"""Each file holds one law of the noise. They load without JAX, so that `--help` is quick."""
