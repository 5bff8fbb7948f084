"""Compile every kernel for a GPU without one, and print the bytes that each moves for a trial.

    pip install 'jax[cuda13]'
    JAX_PLATFORMS=cpu python benchmarks/gpu_compile.py TARGET

TARGET is XLA's description of the card, a GpuTargetConfigProto in text form. Nothing runs, but the
operands and results of the compiled kernels, against the card's bandwidth, bound the rate.
"""

import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import common
import jax
import numpy as np
from jax.experimental import topologies

import mcbench
from mcbench.engine import fading, given, kernels, runner, subset
from mcbench.engine.attempts import ChainedAttempt
from mcbench.engine.chained import CHAINED, Chain, Leftovers
from mcbench.engine.devices import Hardware
from mcbench.engine.kernels import Block
from mcbench.engine.shared_draws import CommonPart, OwnPart
from mcbench.ops.arrays import compiling_for
from mcbench.simulation.latent import LatentPasses

SMALL = {"nodes": 30, "max_nodes": 3}


def write_ring_case(buses=118):
    """Write a MATPOWER case whose buses form a ring with chords, and return its path."""
    bus = "".join(f"{i + 1} 1 0 0 0 0 1 1 0 0 1 1.1 0.9;\n" for i in range(buses))
    pairs = [(i + 1, (i + step) % buses + 1) for step in (1, 7) for i in range(buses)]
    branch = "".join(f"{a} {b} 0 0.1 0 0 0 0 0 0 1 -360 360;\n" for a, b in pairs)
    path = Path(_SCRATCH.name) / "ring.m"
    path.write_text(f"function mpc = ring\nmpc.bus = [\n{bus}];\nmpc.branch = [\n{branch}];\n")
    return path


def noisy(rng, outliers):
    return outliers + rng.normal(size=outliers.shape)


def loudest_meter(z):
    return jax.numpy.abs(z).max(axis=(1, 2))


_SCRATCH = tempfile.TemporaryDirectory()
DC = {"graph": write_ring_case(), "measurement": "dc"}
CASES = [
    *common.SIX_CASES,
    {"attack": "varying", "nodes": 1000},
    {"attack": "varying", "nodes": 100_000},
    {"attack": "varying", "constraint": "connected"},
    {"attack": "varying", "max_degree": 35},
    {"attack": "varying", "nodes": 1000, "max_degree": 30, "trials": 10**6},
    {"attack": "varying", "max_nodes": 6},
    {"attack": "varying", "max_inner_edges": 0},
    {"attack": "varying", "nodes": 30},
    {"attack": "steady"},
    {"detectors": "clairvoyant"},
    {"attack": "moving", "link_failure": 0.2, **SMALL},
    *({"detectors": name} for name in ("topk", "lasso", "energy", "oracle", "bayes", "relaxed")),
    *({"detectors": name, "nodes": 100_000} for name in ("lasso", "energy", "oracle")),
    *({"detectors": name, "noise": "colored", **SMALL} for name in ("colored", "whitened")),
    {"detectors": "smooth", "signal_rank": 3, **SMALL},
    {"noise": "student", "observation_noise": 0.5, "phi_error": 0.1, **SMALL},
    {"detectors": "glrt", "max_nodes": 1, **DC},
    {"detectors": "glrt", "constraint": "connected", "max_nodes": 3, **DC},
    *({"detectors": name, **DC} for name in ("glrt", "residual", "clairvoyant", loudest_meter)),
    *({"detectors": name, "route": "full", **DC} for name in ("glrt", "residual", "clairvoyant")),
    {"detectors": "energy", "measurement": noisy},
    {"pfa": 1e-9},
    {"pfa": 1e-9, "detectors": loudest_meter, "nodes": 1000},
]
_BYTES = {"pred": 1, "s8": 1, "u8": 1, "s16": 2, "u16": 2, "s64": 8, "u64": 8, "f64": 8}
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "iota"}
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)")


class Caught(Exception):
    """Carries the passes of a study's first round out of it."""


def passes_of(study, **settings):
    def catch(self, passes, *_, **__):
        raise Caught(passes)

    original, runner.Runner.run = runner.Runner.run, catch
    try:
        with mock.patch(
            "mcbench.studies.detection.detector_passes.compiling_for",
            lambda _: compiling_for("gpu"),
        ):
            study(device="cpu", **settings)
    except Caught as caught:
        return caught.args[0]
    finally:
        runner.Runner.run = original


def shape_bytes(text):
    shapes = re.findall(r"(\w+)\[([\d,]*)\]", text)
    return sum(
        _BYTES.get(kind, 4) * np.prod([*map(int, filter(None, size.split(",")))])
        for kind, size in shapes
    )


@dataclass
class Traffic:
    """Of a compiled module: loops count as often as they run, and a branch as its costliest."""

    text: str

    def of(self, name=None):
        """The bytes, and the kernels that are started."""
        head = rf"^%{re.escape(name)} " if name else "^ENTRY "
        body = re.search(head + r".*?\n(.*?)^}", self.text, re.S | re.M)[1]
        sizes, total = {}, np.zeros(2)
        for result, shape, operation, operands, rest in _INSTRUCTION.findall(body):
            sizes[result] = shape_bytes(shape)
            if operation == "while":
                turns = re.search(r'known_trip_count":{"n":"(\d+)', rest)
                total += int(turns[1] if turns else 1) * self.of(
                    re.search(r"body=%([\w.-]+)", rest)[1]
                )
            elif operation in ("conditional", "call"):
                called = re.findall(r"%([\w.-]+)", rest.partition("metadata")[0])
                total += max(map(self.of, called), key=lambda traffic: traffic[0])
            elif operation not in _FREE:
                read = sum(sizes.get(operand, 0) for operand in re.findall(r"%([\w.-]+)", operands))
                total += read + sizes[result], 1
        return total


def compile_for(gpu, program, *arguments):
    def outline(array):
        return jax.ShapeDtypeStruct(array.shape, array.dtype)

    return kernels.compiled(gpu, program, jax.tree.map(outline, arguments))


def compile_shared_draws(gpu, label, step, counts):
    """Compile the two kernels with which strengths share their noise, if the pass has outliers."""
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(step.function)]
    differing = tuple(path.endswith((".outliers", ".drive", ".amplitudes")) for path in paths)
    if any(differing):
        offsets = np.zeros(runner.Runner(gpu).shape(step), np.uint32)
        block = Block(np.zeros(2, np.uint32), np.uint32(0), np.int32(1), offsets)
        draw, seconds = compile_for(gpu, kernels.DRAW, CommonPart(step.function, differing), block)
        block, own = block._replace(common=draw.call.out_info), OwnPart(step.function, differing)
        seconds += compile_for(gpu, kernels.TALLY, own, counts, block)[1]
        common.print_row(label, "1, for several strengths", f"{offsets.size:,}", "", "", seconds)


def compile_passes(gpu, label, passes, chained=True):
    running, key = runner.Runner(gpu), np.zeros(2, np.uint32)
    counts = kernels.no_counts(Hardware.choose("cpu"), passes[0].bins)
    for number, step in enumerate(passes, start=1):
        block = Block(key, np.uint32(0), np.int32(1), np.zeros(running.shape(step), np.uint32))
        if step.host is None:
            kernel, seconds = compile_for(gpu, kernels.TALLY, step.function, counts, block)
        else:
            kernel, seconds = compile_for(gpu, kernels.OBSERVE, step.host.observe, block)
        moved, started = Traffic(kernel.call.as_text()).of()
        what = f"{number}" if step.host is None else f"{number}, for the host"
        trials = running.stride(step)
        common.print_row(label, what, f"{trials:,}", moved / trials, int(started), seconds)
    if not chained:
        return
    if passes[0].host is None:
        compile_shared_draws(gpu, label, passes[0], counts)
    if on_device := running.chained(passes, 2**30):
        block = Block(key, np.uint32(0), np.int32(1), None)
        functions = [step.function for step in on_device]
        lanes = tuple(running.shape(step)[1] for step in on_device)
        first = Chain(functions[:1], lanes[:1], lanes[0])
        kernel, seconds = compile_for(gpu, CHAINED, first, counts, block)
        moved, started = Traffic(kernel.call.as_text()).of()
        common.print_row(
            label, "1, in a chain", f"{lanes[0]:,}", moved / lanes[0], int(started), seconds
        )
        chain = Chain(functions, lanes, max(gpu.chained_tiles * lanes[0], *lanes))
        seconds = compile_for(gpu, CHAINED, chain, counts, block)[1]
        common.print_row(label, "the whole chain", f"{chain.length:,}", "", "", seconds)


def compile_tail(gpu, label, passes):
    """Compile the kernels that move the chains of a tail, and the passes that read their states."""
    key = np.zeros(2, np.uint32)
    latent = LatentPasses(runner.Runner(Hardware.choose("cpu")), passes, key)
    count = subset.chain_count(latent.normals)
    states = np.zeros((count, latent.normals + 1), np.float32)
    by_node = latent.groupings_of_frames()[:2][-1]
    on_card = jax.sharding.NamedSharding(gpu.mesh, kernels.WHOLE)
    for name, function, *others in [
        ("proposing", subset._proposed, key, states[0, :2], states[:, 0]),
        ("accepting", subset._merged, states, np.zeros(count, bool)),
        ("resampling", subset.states_at, np.zeros(count, np.int32)),
        ("loudness", fading._loudness, by_node),
        ("amplifying", fading._amplified, by_node, states[0, 0], states[0, 0]),
    ]:
        start = time.perf_counter()
        jitted = jax.jit(compiling_for("gpu")(function.__wrapped__), in_shardings=on_card)
        moved, started = Traffic(jitted.lower(states, *others).compile().as_text()).of()
        seconds = time.perf_counter() - start
        common.print_row(label, name, f"{count:,}", moved / count, int(started), seconds)
    compile_passes(gpu, label, [given._fed(step, states) for step in latent.passes], chained=False)


def host_rate(share=1e-4):
    """Trials a second of the runner at a GPU's shapes, with kernels that answer at once.

    `share` of the trials are left over by the chain, and fetched; their later passes are left out.
    """
    passes = passes_of(mcbench.run, attack="varying", detectors="exact")

    def call(chain, counts, block):
        left = Leftovers(np.array([int(share * chain.length)]), head, None)
        return counts, ([{"unproved": np.zeros(64, np.int32)}] * len(chain.lanes), left)

    class Instant(Hardware):
        platform = "gpu"

    gpu = Instant(Hardware.choose("cpu").devices[:1])
    running = runner.Runner(gpu)
    head = np.arange(gpu.chained_tiles * running.stride(passes[0]) // 256, dtype=np.uint32)[None]
    original, kernels.compiled = kernels.compiled, lambda *_: (kernels.Kernel(call, 0), 0.0)
    try:
        start = time.perf_counter()
        attempt = ChainedAttempt(
            running, running.chained(passes, 2**30), np.zeros(2, np.uint32), range(2**30)
        )
        attempt.run(np.inf)
        return 2**30 / (time.perf_counter() - start)
    finally:
        kernels.compiled = original


def main():
    parser = common.parser(__doc__)
    parser.add_argument("target", type=Path)
    parser.add_argument("--cases", type=int, nargs="+", help="only these, counted from 0")
    options = parser.parse_args()
    config = options.target.read_text("utf-8")
    card = topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x1")
    gpu = Hardware(tuple(card.devices))
    common.print_header("Case", "Pass", "Trials a call", "Bytes a trial", "Kernels", "Compiling, s")
    for number, case in enumerate(CASES):
        if options.cases is None or number in options.cases:
            label = ", ".join(
                f"{name}={getattr(value, '__name__', getattr(value, 'name', value))}"
                for name, value in case.items()
            )
            passes = passes_of(mcbench.run, **{"detectors": "exact"} | case)
            (compile_tail if "pfa" in case else compile_passes)(gpu, label, passes)
    if options.cases is None:
        compile_passes(gpu, "byzantine", passes_of(mcbench.byzantine))
    print(f"\nWith the kernels' time left out, the host drives {host_rate():.2g} trials a second.")


if __name__ == "__main__":
    main()
