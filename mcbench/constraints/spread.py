"""The thesis's attack a."""

from dataclasses import dataclass

from mcbench.constraints.constraint import Constraint, EdgeLimit
from mcbench.settings import setting


@dataclass(frozen=True, kw_only=True)
class Spread(Constraint):
    """Few edges lie inside the set."""

    name = "spread"
    hereditary = True

    max_inner_edges: int = setting(1, "the most edges inside the set")

    @property
    def most_inner_edges(self) -> int:
        return min(self.max_inner_edges, super().most_inner_edges)

    def edge_limit(self) -> EdgeLimit:
        return EdgeLimit(per_degree=0, per_inner_edge=1, most=self.max_inner_edges)
