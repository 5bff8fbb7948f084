# @package _global_
# A detector that assumes the wrong attack: mcbench run -m +experiment=wrong_model
detectors: [exact]

hydra:
  sweeper:
    params:
      attack: constant,varying,moving
      assume.attack: constant,varying,moving
