"""The Parquet store, metrics with intervals, plots and the report."""
