"""Array primitives and barriers: the one place that is tuned to a compiler."""
