name: community
nodes: 50
