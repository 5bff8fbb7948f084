# @package _global_
# Steering that reacts to the noisy state: mcbench run -m +experiment=reactive
defaults:
  - override /attack: varying

dynamics: metropolis
detectors: [exact, energy]

hydra:
  sweeper:
    params:
      reactive: false,true
