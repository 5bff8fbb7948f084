# @package _global_
# An error in the Φ that the detector believes: mcbench run -m +experiment=wrong_phi
dynamics: metropolis
detectors: [exact, energy]

hydra:
  sweeper:
    params:
      phi_error: 0.02,0.1,0.3
