"""Define the constraint of the thesis's attack b, whose set is nearly cut off from the graph."""

from dataclasses import dataclass

from mcbench.constraints.constraint import Constraint, EdgeLimit
from mcbench.settings import setting


@dataclass(frozen=True, kw_only=True)
class Clustered(Constraint):
    """Few edges leave the set."""

    name = "clustered"
    default_graph = "community"

    max_cut: int = setting(5, "the most edges that leave the set")

    def edge_limit(self) -> EdgeLimit:
        """Return the limit on the edges that leave a set: its degree less twice its inner edges."""
        return EdgeLimit(per_degree=1, per_inner_edge=-2, most=self.max_cut)
