# @package _global_
# A smooth signal on 1,000 nodes, with a limit on total degree: mcbench run -m +experiment=degree_limited
graph:
  nodes: 1000
constraint:
  max_degree: 35
signal_rank: 20
snr: [1, 2, 4]
detectors: [smooth]

hydra:
  sweeper:
    params:
      attack: constant,varying
