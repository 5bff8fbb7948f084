"""Readers that give the `RawGraph` of a file. `table` tells apart those that come as tables."""
