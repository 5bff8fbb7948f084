name: sensor
nodes: 50
