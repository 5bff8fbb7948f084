"""Noise, dynamics and attacks."""
