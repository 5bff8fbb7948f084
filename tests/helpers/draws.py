"""Random numbers and residuals, drawn outside the engine."""

import jax
import jax.numpy as jnp
import numpy as np

from mcbench.engine import random


def trials(count):
    key = jnp.asarray(random.noise_key(0, "test"))
    return random.Trials(key, jnp.arange(count, dtype="uint32"))


def frames_of(source, count):
    return np.array(jax.jit(lambda source: source(trials(count)).frames())(source))
