"""Parts of the speed table that time `mcbench.run`."""

import time
from functools import partial
from importlib.util import find_spec

import common
import jax
import jax.numpy as jnp
import numpy as np
from peer_table import OURS, Row

import mcbench
from mcbench.engine import kernels
from mcbench.engine.devices import Hardware
from mcbench.engine.passes import Outcome, Pass
from mcbench.engine.random import noise_key
from mcbench.engine.runner import Runner
from mcbench.ops.arrays import barrier
from mcbench.simulation.direct import Direct
from mcbench.simulation.instances import Instances
from mcbench.simulation.models import VARYING

NOISE = "noise alone"


def installed(package):
    if not (found := find_spec(package) is not None):
        print(f"Skipped: {package} is not installed.")
    return found


def files(options, *names):
    """Those of the graph files that are in --grids."""
    for name in names:
        if options.grids and (options.grids / name).exists():
            yield options.grids / name
        else:
            print(f"Skipped: {name} is not in --grids.")


def label(graph=None, nodes=50, attack="varying", constraint="spread", **limits):
    graph = graph or ("community" if constraint == "clustered" else "sensor")
    where = getattr(graph, "name", f"{graph}, {nodes:,} nodes")
    return ", ".join([where, attack, constraint, *(f"{k}={v}" for k, v in limits.items())])


def timed_run(options, detector="exact", **case):
    """The table's row, and the run's own."""
    kernels._kernels.clear()  # so that no case profits from an earlier one's compiling
    found, compiling = common.end_to_end(options.seconds, detector, **{"attack": "varying"} | case)
    check = f"{found.unproved} unproved" if found.unproved else "all proved"
    row = Row(label(**case), OURS, found.rate, cold=compiling)
    return row._replace(check=check if detector == "exact" else None), found


def ours(options, detector="exact", **case):
    try:
        return timed_run(options, detector, **case)[0]
    except mcbench.InputError as refusal:
        return Row(label(**case), OURS, np.nan, check=f"refused: {refusal}")


def steady(run, seconds):
    """Trials a second of `run(trials)` in a call of about so long, and that call's result."""
    trials = 2
    while True:
        start = time.perf_counter()
        result = run(trials)
        if (elapsed := time.perf_counter() - start) > seconds / 2:
            return trials / elapsed, result
        trials = min(int(trials * min(seconds / elapsed, 100)), 2**31 - 1)


def noise_alone(options, nodes):
    """What an attacked `varying`, `spread` trial draws for its first pass."""
    attack = Instances(VARYING, np.tile(np.arange(5), (1, 4, 1)), np.ones((1, 4, 5)))
    source = Direct.null(VARYING, nodes, 4, width=5, ranked=True).attacked_by(attack, np.ones(1))

    def draw(source, trials):
        residuals = source(trials)
        drawn = *residuals.clean.heaviest(trials, 9), residuals.attacked_weights()
        sums = {str(part): (1.0 * x).max(axis=0) for part, x in enumerate(barrier(drawn))}
        return Outcome({}, sums, {}, jnp.ones(len(trials.ids), bool))

    runner, passes = Runner(Hardware.choose()), [Pass(jax.tree_util.Partial(draw, source), {}, 512)]

    def run(trials):
        return runner.run(passes, noise_key(0, NOISE), range(trials))

    cold = run(1).compile_seconds
    return Row(label(nodes=nodes), NOISE, steady(run, min(options.seconds, 0.8))[0], cold=cold)


def cases(options):
    """`exact` in the six cases, on larger graphs and on a real grid."""
    for case in common.SIX_CASES:
        yield ours(options, **case)
    for nodes in (1000, 100_000):
        yield ours(options, nodes=nodes)
    for path in files(options, "case2869pegase.m"):
        yield ours(options, graph=path, constraint="clustered")


def scaling(options):
    """`exact` beside a parallel branch and bound in Numba, as the graph grows."""
    for nodes in options.nodes:
        for row in [*beside_numba(options, nodes=nodes), noise_alone(options, nodes)]:
            yield row._replace(nodes=nodes)


def growth(options):
    """How the cost grows with the graph. Above 64 nodes, `lasso` and `energy` draw only what
    they read."""
    for detector, case in (
        ("exact", {"constraint": "clustered"}),
        ("lasso", {"attack": "constant"}),
        ("energy", {}),
    ):
        for nodes in options.nodes:
            row = ours(options, detector=detector, nodes=nodes, **case)
            yield row._replace(problem=f"`{detector}`, {row.problem}")


def _numba_row(options, found, **case):
    import peer_numba

    if case.get("constraint") == "connected":
        peer, limits = peer_numba.ConnectedPeer(**case), {"connected": True}
    else:
        peer = peer_numba.Peer(**case)
        limits = {"max_inner_edges": 1, "max_degree": case.get("max_degree")}
    nodes = peer.graph.nodes
    if checked := nodes <= 10_000:
        weights = np.random.default_rng(0).chisquare(4, (max(20_000 // nodes, 4), nodes))
        best = mcbench.best_sets(peer.graph, weights, peer.sizes, **limits).value
        np.testing.assert_allclose(peer.best_values(weights), best, rtol=1e-5)
    cold = peer.compile_seconds()
    rate, (error, error_se) = steady(peer.run, options.seconds / 2)
    # Where no trial names an attacked node, both standard errors are zero.
    margin = 5 * np.hypot(error_se, found.error_se) + 10 / found.trials
    np.testing.assert_allclose(error, found.error, atol=margin)
    errors = f"error {error:.3f}, ours {found.error:.3f}"
    check = f"same best sets; {errors}" if checked else errors
    return Row(label(**case), "Numba", 2 * rate, cold=cold, check=check)


def beside_numba(options, **case):
    row, found = timed_run(options, **case)
    return [row] if options.no_peers else [row, _numba_row(options, found, **case)]


def tight(options):
    """`exact` beside the Numba peer where few sets are feasible, so that the heaviest nodes rarely
    form one."""
    for nodes, max_nodes in ((30, 6), (50, 8), (50, 10), (100, 15)):
        yield from beside_numba(options, nodes=nodes, max_nodes=max_nodes)
    on_larger_graphs = [(nodes, *both) for nodes in (1000, 30_000) for both in ((5, 30), (15, 95))]
    for nodes, max_nodes, max_degree in [(50, 5, 30), (50, 8, 52), *on_larger_graphs]:
        yield from beside_numba(options, nodes=nodes, max_nodes=max_nodes, max_degree=max_degree)


def connected(options):
    """`exact` under `connected`, beside a search in Numba that grows sets from their heaviest
    node."""
    beside = partial(beside_numba, options, constraint="connected")
    for name, sizes in ("case118.m", (5, 8, 10)), ("case2869pegase.m", (5,)):
        for path in files(options, name):
            for max_nodes in sizes:
                yield from beside(graph=path, max_nodes=max_nodes)
    for nodes, max_nodes in (1000, 5), (1000, 7), (100_000, 5):
        yield from beside(nodes=nodes, max_nodes=max_nodes)


def limits(options):
    """`exact` with larger sets and with degree limits."""
    for max_nodes in (10, 20):
        yield ours(options, nodes=1000, max_nodes=max_nodes)
        yield ours(options, nodes=1000, constraint="clustered", max_nodes=max_nodes)
    yield ours(options, max_nodes=20)
    yield ours(options, nodes=1000, max_degree=40)
    yield ours(options, constraint="clustered", max_degree=22)


def grids(options):
    """`exact` on power grids, and on an Internet graph with hubs."""
    for path in files(
        options, "case118.m", "case2869pegase.m", "case13659pegase.m", "as20graph.txt"
    ):
        yield ours(options, graph=path)
        if path.name != "case2869pegase.m":  # it is among the cases
            yield ours(options, graph=path, constraint="clustered")


def untuned(options):
    """`exact` on generated graphs that nothing was tuned on."""
    for graph in ("grid", "random", "scale_free", "small_world"):
        for constraint in common.CONSTRAINTS:
            yield ours(options, graph=graph, nodes=2000, constraint=constraint)
