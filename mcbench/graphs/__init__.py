"""The array form of a graph, generators, and look-ups and products on the device."""
