# @package _global_
# For `mcbench byzantine`: the figures of Nagananda, Blum and Koppel, and the corrected model's.
alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
sigma2: [2, 3, 4, 5, 6]
theta: ${theta_for.${design}}
theta_for:
  gaussian: gaussian
  positive: uniform

hydra:
  sweeper:
    params:
      design: gaussian,positive
      model: paper,corrected
