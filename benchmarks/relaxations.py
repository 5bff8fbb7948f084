"""`relaxed` beside cvxpy and a MILP: accuracy, and large sets.

python benchmarks/relaxations.py [--grids FOLDER] [--only accuracy large]
FOLDER holds MATPOWER's case118.m and case2869pegase.m; without it, generated graphs stand in.
"""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import common
import jax
import numpy as np
from common import print_header, print_row

import mcbench
from mcbench.constraints.clustered import Clustered
from mcbench.constraints.milp import Milp
from mcbench.constraints.spread import Spread
from mcbench.engine.devices import Hardware, cores
from mcbench.engine.threads import in_threads
from mcbench.ops.arrays import compiling_for
from mcbench.solvers.best_sets import implied_constraint
from mcbench.solvers.relaxed import convex
from mcbench.solvers.relaxed.primal_dual import PrimalDual
from mcbench.solvers.relaxed.reference import in_pool
from mcbench.solvers.relaxed.relaxation import Relaxation

FORMS = {"hinge": ("sensor", Spread()), "quadratic": ("community", Clustered())}
FORMS["lovasz"] = FORMS["quadratic"]


def relaxation_of(form, graph=None, nodes=50, max_degree=None):
    name, limits = FORMS[form]
    limits = replace(limits, max_degree=max_degree)
    return Relaxation(
        common.graph_of(graph or name, nodes), limits, form.replace("hinge", "quadratic")
    )


def by_cvxpy(relaxation, weights, workers):
    solve = partial(convex.each_size, relaxation, True)
    return in_pool(solve, relaxation.constraint.max_nodes, workers, weights.T)[0]


def batched(relaxation, weights):
    """A function that solves every size for [draws, nodes] weights, as `relaxed` does here."""
    hardware = Hardware.choose()
    arguments = hardware.replicate(PrimalDual.of(relaxation)), jax.device_put(np.float32(weights.T))
    with compiling_for(hardware.platform):
        kernel = jax.jit(PrimalDual.__call__).lower(*arguments).compile(hardware.compiler_options)
    return lambda: jax.block_until_ready(kernel(*arguments))


def accuracy(options):
    grid = options.grids / "case118.m" if options.grids else "grid"
    print_header(
        "Graph",
        "Nodes",
        "Form",
        "Degree limit",
        "Problems",
        "Within 10⁻³, %",
        "Not converged, %",
        "Off but called converged",
    )
    for graph, nodes, limit in (
        (None, 50, None),
        (None, 50, 30),
        (grid, 118, None),
        (None, 1000, None),
        (None, 1000, 30),
    ):
        for form in FORMS:
            degree = limit and (limit if form == "hinge" else 22)
            relaxation = relaxation_of(form, graph, nodes, degree)
            weights = common.attacked_weights(
                nodes, 240 if nodes < 500 else 60, np.random.default_rng(2)
            )
            x, converged = batched(relaxation, weights)()
            ours, theirs = (
                np.einsum("dn,nkd->kd", weights, a)
                for a in (x, by_cvxpy(relaxation, weights, cores()))
            )
            close = np.abs(ours - theirs) <= 1e-3 * np.abs(theirs)
            name = Path(graph or FORMS[form][0]).name
            shares = (f"{100 * np.mean(flag):.1f}" for flag in (close, ~converged))
            print_row(
                name,
                nodes,
                form,
                degree or "none",
                close.size,
                *shares,
                int((~close & converged).sum()),
            )


def large(options):
    graph = common.graph_of(
        options.grids / "case2869pegase.m" if options.grids else "scale_free", 2869
    )
    weights = np.random.default_rng(3).chisquare(4, (20, graph.nodes))
    print_header(
        "Limit",
        "relaxed, 50 nodes",
        f"MILP, {options.milp_seconds:g} s",
        "Ratio",
        "MILPs of 20",
        "Sizes with no set, %",
        "No set of 50, %",
        "Draws a second",
    )
    for limit in ({"max_inner_edges": 1}, {"max_cut": 5}, {"max_cut": 50}):
        solve = partial(mcbench.best_sets, graph, weights, 50, solver="relaxed", **limit)
        value = solve().value
        milp = Milp(graph, implied_constraint(max_nodes=50, **limit), options.milp_seconds)
        parts = in_threads(
            lambda draws, m=milp: [(*m.solve(weights[d], 50), d) for d in draws],
            range(20),
            cores(),
        )
        solved = [one for part in parts for one in part if one[0] is not None]
        ours = np.mean([value[draw, -1] for _, _, draw in solved] or value[:, -1])
        theirs = np.mean([weights[draw, found].sum() for found, _, draw in solved] or np.nan)
        counts = f"{len(solved)} found, {sum(one[1] for one in solved)} proved"
        missing = 100 * np.isinf(value).mean(), 100 * np.isinf(value[:, -1]).mean()
        rate = 20 * common.calls_a_second(solve, 0.1)
        name = ", ".join(f"{key}={bound}" for key, bound in limit.items())
        print_row(name, ours, theirs, ours / theirs, counts, *missing, rate)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, large)}
    parser = common.parser(__doc__)
    parser.add_argument("--grids", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--milp-seconds", type=float, default=10)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.only:
        parts[name](options)
    print(f"\n{Hardware.choose()}")
