name: scale_free
nodes: 50
