defaults:
  - common/study
  - _self_
  - graph: sensor
  - attack: constant
  - constraint: spread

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
