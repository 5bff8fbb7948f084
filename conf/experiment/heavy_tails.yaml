# @package _global_
# Student's t noise: mcbench run -m +experiment=heavy_tails
defaults:
  - override /noise: student

detectors: [exact, lasso, energy]

hydra:
  sweeper:
    params:
      noise.dof: 3,5,10,30
