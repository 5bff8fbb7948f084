"""Takes some runs side by side through a chunk of frames, and finds their statistics' records.

The loop over a chunk's frames runs on the device. A *record* is a frame whose statistic passes all
earlier ones of its run, so a run's records give its alarm at every threshold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mcbench.engine import kernels
from mcbench.engine.devices import Hardware
from mcbench.errors import InputError
from mcbench.ops.arrays import barrier, floats, ints, pytree, static
from mcbench.studies.delay.streams import SUPPLIED_FRAMES, Stream

_PIECE = 8  # frames whose noise is drawn at once, and stays in a core's cache
_LANES = {"cpu": 32, "gpu": 1024}
_CHUNK_READINGS = {"cpu": 2**21, "gpu": 2**26}  # in one call, about
_MOST_READINGS = 2**26
_SHORTEST_CHUNK, _LONGEST_CHUNK = SUPPLIED_FRAMES, 512


class LaneInputs(NamedTuple):
    """Holds what the device is told of each lane before a chunk."""

    keys: Any  # [2, lanes], of its run
    done: Any  # the frames that its run has behind it
    onset: Any
    from_host: Any  # see `Stream.from_host`
    tuning: Any  # the shift that its charts look for
    floors: Any  # what its statistic must pass to matter


@pytree
class ChunkKernel:
    """Draws a chunk of frames for each lane, and takes a chart through them."""

    noise: Any
    # From its state, [frames, meters, lanes] readings, the lanes that start with the first of those
    # frames and the lanes' inputs, to its new state and its outputs.
    chart: Callable[..., tuple[Any, Any]]
    frames: int = static()

    def __call__(self, state: Any, lanes: LaneInputs) -> tuple[Any, Any]:
        """Draw each lane's next frames, and run its detector's chart on them.

        Return the chart's new state, and its outputs for each frame.
        """

        def piece(state: Any, start: Array) -> tuple[Any, Any]:
            """Draw the few frames that begin at `start`, and take the chart through them."""
            frames = lanes.done + start + jnp.arange(_PIECE)[:, None]
            readings = barrier(self._readings(lanes, start, frames))
            return self.chart(state, readings, frames[0] == 0, lanes)

        return lax.scan(piece, state, jnp.arange(0, self.frames, _PIECE))

    def _readings(self, lanes: LaneInputs, start: Array, frames: Array) -> Array:
        """Draw the noise and the attack of a few frames, from frame `start` of this call on."""
        if self.noise is None:
            return lax.dynamic_slice_in_dim(lanes.from_host, start, _PIECE)
        noise, attack = self.noise(lanes.keys, frames), lanes.from_host
        if attack is None:
            return noise
        age = (frames - lanes.onset)[:, None]
        if len(attack) > 1:
            attack = jnp.take_along_axis(attack, jnp.clip(age, 0, len(attack) - 1), axis=0)
        return barrier(noise) + jnp.where(age >= 0, attack, 0)


def _run_chunk(kernel: ChunkKernel, state: Any, lanes: LaneInputs) -> tuple[Any, Any]:
    """Call the kernel, which takes each lane's run through its next frames, on one device."""
    return kernel(state, lanes)


CHUNK = kernels.Program(_run_chunk, lambda *_: (kernels.WHOLE,) * 3, trials_last=False)


@dataclass(kw_only=True)
class Watch:
    """Describes one detector as it watches one stream.

    As it stands it serves a chart whose first output is the statistic. A subclass that works on the
    host overrides `statistics`, and promises that each run's are those that it would have alone.
    """

    name: str
    stream: Stream
    chart: Any  # as `ChunkKernel` takes it, with `first_state(lanes)`
    tunings: Float[np.ndarray, " instances"] | None = None
    # From [frames, nodes] charts, which are the chart's second output, to the suspects' positions.
    suspects: Callable[[np.ndarray, np.ndarray], Int[np.ndarray, "frames width"]] | None = None
    prepare: Callable[[], Any] = lambda: None  # compiles what the host needs
    in_cohorts: bool = False  # whether all lanes must start their runs together, in one thread

    def statistics(self, lanes: "Lanes") -> Float[np.ndarray, "frames lanes"]:
        """Return the detector's statistic for each frame and lane of the latest call.

        One that is no new high of its run may be given as lower.
        """
        return np.asarray(lanes.outputs[0]).reshape(lanes.frames, -1)


class Records(NamedTuple):
    """Lists the records of one chunk, by lane and then by frame."""

    lane: np.ndarray
    place: np.ndarray  # within the chunk
    frame: np.ndarray  # within the run, from 1
    value: np.ndarray


def shape_of(watch: Watch, platform: str) -> tuple[int, int]:
    """Choose how many runs go side by side (lanes), and how many frames each call takes them on.

    Runs under attack are short, so their calls take fewer frames.
    """
    width, lanes = watch.stream.width, _LANES[platform]
    if platform == "cpu" and (watch.in_cohorts or width == 1):  # a call's own cost counts there
        lanes *= 8
    while lanes > 1 and lanes * width * _SHORTEST_CHUNK > _MOST_READINGS:
        lanes //= 2
    if watch.in_cohorts or watch.stream.supplied or watch.stream.signals is not None:
        longest = _SHORTEST_CHUNK + min(watch.stream.onset, _LONGEST_CHUNK)
    else:
        longest = _LONGEST_CHUNK
    frames = np.clip(_CHUNK_READINGS[platform] // (lanes * width), _SHORTEST_CHUNK, longest)
    return lanes, 1 << int(min(frames, _LONGEST_CHUNK)).bit_length() - 1


class Lanes:
    """Holds the runs that one thread works on, on one device.

    Attributes:
        runs: Each lane's run, or −1 if it is empty.
        done: The frames that each run has behind it.
        floors: What each lane's statistic must pass to count as a record. The caller may raise it.
        outputs: What the chart gave for the last chunk, with [pieces, frames, …, lanes] each.
        unproved: The frames so far of each run whose heaviest set was not proved.
        on_host: Whatever the watch keeps between chunks.
        arguments: The kernel and the chart's state, on the device.
    """

    def __init__(self, watch: Watch, hardware: Hardware, key: np.ndarray) -> None:
        """Set up empty lanes, and put the kernel and the chart's first state on the device."""
        self.watch, self.key, self.platform = watch, key, hardware.platform
        count, self.frames = shape_of(watch, hardware.platform)
        self.runs, self.done = np.full(count, -1), np.zeros(count, int)
        self.floors, self.unproved = np.full(count, np.inf), np.zeros(count, int)
        self.outputs: Any = None
        self.on_host: Any = None
        kernel = ChunkKernel(watch.stream.noise, watch.chart, self.frames)
        self.arguments = hardware.replicate((kernel, watch.chart.first_state(count)))
        self._call = kernels.compiled(hardware, CHUNK, (*self.arguments, self.inputs()))[0].call
        watch.prepare()

    @property
    def busy(self) -> Bool[np.ndarray, " lanes"]:
        """Mark the lanes that hold a run."""
        return self.runs >= 0

    def seat(self, places: np.ndarray, runs: Any) -> None:
        """Start runs in these lanes. A run of −1 empties its lane."""
        self.runs[places], self.done[places], self.unproved[places] = runs, 0, 0
        self.floors[places] = np.where(self.busy[places], -np.inf, np.inf)

    def inputs(self) -> LaneInputs:
        """Return what the device needs to take each lane's run through its next frames."""
        stream, tunings, runs = self.watch.stream, self.watch.tunings, self.runs
        keys = self.key[:, None] + np.stack([runs, 0 * runs]).astype(np.uint32)
        return LaneInputs(
            keys,
            ints(self.done),
            ints(stream.onset),
            stream.from_host(self.key, runs, self.done, self.frames),
            None if tunings is None else floats(tunings[runs % len(tunings)]),
            floats(self.floors.clip(0, 1e30)),
        )

    def step(self, level: float = np.inf) -> Records:
        """Run one chunk of frames, and return the records: the new highs of each run's statistic.

        A run is over once it has passed `level`.
        """
        kernel, state = self.arguments
        # The call can then reuse their memory. Fresh pages cost `exact` a third of its time.
        self.outputs = None
        state, self.outputs = self._call(kernel, state, self.inputs())
        self.arguments = kernel, state
        statistics = self.watch.statistics(self)
        rising = np.flatnonzero(self.busy & ~(statistics.max(axis=0) <= self.floors))
        values = statistics[:, rising].T
        highest = running_maximum(self.floors[rising], values)
        if (np.isnan(values) & (highest[:, :-1] <= level)).any():
            raise InputError(
                f"The statistic of {self.watch.name} is NaN in some frame, which is neither an "
                "alarm nor none. Return -inf for as long as your chart has no statistic."
            )
        row, place = np.nonzero(values > highest[:, :-1])
        lane = rising[row]
        records = Records(lane, place, self.done[lane] + place + 1, values[row, place])
        self.floors[rising] = highest[:, -1]
        self.done += self.frames * self.busy
        return records

    def charts_at(self, place: np.ndarray, lane: np.ndarray) -> Float[np.ndarray, "frames nodes"]:
        """Fetch every node's CUSUM value at these frames and lanes of the latest call."""
        index = place // _PIECE, place % _PIECE, lane
        if self.platform == "cpu":  # NumPy reads the device's own memory
            return np.asarray(self.outputs[1])[index[0], index[1], :, index[2]]
        length = max(1 << len(lane).bit_length(), 1024)  # few lengths, so that few gathers compile
        filled = (np.resize(ints(part), length) for part in index)
        return np.asarray(_gathered(self.outputs[1], *filled))[: len(lane)]


@jax.jit
def _gathered(charts: Array, piece: Array, frame: Array, lane: Array) -> Array:
    """Pick every node's CUSUM value at some frames and lanes, as [frames, nodes], on the device."""
    return charts[piece, frame, :, lane]


def running_maximum(floors: np.ndarray, values: np.ndarray) -> Float[np.ndarray, "lanes frames+1"]:
    """Return each lane's running maximum, which starts at its floor, before each frame.

    A last column holds it after the last frame.
    """
    return np.fmax.accumulate(np.column_stack([floors, values]), axis=1)
