name: grid
nodes: 50
