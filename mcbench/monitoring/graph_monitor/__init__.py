"""`mcbench detect`: the detector on an operator's own readings."""
