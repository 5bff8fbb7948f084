name: small_world
nodes: 50
