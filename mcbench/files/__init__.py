"""Reading tables and graphs, matching by name, and writing safely."""
