"""Devices, blocks of trials and tallies. Nothing here knows a particular study."""
