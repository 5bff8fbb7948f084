"""Define the constraint of the thesis's attack a, whose nodes are seldom neighbours."""

from dataclasses import dataclass

from mcbench.constraints.constraint import Constraint, EdgeLimit
from mcbench.settings import setting


@dataclass(frozen=True, kw_only=True)
class Spread(Constraint):
    """Few edges lie inside the set."""

    name = "spread"

    max_inner_edges: int = setting(1, "the most edges inside the set")

    def edge_limit(self) -> EdgeLimit:
        """Return the limit on the number of edges inside a set."""
        return EdgeLimit(per_degree=0, per_inner_edge=1, most=self.max_inner_edges)
