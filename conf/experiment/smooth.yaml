# @package _global_
# An unknown smooth signal, by Lasso and by elastic net: mcbench run -m +experiment=smooth
signal_rank: 5
detectors: [smooth, exact]

hydra:
  sweeper:
    params:
      ridge: 0,0.5
