# @package _global_
# Links that fail from frame to frame: mcbench run -m +experiment=failing_links
defaults:
  - override /attack: moving

detectors: [exact, lasso]

hydra:
  sweeper:
    params:
      link_failure: 0,0.2,0.5
