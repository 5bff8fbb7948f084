"""What makes a set of nodes feasible, and the families of feasible sets."""
