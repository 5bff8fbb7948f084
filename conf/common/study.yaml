# @package _global_
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

trials: 10000
seed: 0
device: auto
batch: null
out: outputs

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}/.hydra
    subdir: .
