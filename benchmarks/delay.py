"""Time `mcbench.delay` on the null, beside a plain Numba loop of `max` on all cores.

    python benchmarks/delay.py
    JAX_PLATFORMS=cpu python benchmarks/delay.py --gpu-target TARGET

A reading is one node in one frame. Only those up to a run's alarm count, so lanes that idle at the
end count against mcbench. With a target, as for gpu_compile.py, the kernels are only compiled.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import common
import jax
import jax.numpy as jnp
import numba
import numpy as np

import mcbench
from mcbench.engine import kernels
from mcbench.engine.devices import Hardware, cores
from mcbench.studies.delay import lanes, runs


def chart_in(xp):
    def chart(z, state):
        up, down = (xp.zeros_like(z),) * 2 if state is None else state
        up, down = xp.maximum(up + z - 0.5, 0), xp.maximum(down - z - 0.5, 0)
        return xp.maximum(up, down).max(axis=1), (up, down)

    return chart


DETECTORS = {name: name for name in ("max", "sum", "topk", "exact")}
DETECTORS |= {"max in JAX": chart_in(jnp), "max in NumPy": chart_in(np)}


@numba.njit(nogil=True, fastmath=True)
def frames_to_alarms(rng, nodes, threshold, trials):
    frames = 0
    for _ in range(trials):
        up, down, highest = np.zeros(nodes), np.zeros(nodes), 0.0
        while highest <= threshold:
            frames += 1
            for node in range(nodes):
                z = rng.standard_normal()
                up[node], down[node] = max(up[node] + z - 0.5, 0), max(down[node] - z - 0.5, 0)
                highest = max(highest, up[node], down[node])
    return frames


def numba_peer(nodes, threshold, trials):
    """Its ARL, and its readings a second by the clock and for each second of CPU time."""
    generators = [np.random.Generator(np.random.SFC64(seed)) for seed in range(cores())]
    frames_to_alarms(generators[0], nodes, 1.0, 1)
    share, clock, cpu = trials // cores(), time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(cores()) as pool:
        frames = sum(
            pool.map(lambda rng: frames_to_alarms(rng, nodes, threshold, share), generators)
        )
    seconds = np.array([time.perf_counter() - clock, time.process_time() - cpu])
    return frames / (share * cores()), nodes * frames / seconds


def ours(detector, nodes, **settings):
    """Its row, and its null's readings a second by the clock and for each second of CPU time."""
    advance, spent = runs.RunsJob.advance, {}

    def timed(job, *arguments):
        start = time.process_time()
        advance(job, *arguments)
        if job.watch.stream.signals is None:
            spent["cpu"] = spent.get("cpu", 0) + time.process_time() - start
            spent["frames"] = job.tally.sums.get("frames", 0)

    with mock.patch.object(runs.RunsJob, "advance", timed):
        row = mcbench.delay(detectors=detector, nodes=nodes, snr=1, **settings).iloc[0]
    return row, nodes * np.array([row.rate, spent["frames"] / spent["cpu"]])


def compile_for_gpu(target, nodes):
    """Compile each kernel that a small study asks for, for the card as well."""
    from jax.experimental import topologies

    config = target.read_text("utf-8")
    card = topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x1")
    gpu, watches, start = Hardware(tuple(card.devices)), {}, lanes.Lanes.__init__

    def noting(self, watch, *arguments):
        watches[watch.name, "null" if watch.stream.signals is None else "attack"] = watch
        start(self, watch, *arguments)

    with mock.patch.object(lanes.Lanes, "__init__", noting):
        detectors = DETECTORS | {"oracle": "oracle"}
        mcbench.delay(detectors=detectors, nodes=nodes, snr=1, arl=20, trials=30, device="cpu")
    common.print_header("Detector", "Runs", "Lanes × frames", "Loops on the device", "Compiling, s")
    for (name, case), watch in watches.items():
        count, frames = lanes.shape_of(watch, "gpu")
        with mock.patch.object(lanes, "shape_of", return_value=(count, frames)):
            on_cpu = lanes.Lanes(watch, Hardware.choose("cpu"), np.zeros(2, np.uint32))
        arguments = *on_cpu.arguments, on_cpu.inputs()
        outline = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
        kernel, seconds = kernels.compiled(gpu, lanes.CHUNK, outline)
        loops = kernel.call.as_text().count(" while(")
        common.print_row(name, case, f"{count} × {frames}", loops, seconds)


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--arl", type=float, default=1e4)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument("--gpu-target", type=Path)
    options = parser.parse_args()
    if options.gpu_target:
        return compile_for_gpu(options.gpu_target, options.nodes)

    settings = {"nodes": options.nodes, "arl": options.arl, "trials": options.trials}
    row, of_max = ours("max", **settings)
    arl, of_peer = numba_peer(options.nodes, row.threshold, options.trials)
    rates = {"Numba loop": of_peer, "max": of_max}
    for name in options.detectors:
        if name != "max":
            rates[name] = ours(DETECTORS[name], **settings)[1]
    common.print_header("Detector", "Readings a second", "Over max", "A CPU second", "Over max")
    for name, (by_clock, by_cpu) in rates.items():
        common.print_row(name, by_clock, by_clock / of_max[0], by_cpu, by_cpu / of_max[1])
    print(f"\nAt the threshold of max for an ARL of {options.arl:,.0f}, Numba's is {arl:,.0f}.")


if __name__ == "__main__":
    main()
