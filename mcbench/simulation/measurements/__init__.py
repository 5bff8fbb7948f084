"""A measurement stands between the outliers on the nodes and what detectors see.

`direct`, `dc`, `matrix` and `own` hold the choices, and load without JAX so that `--help` is quick.
The other files hold the meters that those choices put on a graph.
"""
