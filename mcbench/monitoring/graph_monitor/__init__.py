"""This package holds `mcbench detect`, which looks for faults in an operator's own readings."""
