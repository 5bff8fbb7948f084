"""Detectors for a user's own readings: the graph monitor and the one-class SVMs."""
