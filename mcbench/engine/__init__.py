"""This package runs blocks of trials on the devices, and tallies what they give.

Nothing here knows a particular study.
"""
