# @package _global_
# An attacker who spends the least energy: mcbench run -m +experiment=stealthy
onr: [0.2, 1, 5, 25]
detectors: [exact, min_energy]

hydra:
  sweeper:
    params:
      attack: varying,stealthy
