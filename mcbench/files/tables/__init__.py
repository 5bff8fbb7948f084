"""Table files as cells, numbers, times and readings."""
