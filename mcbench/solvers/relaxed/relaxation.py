"""Describe the convex relaxation that `reference` and `relaxed` both solve.

No JAX: workers import this.

maximise w·x  over  0 ≤ x ≤ 1,  Σx = k,  degrees·x ≤ max_degree,  and one of
    hinge      Σ (x_u + x_v − 1)₊ ≤ max_inner_edges     (5.9, 5.10)
    quadratic  Σ (x_u − x_v)² ≤ max_cut                 (5.4)
    lovasz     Σ |x_u − x_v| ≤ max_cut
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mcbench.constraints.constraint import Constraint
from mcbench.errors import InputError, require_choice
from mcbench.graphs.graph import Graph
from mcbench.solvers.relaxed import CUT_FORMS


@dataclass(frozen=True)
class Relaxation:
    """Describes the relaxation of a limit on inner edges or on the cut, and refuses any other."""

    graph: Graph
    constraint: Constraint
    cut_form: str = "quadratic"

    def __post_init__(self) -> None:
        """Refuse an unknown `cut_form`, and a constraint that the relaxation cannot express."""
        require_choice("cut_form", self.cut_form, CUT_FORMS)
        if not self.constraint.limited_by_inner_edges and self.constraint.most_cut_edges is None:
            raise InputError(
                f"`relaxed` and `reference` cannot serve constraint={self.constraint.name}, as it "
                "limits neither a set's inner edges nor its cut. Use `exact`."
            )

    @property
    def form(self) -> str:
        """Return how the limit on edges is relaxed: "hinge", "quadratic" or "lovasz"."""
        return "hinge" if self.constraint.limited_by_inner_edges else self.cut_form

    @property
    def incidence(self) -> sparse.csr_array:
        """Return the [edges, nodes] matrix that gives x_u + x_v for the hinge, else x_u − x_v."""
        edges = self.graph.edges if self.budget is not None else self.graph.edges[:0]
        signs = np.tile([1.0, 1.0 if self.form == "hinge" else -1.0], len(edges))
        starts = np.arange(0, edges.size + 1, 2)
        return sparse.csr_array((signs, edges.ravel(), starts), (len(edges), self.graph.nodes))

    @property
    def budget(self) -> int | None:
        """Return the limit on the inner edges or on the cut, or None where edges do not count."""
        _, per_inner_edge, most = self.constraint.edge_limit()
        if per_inner_edge > 0:
            return most // per_inner_edge
        return self.constraint.most_cut_edges

    @property
    def possible(self) -> np.ndarray:
        """Tell for each size whether the number of nodes and their degrees leave room for a set."""
        lightest = np.cumsum(np.sort(self.graph.degrees)[: self.constraint.max_nodes])
        if self.constraint.max_degree is not None:
            lightest = lightest[lightest <= self.constraint.max_degree]
        return np.arange(self.constraint.max_nodes) < len(lightest)
