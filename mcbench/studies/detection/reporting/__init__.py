"""Reading a detection study: pooled results, comparisons, plots and the report."""
