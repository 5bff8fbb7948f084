"""The thesis's attack b. Its items are the connected sets within the limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcbench.constraints.constraint import Constraint, EdgeLimit
from mcbench.constraints.items import Items, Members, edge_counts
from mcbench.settings import setting

if TYPE_CHECKING:
    from mcbench.graphs.graph import Graph


@dataclass(frozen=True, kw_only=True)
class Clustered(Constraint):
    """Few edges leave the set."""

    name = "clustered"
    default_graph = "community"

    max_cut: int = setting(5, "the most edges that leave the set")

    @property
    def budget(self) -> int:
        return self.max_cut

    def edge_limit(self) -> EdgeLimit:
        return EdgeLimit(per_degree=1, per_inner_edge=-2, most=self.max_cut)

    def eligible(self, graph: Graph) -> np.ndarray:
        return super().eligible(graph) & (graph.degrees < self.max_cut + self.max_nodes)

    def items(self, graph: Graph) -> Items:
        from mcbench.constraints.low_cut import low_cut_sets

        return self.as_items(graph, *low_cut_sets(graph, self, self.max_cut))

    def some_items(self, graph: Graph) -> Items:
        from mcbench.constraints.regions import grow_regions

        return self.as_items(graph, *grow_regions(graph, self, self.max_cut))

    def cost(self, graph: Graph, members: Members) -> np.ndarray:
        degree, inner = edge_counts(graph, members)
        return degree - 2 * inner
