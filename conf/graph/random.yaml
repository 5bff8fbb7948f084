name: random
nodes: 50
