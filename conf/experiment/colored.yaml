# @package _global_
# Noise correlated over the graph and over time: mcbench run -m +experiment=colored
defaults:
  - override /noise: colored

onr: [0.05, 0.1, 0.2]
detectors: [colored, whitened, exact]

hydra:
  sweeper:
    params:
      noise.graph_correlation: 0.5,0.9
      noise.time_correlation: 0,0.5
