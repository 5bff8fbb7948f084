"""Parts of the speed table that time a solver or a study beside another library."""

import time
from functools import partial

import byzantine as byzantine_benchmark
import common
import novelty as novelty_benchmark
import numpy as np
import relaxations
from peer_runs import installed, timed_run
from peer_table import OURS, Row
from scipy import sparse

import mcbench
from mcbench.constraints.milp import Milp
from mcbench.engine.devices import Hardware, cores
from mcbench.engine.threads import in_threads
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.exact.last_resort import by_milp
from mcbench.solvers.relaxed.primal_dual import TOLERANCE

LIMITS = {"sensor": {"max_inner_edges": 1}, "community": {"max_cut": 5}}


def first_and_rate(function, seconds):
    """The first call's result and seconds, and the later calls a second."""
    first, result = novelty_benchmark.timed(function)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds or not calls:
        function()
        calls += 1
    return result, first, calls / elapsed


def pool(options):
    """`exact` and `relaxed` beside the thesis's method in a pool of cvxpy workers (`reference`).
    The error is the mean number of nodes named wrongly or missed.
    """
    names = {"exact": OURS, "relaxed": "mcbench, `relaxed`", "reference": "cvxpy pool"}
    for case in common.SIX_CASES:
        for detector in list(names)[: 2 if options.no_peers else 3]:
            row, found = timed_run(options, detector, **case)
            check = f"error {found.error:.2f} ± {found.error_se:.2f}"
            yield row._replace(who=names[detector], check=check)


def best_sets(options):
    """`mcbench.best_sets` on weights in NumPy, beside HiGHS on the same problems as MILPs.
    A draw is solved for all five sizes. Cold start is the whole first call.
    """
    for name, nodes, draws in (
        ("sensor", 50, 1),
        ("sensor", 50, 1000),
        ("sensor", 50, 100_000),
        ("sensor", 50, 1_000_000),
        ("community", 50, 100_000),
        ("sensor", 1000, 10_000),
        ("community", 1000, 10_000),
        ("sensor", 100_000, 100),
    ):
        graph = common.graph_of(name, nodes)
        weights = np.random.default_rng(0).chisquare(4, (draws, nodes))
        solve = partial(mcbench.best_sets, graph.to_networkx(), weights, **LIMITS[name])
        found, first, rate = first_and_rate(solve, options.seconds / 2)
        problem = f"{name}, {nodes:,} nodes, {draws:,} at once"
        yield Row(
            problem, OURS, draws * rate, "draws/s", first, f"{found.proved.mean():.0%} proved"
        )
        if (nodes, draws) == (50, 100_000) and not options.no_peers:
            rate = _highs(
                graph, implied_constraint(**LIMITS[name]), weights, found.value, options.seconds
            )
            yield Row(problem, "HiGHS", rate, "draws/s", check="same best values")


def _highs(graph, limits, weights, ours, seconds):
    """HiGHS works outside the interpreter lock, so a thread for each core fills them."""
    milp, start = Milp(graph, limits), time.perf_counter()

    def work(draws):
        for count, draw in enumerate(draws, 1):
            theirs = by_milp(milp, np.arange(1, 6), weights[[draw]].T).value[:, 0]
            np.testing.assert_allclose(ours[draw], theirs, rtol=1e-5)
            if (elapsed := time.perf_counter() - start) > seconds:
                return count / elapsed

    return sum(in_threads(work, range(len(weights)), cores()))


def moreau(options):
    """The batched solver of `relaxed` beside Moreau's and cvxpy, solve for solve, on 50 nodes.
    Moreau is given the same loose tolerance as ours.
    """
    with_peer = not options.no_peers and installed("moreau")
    for form in relaxations.FORMS:
        relaxation, problem = relaxations.relaxation_of(form), f"{form} relaxation"
        weights = common.attacked_weights(50, 240, np.random.default_rng(1))
        cold, solve = novelty_benchmark.timed(relaxations.batched, relaxation, weights)
        rate = _batched_rate(relaxation, options.seconds)
        yield Row(problem, OURS, rate, "solves/s", cold)
        if with_peer:
            cold, peer = novelty_benchmark.timed(_conic, relaxation, weights)
            theirs, _, rate = first_and_rate(peer, options.seconds)
            gap = np.abs(np.einsum("dn,nkd->kd", weights, solve()[0]) / theirs - 1)
            np.testing.assert_array_less(np.quantile(gap, 0.99), 5 * TOLERANCE)
            check = f"{np.mean(gap <= 1e-3):.1%} of objectives within 10⁻³"
            yield Row(problem, "Moreau", theirs.size * rate, "solves/s", cold, check)
        for workers in () if options.no_peers else sorted({cores(), 1}, reverse=True):
            some = common.attacked_weights(50, 48 * workers, np.random.default_rng(1))
            solve = partial(relaxations.by_cvxpy, relaxation, some, workers)
            rate = 5 * len(some) * common.calls_a_second(solve, options.seconds / 2)
            yield Row(problem, f"cvxpy, a pool of {workers}", rate, "solves/s")


def _batched_rate(relaxation, seconds):
    hardware, graph = Hardware.choose(), relaxation.graph
    footprint, threads = 20 * (graph.nodes + len(graph.edges)), hardware.batch(0)
    lanes = hardware.block(footprint)[1]
    draws = lanes * max(2**21 // (lanes * footprint), 1)
    weights = common.attacked_weights(graph.nodes, draws, np.random.default_rng(1))
    solve = relaxations.batched(relaxation, weights)
    calls = in_threads(lambda _: common.calls_a_second(solve, seconds), range(threads), threads)
    return 5 * draws * sum(calls)


def _conic(relaxation, weights):
    """A function that gives Moreau's [sizes, draws] objectives. Edges get a slack each."""
    import moreau

    edges, budget = relaxation.incidence, relaxation.budget
    count, nodes = edges.shape
    x, slack, ones = sparse.eye_array(nodes), sparse.eye_array(count), np.ones((1, count))
    rows = [(np.ones((1, nodes)), None, 0), (-x, None, 0), (x, None, 1)]
    rows += {
        "hinge": [(edges, -slack, 1), (None, -slack, 0), (None, ones, budget)],
        "lovasz": [(edges, -slack, 0), (-edges, -slack, 0), (None, ones, budget)],
        "quadratic": [(np.zeros((1, nodes)), None, budget**0.5), (edges, None, 0)],
    }[relaxation.form]
    blocks = [[b if b is None else sparse.coo_array(b) for b in row[:2]] for row in rows]
    matrix = sparse.block_array(blocks, format="csr")
    bounds = np.concatenate([np.full((b if a is None else a).shape[0], c) for a, b, c in rows])
    (m, n), curved = matrix.shape, [count + 1] * (relaxation.form == "quadratic")

    costs = np.zeros((5, len(weights), n))
    costs[..., :nodes] = -weights / np.abs(weights).max(axis=1, keepdims=True)
    bounds = np.tile(np.float64(bounds), (5, len(weights), 1))
    bounds[..., 0] = np.arange(1, 6)[:, None]
    cones = moreau.Cones(
        num_zero_cones=1, num_nonneg_cones=m - 1 - sum(curved), so_cone_dims=curved
    )
    loose = moreau.IPMSettings(tol_gap_abs=TOLERANCE, tol_gap_rel=TOLERANCE, tol_feas=TOLERANCE / 4)
    settings = moreau.Settings(solver="ipm", batch_size=5 * len(weights), ipm_settings=loose)
    solver = moreau.CompiledSolver(
        n, m, [0] * (n + 1), [], matrix.indptr, matrix.indices, cones, settings
    )
    solver.setup([], matrix.data)

    def solve():
        found = solver.solve(costs.reshape(-1, n), bounds.reshape(-1, m)).x
        return np.einsum("dn,kdn->kd", weights, found.reshape(costs.shape)[..., :nodes])

    return solve


def byzantine(options):
    """`mcbench.byzantine` beside NumPy, on 11 alphas by 5 noise levels."""
    problem = "500 sensors, 200 parameters"
    rate, table = byzantine_benchmark.measure(2 * options.seconds)
    yield Row(problem, OURS, rate, cold=table.compile_seconds[0])
    if not options.no_peers:
        rate, errors = byzantine_benchmark.measure_numpy(2 * options.seconds)
        gap = np.abs(table.mse.to_numpy() / errors.ravel() - 1).max()
        np.testing.assert_array_less(gap, 0.05)
        yield Row(problem, "NumPy", rate, check=f"mean squared errors within {gap:.1%}")


def novelty(options):
    """`mcbench.one_class_sweep` beside scikit-learn: fit and predict for 750 γ.
    Cold start is the whole first call.
    """
    for rows in (100, 2000):
        line = novelty_benchmark.measure(rows, peer=not options.no_peers)
        problem = f"{rows:,} rows, {line['columns']} columns"
        yield Row(problem, OURS, line["seconds"], "s", line["first_call"])
        if not options.no_peers:
            np.testing.assert_array_less(line["difference"], 10 * novelty_benchmark.TOL)
            check = (
                f"decision values within {line['difference']:.1g}; {line['peer_gammas']} γ timed"
            )
            yield Row(problem, "scikit-learn", line["peer_seconds"], "s", check=check)
