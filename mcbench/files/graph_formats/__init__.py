"""Reads each format of graph file into a `RawGraph`. A table is read by its `GraphLayout`."""
