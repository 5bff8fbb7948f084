name: spread
max_nodes: 5
max_inner_edges: 1
max_degree: null
