# @package _global_
# For `mcbench byzantine`: the figures of Nagananda, Blum and Koppel, and the corrected model's.
alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
sigma2: [2, 3, 4, 5, 6]
theta: ${paper.theta.${design}}
noise: ${paper.noise.${paper.model}}
absolute: ${paper.absolute.${paper.model}}

paper:
  model: printed
  theta: {gaussian: gaussian, positive: uniform}
  noise: {printed: averaged, signed: averaged, corrected: mixture}
  absolute: {printed: true, signed: false, corrected: false}

hydra:
  sweeper:
    params:
      design: gaussian,positive
      paper.model: printed,signed,corrected
