"""Holds the Monte Carlo studies, each in a folder, and the code that they share."""
