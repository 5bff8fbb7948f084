# @package _global_
# The same attack in ever larger networks: mcbench run -m +experiment=scaling
snr: [0.5, 1, 2, 4, 8]
detectors: [exact, lasso, energy]

hydra:
  sweeper:
    params:
      graph.nodes: 50,200,1000,5000,20000
      seed: 0,1,2
