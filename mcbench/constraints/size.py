"""Define the constraint that limits a set's size, and ignores the graph's edges."""

from dataclasses import dataclass

from mcbench.constraints.constraint import Constraint, EdgeLimit


@dataclass(frozen=True, kw_only=True)
class Size(Constraint):
    """Any set of up to max_nodes."""

    name = "size"

    def edge_limit(self) -> EdgeLimit:
        """Return a limit on edges that every set passes, since only the size counts."""
        return EdgeLimit(per_degree=0, per_inner_edge=0, most=0)
