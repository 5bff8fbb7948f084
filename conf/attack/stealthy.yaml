name: stealthy
min_nodes: null
