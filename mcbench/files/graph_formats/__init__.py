"""One module for each family of graph files. Each gives the `RawGraph` of a file."""
