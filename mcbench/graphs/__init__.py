"""Graph generators, file readers and the array form of a graph."""
