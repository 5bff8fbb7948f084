"""Compares, for `mcbench byzantine`, estimators when some sensors are Byzantine."""
