"""Measures, for `mcbench delay`, how soon each detector notices an attack that starts late."""
