"""Draw random numbers that depend only on a key, a trial's index and a place within the trial.

Any trial can so be drawn again by itself, in a block of any shape, on any device.
"""

import math
import zlib
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from mcbench.ops.arrays import barrier

EPOCH = 2**32  # trials that share a key
MAX_PLACES = 2**28  # in each of 16 streams
NO_KEY = np.zeros(2, np.uint32)  # where no noise is drawn


def generator(seed: int, purpose: str, *more: int) -> np.random.Generator:
    """Return a NumPy generator that is independent of those for other seeds and purposes."""
    spawn_key = (zlib.crc32(purpose.encode()), *more)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


def noise_key(seed: int, purpose: str, epoch: int = 0) -> np.ndarray:
    """Return the key from which the trials of one purpose and epoch draw their noise."""
    return generator(seed, purpose, epoch).integers(2**32, size=2, dtype=np.uint32)


@dataclass(frozen=True)
class Trials:
    """This draws the random numbers of a block of trials.

    Draws have the shape of `place`, followed by the trials.
    """

    key: Array  # [2]
    ids: Array  # [trials], within the key's epoch

    def bits(self, stream: int, place: Array) -> tuple[Array, Array]:
        """Draw two random 32-bit words for each trial and each index in `place`.

        The words depend only on the key, the trial's id, the number `stream` and the index.
        """
        counter = place.astype(jnp.uint32)[..., None] + jnp.uint32(stream * MAX_PLACES)
        return threefry(self.key, self.ids, counter)

    def uniforms(self, stream: int, place: Array) -> tuple[Array, Array]:
        """Draw two uniforms on (0, 1] for each trial and each index in `place`."""
        a, b = self.bits(stream, place)
        return refined(a, b), refined(b, a)

    def normal(self, stream: int, place: Array) -> Array:
        """Draw a standard normal for each trial and each index in `place`.

        Box–Muller reaches out to 8.2σ here; `jax.random.normal` stops at 5.3σ in float32.
        """
        if len(self.ids) > 1:
            return self.normal_and_square(stream, place)[0]
        # A lone trial vectorises over its last axis of places, so that must be long.
        flat = barrier(self.normal_and_square(stream, place.ravel())[0])
        return flat.reshape(*place.shape, 1)

    def normal_and_square(self, stream: int, place: Array) -> tuple[Array, Array]:
        """Draw a normal, and at no further cost the square of an independent one."""
        u, v = self.uniforms(stream, place)
        both, sine = -2 * jnp.log(u), sine_of_half_turn(v)
        return jnp.sqrt(both) * sine, both * jnp.abs(1 - sine * sine)

    def chi_square(self, stream: int, place: Array, degrees: int) -> Array:
        """Draw a chi-square with so many degrees, for each trial and each index in `place`.

        Each place takes up ⌊degrees / 4⌋ + 2 places of the stream.
        """
        fours, left = divmod(degrees, 4)
        first = place * (fours + 2)
        total = jnp.zeros(())
        if fours:
            u, v = self.uniforms(stream, jnp.add.outer(jnp.arange(fours), first))
            total += (-2 * jnp.log(u * v)).sum(axis=0)
        if left >= 2:
            total += -2 * jnp.log(self.uniforms(stream, first + fours)[0])
        if left % 2:
            total += self.normal(stream, first + fours + 1) ** 2
        return total


def refined(word: Array, other: Array) -> Array:
    """Turn two random 32-bit words into one uniform on (0, 1], as small as 2⁻⁴⁹."""
    fraction = ((other & 0xFFFF).astype(jnp.float32) + 0.5) * 2.0**-16
    return (word.astype(jnp.float32) + fraction) * 2.0**-32


def sine_of_half_turn(uniform: Array) -> Array:
    """Return sin(π(u − ½)) to float32 accuracy.

    It sums the series, because XLA's sine is not vectorised on a CPU.
    """
    x = uniform - 0.5
    total = jnp.zeros(())
    for power in range(11, 0, -2):
        total = math.pi**power / math.factorial(power) - x * x * total
    return x * total


def threefry(key: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Encrypt two counters into two random words by Threefry-2x32, which is JAX's own generator.

    It is unrolled here, so that it fuses with what follows.
    """
    keys = key[0], key[1], key[0] ^ key[1] ^ jnp.uint32(0x1BD11BDA)
    a, b = a + keys[0], b + keys[1]
    for step in range(1, 6):
        for turn in (13, 15, 26, 6) if step % 2 else (17, 29, 16, 24):
            a = a + b
            b = a ^ ((b << turn) | (b >> (32 - turn)))
        a, b = a + keys[step % 3], b + keys[(step + 1) % 3] + jnp.uint32(step)
    return a, b
