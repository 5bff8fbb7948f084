"""Which hardware runs the trials, and how much it takes at once."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcbench.errors import InputError, require_choice

AXIS = "devices"
# Numbers in a block's main arrays: to stay in a core's cache, or to fill a GPU.
_BLOCK_NUMBERS = {"cpu": 2**21, "gpu": 2**28}
_BLOCK_TRIALS = {"cpu": (16, 2**13), "gpu": (32, 2**20)}
# Numbers beyond which a block is not widened for the sake of vector lanes.
_LARGEST_BLOCK = {"cpu": 2**22, "gpu": 2**24}


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Hardware:
    """All local devices of one kind."""

    devices: tuple[Any, ...]

    @classmethod
    def choose(cls, device: str = "auto") -> "Hardware":
        require_choice("device", device, ("auto", "cpu", "gpu"))
        if device == "auto":
            device = "gpu" if jax.default_backend() == "gpu" else "cpu"
        try:
            return cls(tuple(jax.local_devices(backend=device)))
        except RuntimeError:
            raise InputError(
                f"device={device}, but JAX finds no {device.upper()}. Use device=auto, or install "
                "the `cuda` extra on a machine with an NVIDIA GPU."
            ) from None

    def __str__(self) -> str:
        if self.platform == "cpu":
            several = len(self.devices) > 1
            return f"CPU, {cores()} cores" + f" as {len(self.devices)} devices" * several
        return f"{len(self.devices)} × {self.devices[0].device_kind}"

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def compiler_options(self) -> dict[str, Any]:
        # XLA prefers 256-bit vectors; where 512-bit ones exist they halve the cost of the noise.
        return {"xla_cpu_prefer_vector_width": 512} if self.platform == "cpu" else {}

    def block(self, footprint: int) -> int:
        """Trials in one device's block: a power of two that follows from the problem alone."""
        least, most = _BLOCK_TRIALS[self.platform]
        least = min(least, max(_LARGEST_BLOCK[self.platform] // footprint, 1))
        if self.platform == "cpu" and least < 8:
            return 1  # a lone trial vectorises over its nodes; a few vectorise over nothing
        trials = min(max(_BLOCK_NUMBERS[self.platform] // footprint, least), most)
        return 1 << (trials.bit_length() - 1)

    def batch(self, block_bytes: int) -> int:
        """How many blocks a device works on at once: enough to keep it busy, if they fit."""
        if self.platform == "cpu":
            wanted = max(cores() // len(self.devices), 1)
            known = hasattr(os, "sysconf")
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else 2**33
        else:
            wanted, memory = 3, self.devices[0].memory_stats()["bytes_limit"]
        return max(min(wanted, memory // 4 // max(block_bytes, 1)), 1)

    def replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec()))

    def split(self, tree: Any) -> Any:
        """Share the first axis out among the devices."""
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec(AXIS)))
