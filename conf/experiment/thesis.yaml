# @package _global_
# The thesis's six cases: mcbench run -m +experiment=thesis
trials: 1000
instances: 1
theory: true
detectors: [exact, relaxed, reference, lasso]

hydra:
  sweeper:
    params:
      attack: constant,varying,moving
      constraint: spread,clustered
