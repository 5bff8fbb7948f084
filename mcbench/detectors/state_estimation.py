"""The detectors `glrt` and `residual` know the matrix H of a linear measurement."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from jaxtyping import Float
from scipy import sparse

from mcbench.constraints.family import Family
from mcbench.detectors import graph_aware
from mcbench.detectors.colored import colored
from mcbench.detectors.correlated import (
    MAX_LISTED,
    SwapEffort,
    correlated_search,
    listed_search,
    require_swaps,
)
from mcbench.detectors.detector import Context, Stage, Verdict
from mcbench.detectors.registry import counts_edges
from mcbench.detectors.set_likelihood import set_likelihood
from mcbench.errors import InputError
from mcbench.graphs.products import product
from mcbench.ops.arrays import Operand, pytree
from mcbench.simulation.measurements.linear import LinearMeters
from mcbench.simulation.measurements.meters import MeterResiduals

# Of Q's diagonal. It keeps a set whose columns of H are dependent from dividing by rounding errors.
# Sets that are tied over time are scored in float32, and need more.
_RIDGE, _FLOAT32_RIDGE = 1e-9, 1e-6
_MOST_WITHOUT_SWAPS = 100_000  # sets that are all scored, where swaps cannot keep the constraint
_POOL, _RESTARTS = 40, 4
_PARTNERS, _CLUSTERS = 6, 6  # for each node: its closest others, and the clusters of one size
_MOST_CLUSTERS = 3072  # of one size; on a large grid more would cost most of a trial's time


def glrt(context: Context) -> list[Stage]:
    """Prepare the search for the set whose outliers explain most of the readings."""
    meters = context.meters
    if not isinstance(meters, LinearMeters):
        return colored(context, "glrt")  # each node is its own meter, so H is the identity
    is_white_in_time = not meters.colour.time_correlation
    if context.max_nodes == 1 and is_white_in_time:  # a node's likelihood ratio is its score
        return graph_aware.exact(replace(context, options={"size_rule": "power"}))
    if counts_edges(context.family.constraint):
        require_swaps(context, "glrt", instead="exact")
    # A common factor changes no statistic, and brings H in any units into the range of float32.
    scale = meters.deviations.max()
    deviations = meters.deviations / scale
    precision = meters.precision / scale**2
    ridge = _RIDGE if is_white_in_time else _FLOAT32_RIDGE
    precision += sparse.diags_array((1 + ridge) * deviations**2 - precision.diagonal())
    likelihood = set_likelihood(
        context.model,
        precision,
        product(sparse.diags_array(deviations)),
        meters.colour.frame_whitener,
        white_in_time=is_white_in_time,
    )
    constraint = context.family.constraint
    most = MAX_LISTED if counts_edges(constraint) else _MOST_WITHOUT_SWAPS
    if stages := listed_search(context, precision, likelihood, most):
        return stages
    if not counts_edges(constraint):
        raise InputError(
            f"Under constraint={constraint.name}, `glrt` scores every feasible set, and here there "
            f"are over {most:,}. Lower max_nodes, or use `exact`."
        )
    effort = SwapEffort(_POOL, tuple(_clusters(precision, context.family)), _RESTARTS)
    return correlated_search(context, precision, likelihood, effort)


def _clusters(precision: sparse.csr_array, family: Family) -> Iterator[np.ndarray]:
    """Yield the feasible pairs, and then the triples, whose nodes are most closely correlated.

    Such nodes can explain much together while each scores little, so swaps would not come to them.
    """
    graph, constraint = family.graph, family.constraint
    scale = sparse.diags_array(precision.diagonal() ** -0.5)
    correlation = sparse.csr_array(abs(scale @ precision @ scale))
    partners = []  # of each node, as (correlation, other node), the closest first
    for centre, (start, end) in enumerate(pairwise(correlation.indptr)):
        values, others = correlation.data[start:end], correlation.indices[start:end]
        closest = np.argsort(-values)[: 1 + _PARTNERS]
        partners.append([(values[i], others[i]) for i in closest if others[i] != centre])
    for size in range(2, min(constraint.max_nodes, 3) + 1):
        closeness: dict[tuple[int, ...], float] = {}  # a cluster's weakest link to its centre
        for centre, links in enumerate(partners):
            for chosen in combinations(links, size - 1):
                cluster = tuple(sorted([centre, *(node for _, node in chosen)]))
                closeness[cluster] = max(closeness.get(cluster, 0), chosen[-1][0])
        if closeness:
            sets = np.array(sorted(closeness, key=closeness.__getitem__, reverse=True))
            if len(feasible := sets[constraint.allows(graph, sets)]):
                yield feasible[: min(_CLUSTERS * graph.nodes, _MOST_CLUSTERS)]


def residual(context: Context) -> list[Stage]:
    """Prepare the classical bad-data test, whose statistic is ‖z − HH⁺z‖²."""
    meters = context.meters
    if not isinstance(meters, LinearMeters) or meters.rank == meters.count:
        raise InputError(
            "`residual` tests what no outliers on the nodes can explain, so it needs more meters "
            "than H has independent columns. Use measurement=dc or such an H, or the detector "
            "`energy`."
        )
    return [Stage(_Unexplained(meters.basis))]


@pytree
class _Unexplained:
    """This gives the energy that a least-squares fit of the state leaves, and names nothing."""

    basis: Float[Operand, "meters columns"]

    def __call__(self, residuals: MeterResiduals) -> Verdict:
        """Return as the statistic the energy that the least-squares fit leaves in the readings."""
        return Verdict(residuals.unexplained(self.basis))
