defaults:
  - common/study
  - _self_
  - graph: sensor
  - attack: constant
  - constraint: spread
  - noise: white

frames: 4
onr: [0.01, 0.1, 0.2, 0.5]
snr: null
detectors: [exact, lasso, energy]
size_rule: power
cut_form: quadratic
draws:
  reference: 1000
  relaxed: 100
workers: null
pfa: [0.01]
precision: null
trials_for:
  exact: null
  relaxed: null
  reference: null
  lasso: null
  energy: null
  topk: null
  oracle: null
  colored: null
  whitened: null
  min_energy: null
  smooth: null

dynamics: thesis
route: auto
reactive: false
observation_noise: 0.0
phi_error: 0.0
link_failure: 0.0
signal_rank: 0
signal_power: 10.0
lambdas: [1.0, 2.0, 4.0]
ridge: 0.0
assume:
  attack: null
  constraint: null
  max_nodes: null
  max_inner_edges: null
  max_cut: null
  max_degree: null
