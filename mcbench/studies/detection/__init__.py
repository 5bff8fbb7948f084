"""Measures, for `mcbench run`, how well each detector finds an attack and names its nodes."""
