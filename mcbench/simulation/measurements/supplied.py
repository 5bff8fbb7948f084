"""A user's function supplies the readings, on the host.

It is always called on the same chunks of consecutive trials, each with a generator of its own. So
a trial's readings follow from its key and its index, however a run is cut up or resumed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, UInt
from scipy import sparse

from mcbench.engine.random import Trials
from mcbench.errors import InputError
from mcbench.ops.arrays import Operand, pytree
from mcbench.own.agreement import alike_within_calls
from mcbench.own.fingerprint import digest_of
from mcbench.own.function import Offers, OwnFunction, returned_array
from mcbench.simulation.instances import Instances
from mcbench.simulation.measurements.meters import Meters
from mcbench.simulation.plant import Plant
from mcbench.simulation.residuals import Reads, Residuals

_PROBE_TRIALS = 7
_COMPARED_CALLS, _COMPARED_READINGS = 24, 512  # the readings are of each trial
_CHUNK_TRIALS, _CHUNK_NUMBERS = 64, 2**22  # the most in one call
_CACHED_NUMBERS = 2**24  # so that a slow function need not run again for the next detector

Readings = Float[np.ndarray, "trials frames meters"]
Supply = Callable[[np.ndarray, float, np.ndarray], Readings]  # from a key, an ONR and indexes


class SuppliedMeters(Meters):
    """These meters read what a user's function returns for each trial's outliers."""

    def __init__(self, function: OwnFunction, offers: Offers, plant: Plant) -> None:
        """Call the user's function on a few trials, to count its meters and identify its code."""
        self.name, self.plant, self._call = function.name, plant, function.bound(offers)
        self._supply: Supply | None = None
        self.count = 0  # until the first call has told
        self._probe, code_hash = function.tried(lambda: self._probed(seed=0))
        self.count = self._probe.shape[2]
        self._require_noise_from_the_generator()
        self._require_independent_trials()
        # Like an attack's instances, its readings name the point. Their level may dwarf the noise.
        levels, noise = self._probe[0], self._probe - self._probe[0]
        answers = [np.char.mod("%.6g", part).tolist() for part in (levels, noise)]
        self.identity = {
            "measurement": self.name,
            "measurement_code_hash": code_hash,
            "measurement_answers_hash": digest_of(answers),
            "meters": self.count,
        }

    @property
    def matrix(self) -> sparse.csr_array:
        raise InputError(
            f"The measurement {self.name!r} is a function, so there is no H to give. Give H as the "
            "measurement, or bind it to your function with functools.partial."
        )

    def null(self, instances: Instances, literally: bool) -> "Requests":
        return Requests(np.zeros(2, np.uint32))

    def like_readings(self, normals: np.ndarray) -> np.ndarray:
        usable = np.ma.masked_invalid(self._probe)
        return np.ma.filled(usable.mean(axis=(0, 1)) + usable.std(axis=(0, 1)) * normals, 0)

    @property
    def chunk(self) -> int:
        """Return how many trials the function gets in a call, which is a power of two."""
        numbers = self.plant.frames * max(self.count, self.plant.graph.nodes)
        return min(1 << (_CHUNK_NUMBERS // numbers).bit_length() >> 1 or 1, _CHUNK_TRIALS)

    def supply(self, instances: Instances) -> Supply:
        """Return the function from a key, an ONR and trials' indexes to those trials' readings.

        It is made at the first call, for these attack instances, and then reused.
        """
        if self._supply is None:  # a scenario has one set of instances
            self._supply = self._new_supply(instances)
        return self._supply

    def _new_supply(self, instances: Instances) -> Supply:
        """Make the function from a key, an ONR and trials' indexes to those trials' readings.

        That calls the user's function on whole chunks of consecutive trials, caches the latest
        chunks, and picks out the trials that were asked for.
        """
        frames, nodes, size = self.plant.frames, self.plant.graph.nodes, self.chunk
        table = instances.as_matrix(nodes)

        @lru_cache(max(_CACHED_NUMBERS // (size * frames * self.count), 1))
        def of_chunk(key: tuple[int, ...], onr: float, chunk: int) -> Readings:
            """Call the user's function on one chunk of consecutive trials, at this strength."""
            instance = (chunk * size + np.arange(size)) % len(instances)
            outliers = np.zeros((size, frames, nodes))
            if onr:
                rows = (instance[:, None] * frames + np.arange(frames)).ravel()
                outliers = table[rows].toarray().reshape(outliers.shape)
                outliers /= instances.sigmas(onr, nodes)[instance, None, None]
            return self.readings(np.random.default_rng([*key, chunk]), outliers)

        def readings(key: np.ndarray, onr: float, ids: np.ndarray) -> Readings:
            """Return the readings of the trials with these ids, picked from their chunks."""
            chunks, place = np.unique(ids // size, return_inverse=True)
            drawn = [of_chunk(tuple(key.tolist()), onr, chunk) for chunk in chunks.tolist()]
            return np.concatenate(drawn)[place * size + ids % size]

        return readings

    def _probed(self, seed: int) -> Readings:
        """Return the user's readings of a few test trials; the last has outliers on all nodes."""
        outliers = np.zeros((_PROBE_TRIALS, self.plant.frames, self.plant.graph.nodes))
        outliers[-1] = np.random.default_rng(0).normal(size=outliers.shape[1:])
        return self.readings(np.random.default_rng(seed), outliers)

    def _require_noise_from_the_generator(self) -> None:
        """Refuse a function that a seed would not repeat, or that gives every call one noise."""
        if not np.isfinite(self._probe).all(axis=(1, 2)).any():
            raise InputError(
                f"Measurement {self.name!r} returned NaN or infinity in each of its first trials; "
                "return finite readings, and NaN only for a trial that fails."
            )
        if not np.allclose(self._probed(seed=0), self._probe, rtol=1e-9, atol=0, equal_nan=True):
            raise InputError(
                f"Measurement {self.name!r} gives other readings for the same generator, so a seed "
                "would not repeat them. Draw all its noise from its first argument, `rng`."
            )
        others = (self._probed(seed) for seed in range(1, 9))
        if all(np.array_equal(other, self._probe, equal_nan=True) for other in others):
            raise InputError(
                f"Measurement {self.name!r} gives the same readings for any generator, so all "
                "calls would repeat the same trials. Draw its noise, or choose its recorded rows, "
                "with its first argument, `rng`."
            )

    def _require_independent_trials(self) -> None:
        """Refuse a function that shares a random draw among the trials of a call."""
        size = self._probe[0].size
        compared = np.random.default_rng(0).permutation(size)[:_COMPARED_READINGS]
        nulls = [
            self._probed(seed)[:-1].reshape(-1, size)[:, compared]
            for seed in range(_COMPARED_CALLS)
        ]
        if alike_within_calls(np.array(nulls)):
            raise InputError(
                f"Measurement {self.name!r} shares a random draw among the trials of a call, so "
                "its intervals would be too narrow. Draw each random number once for each trial, "
                "as in rng.normal(size=(len(outliers), 1, meters))."
            )

    def readings(self, rng: np.random.Generator, outliers: np.ndarray) -> Readings:
        """Call the user's function, and return its readings in float64; refuse a wrong shape."""
        z = returned_array(self.name, self._call(rng, outliers))
        fits = z.ndim == 3 and z.shape[:2] == outliers.shape[:2] and z.shape[2] > 0
        if not fits or self.count not in (0, z.shape[2]) or z.dtype.kind not in "biuf":
            wanted = f"({len(outliers)}, {outliers.shape[1]}, {self.count or 'meters'})"
            raise InputError(
                f"Given outliers of shape {outliers.shape}, measurement {self.name!r} returned "
                f"{z.dtype} of shape {z.shape}; return real numbers of shape [trials, frames, "
                f"meters], which is {wanted}."
            )
        return z.astype(float)


@pytree
class Requests:
    """This source draws nothing. It only says which trials the host is to supply."""

    onr: UInt[Operand, " 2"]  # the two words of a float64, since the device has no such type

    def at_strength(self, instances: Instances, onr: float, nodes: int) -> "Requests":
        """Return the source that asks the host for readings at this strength."""
        return replace(self, onr=np.array([onr], float).view(np.uint32))

    def footprint(self, reads: Reads) -> int:
        """Return about how many numbers a trial holds on the device, which is only a few."""
        return 8

    def __call__(self, trials: Trials) -> "Requested":
        """Return a stand-in for these trials' readings, which the host is to supply."""
        return Requested(trials, self.onr)


@dataclass(frozen=True)
class Requested(Residuals):
    """This stands for readings that only the host can draw."""

    trials: Trials
    onr: Operand

    def request(self) -> UInt[Array, "5 trials"]:
        """Return each trial's key, strength and index, as `answered` reads them."""
        shared = jnp.concatenate([self.trials.key, self.onr])[:, None]
        return jnp.vstack([jnp.tile(shared, len(self.trials.ids)), self.trials.ids])


def answered(supply: Supply, request: UInt[np.ndarray, "5 trials"]) -> Readings:
    """Return the readings of the trials that a request from the device asks for."""
    onr = float(request[2:4, 0].copy().view(float)[0])
    return supply(request[:2, 0], onr, request[4].astype(np.int64))
