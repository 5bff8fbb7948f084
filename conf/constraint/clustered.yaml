# @package _global_
defaults:
  - override /graph: community

constraint:
  name: clustered
  max_nodes: 5
  max_cut: 5
  max_degree: null
