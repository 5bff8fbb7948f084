"""One module for each family of graph files. Each gives the `Links` of a file."""
