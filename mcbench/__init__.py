"""Measure how well attacks on sensor and control networks can be detected."""
