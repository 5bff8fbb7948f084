"""Choose the hardware that runs the trials, and how much it takes at once."""

import logging
import os
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mcbench.errors import InputError, require_choice
from mcbench.settings import DEVICES

log = logging.getLogger(__name__)

AXIS = "devices"
# Numbers in a tile's main arrays: to stay in a core's cache, or to fill a GPU.
_TILE_NUMBERS = {"cpu": 2**18, "gpu": 2**28}
_TILE_TRIALS = {"cpu": (32, 2**9), "gpu": (32, 2**20)}
# Numbers beyond which a tile is not widened for the sake of vector lanes.
_LARGEST_TILE = {"cpu": 2**22, "gpu": 2**24}
# A block has enough tiles to make the cost of a call small.
_BLOCK_NUMBERS, _BLOCK_TILES = 2**24, (8, 128)
_BYTES_A_NUMBER = 16  # of a footprint, with the working copies of a kernel


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_threads() -> int:
    """Return how many threads to use for work that often waits for JAX: 1.5 for each core."""
    return cores() * 3 // 2


@cache
def _has_gpu_plugin() -> bool:
    """Tell whether a plugin of JAX is installed, as a GPU needs one."""
    return find_spec("jax_plugins") is not None


def _cpus() -> list[Any]:
    """Return the CPU devices, even where another platform cannot start."""
    try:
        return jax.local_devices(backend="cpu")
    except RuntimeError:  # JAX starts all its platforms at once, and another one has failed
        jax.config.update("jax_platforms", "cpu")
        return jax.local_devices(backend="cpu")


@dataclass(frozen=True)
class Hardware:
    """The hardware is all local devices of one kind."""

    devices: tuple[Any, ...]

    @classmethod
    def choose(cls, device: str = "auto") -> "Hardware":
        """Return the hardware that the setting `device` asks for; `auto` prefers a GPU."""
        require_choice("device", device, DEVICES)
        try:
            gpus = [] if device == "cpu" else jax.local_devices(backend="gpu")
        except RuntimeError as error:
            gpus, reason = [], " ".join(str(error).split())
            if device == "gpu":
                raise InputError(
                    f"device=gpu, but JAX finds no GPU ({reason}). Use device=auto, or install the "
                    "`cuda` extra on a machine with an NVIDIA GPU."
                ) from None
            if _has_gpu_plugin():
                log.warning("JAX has a GPU plugin but cannot use it, so the CPU runs: %s", reason)
        return cls(tuple(gpus or _cpus()))

    def __str__(self) -> str:
        """Describe the hardware for the user, as in "CPU, 8 cores"."""
        if self.platform == "cpu":
            split = f" as {len(self.devices)} devices" if len(self.devices) > 1 else ""
            return f"CPU, {cores()} cores{split}"
        return f"{len(self.devices)} × {self.devices[0].device_kind}"

    @property
    def platform(self) -> str:
        """Return "cpu" or "gpu"."""
        return self.devices[0].platform

    @cached_property
    def mesh(self) -> Mesh:
        """Return the devices as one axis, along which trials are shared out."""
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def compiler_options(self) -> dict[str, Any]:
        """Return the options with which XLA compiles a kernel for this hardware."""
        if self.platform != "cpu":
            return {}
        # The runner gives each core a block of its own, so XLA should not spread one over several.
        skipped = ["cpu-parallel-task-assigner"]
        if jax.__version_info__ < (0, 12):
            # The first pass drops the barriers ahead of fusion, which is ten times slower. The
            # second cannot compile a loop that still has one.
            skipped += ["cse_barrier_expander", "small-while-loop-hoisting"]
        return {
            # XLA prefers 256-bit vectors; 512-bit ones, where they exist, halve the noise's cost.
            "xla_cpu_prefer_vector_width": 512,
            "xla_cpu_enable_concurrency_optimized_scheduler": False,
            "xla_disable_hlo_passes": ",".join(skipped),
        }

    def block(self, footprint: int) -> tuple[int, int]:
        """Return how many tiles one device runs in a call, and how many trials a tile has.

        They follow from the problem alone.
        """
        least, most = _TILE_TRIALS[self.platform]
        least = min(least, max(_LARGEST_TILE[self.platform] // footprint, 1))
        lanes = min(max(_TILE_NUMBERS[self.platform] // footprint, least), most)
        lanes = 1 << (lanes.bit_length() - 1)
        if self.platform != "cpu":
            return 1, lanes
        if lanes < 16:
            lanes = 1  # a lone trial vectorises over its nodes; a few vectorise over nothing
        return int(np.clip(_BLOCK_NUMBERS // (lanes * footprint), *_BLOCK_TILES)), lanes

    @property
    def chained_tiles(self) -> int:
        """Return how many tiles the first pass has when several passes run as one call.

        It is 0 on a CPU, where passes are not chained.
        """
        return 0 if self.platform == "cpu" else 64

    @property
    def memory(self) -> int:
        """Return the bytes that a device has, or a cautious guess where that is not told."""
        if self.platform != "cpu":
            return (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        if hasattr(os, "sysconf"):
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return 2**33

    def batch(self, block_bytes: int) -> int:
        """Return how many blocks a device works on at once: enough to keep it busy, if they fit."""
        wanted = cores() // len(self.devices) if self.platform == "cpu" else 3
        return self._fitting(wanted, block_bytes)

    def host_batch(self, block_numbers: int) -> int:
        """Return how many threads run a host step, each of which has a block on the device."""
        return self._fitting(host_threads(), _BYTES_A_NUMBER * block_numbers)

    def _fitting(self, blocks: int, block_bytes: int) -> int:
        """Return as many of the blocks as fit a quarter of the memory, and at least one."""
        return max(min(blocks, self.memory // 4 // max(block_bytes, 1)), 1)

    def replicate(self, tree: Any) -> Any:
        """Put a copy of the arrays on each device."""
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec()))

    def split(self, tree: Any) -> Any:
        """Share the first axis out among the devices."""
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec(AXIS)))
