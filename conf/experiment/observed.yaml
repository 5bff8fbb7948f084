# @package _global_
# Noise in the observations: mcbench run -m +experiment=observed
dynamics: metropolis
detectors: [exact, energy]

hydra:
  sweeper:
    params:
      observation_noise: 0.25,0.5,1
