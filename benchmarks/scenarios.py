"""The harder scenarios: how their cost grows, and how often the coloured search finds the optimum.

python benchmarks/scenarios.py [--nodes 50 1000 10000] [--only speed optimum]
"""

import itertools
import logging
import tempfile

import common
import numpy as np
from scipy import stats

import mcbench
from mcbench.constraints.clustered import Clustered
from mcbench.constraints.spread import Spread
from mcbench.simulation.colour import Colour

COLOUR = {"noise": "colored", "graph_correlation": 0.8, "time_correlation": 0.5}
SCENARIOS = {
    "white, full route": {"route": "full"},
    "Student": {"noise": "student"},
    "observation noise": {"observation_noise": 0.5, "dynamics": "metropolis"},
    "coloured, `colored`": COLOUR | {"detector": "colored"},
    "coloured, `whitened`": COLOUR | {"detector": "whitened"},
    "failing links, moving": {"link_failure": 0.2, "attack": "moving", "route": "full"},
    "smooth signal": {"signal_rank": 5, "detector": "smooth"},
}


def speed(options):
    common.print_header("Trials a second", *(f"{nodes:,} nodes" for nodes in options.nodes))
    for name, case in SCENARIOS.items():
        case = {"attack": "varying"} | case
        rows = [common.end_to_end(options.seconds, nodes=n, **case)[0] for n in options.nodes]
        common.print_row(name, *(row.rate for row in rows))


def brute_force(graph, limits, attack):
    """A detector that scores every feasible set by the true statistic."""
    colour = Colour(graph, 4, COLOUR["graph_correlation"], COLOUR["time_correlation"])
    over_nodes, whitener = (
        (colour.node_whitener @ colour.node_whitener).toarray(),
        colour.frame_whitener,
    )
    sets = [np.array(list(itertools.combinations(range(graph.nodes), k))) for k in range(1, 6)]
    sets = [some[limits.allows(graph, some)] for some in sets]

    def best(b, nodes):
        block = over_nodes[nodes[:, :, None], nodes[:, None]]
        if attack == "constant":
            ones = whitener.sum(axis=1)
            values = np.abs((ones @ b)[nodes].sum(axis=1)) / np.sqrt(
                block.sum((1, 2)) * (ones @ ones)
            )
        else:
            values = (b.T[nodes] * np.linalg.solve(block, b.T[nodes])).sum((1, 2))
        return values.max(initial=0)

    def every_set(z):
        values = np.array(
            [[best(whitener @ one @ over_nodes, s) for s in sets] for one in np.asarray(z)]
        )
        if attack == "constant":
            return values.max(axis=1)
        degrees = 4 * np.arange(1, 6)
        miss = stats.ncx2.cdf(stats.chi2.isf(0.01, degrees), degrees, np.minimum(values, 300))
        return values[range(len(z)), miss.argmin(axis=1)]

    return every_set


def optimum(options):
    common.print_header(
        "Graph, 20 nodes", "Constraint", "constant, % optimal", "varying, % optimal"
    )
    spread, clustered = Spread(), Clustered()
    for name, limits in (
        ("sensor", spread),
        ("scale_free", spread),
        ("community", clustered),
        ("grid", clustered),
        ("scale_free", clustered),
    ):
        constraint, shares = "spread" if limits is spread else "clustered", []
        for attack in ("constant", "varying"):
            detectors = ["colored", brute_force(common.graph_of(name, 20), limits, attack)]
            with tempfile.TemporaryDirectory() as out:
                case = {"graph": name, "nodes": 20, "attack": attack, "constraint": constraint}
                case |= {"pfa": 0.5}  # a lower one would add null trials
                mcbench.run(**case, **COLOUR, detectors=detectors, onr=0.2, trials=150, out=out)
                rows = mcbench.load_trials(out)
            rows = rows[rows.assumed.isna()].groupby("detector").statistic
            shares.append(100 * np.isclose(*(group for _, group in rows), rtol=1e-3).mean())
        common.print_row(name, constraint, *shares)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, optimum)}
    parser = common.parser(__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[50, 1000, 10_000])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.only:
        parts[name](options)
