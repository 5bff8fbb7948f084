# With none of the three, graph_correlation is 0.5.
name: colored
graph_correlation: null
time_correlation: null
covariance: null
