defaults:
  - common/study
  - _self_

sensors: null # 500, or the rows of a design file
parameters: null # 200, or its columns
alpha: [0, 0.1, 0.2, 0.5]
sigma1: 1
sigma2: [2, 5]
groups: []
design: gaussian
theta: gaussian
repeats: 1
estimators: [full_rank, reduced_rank, oracle_rank, sure]
noise: mixture
variance: actual
absolute: false
pfa: [0.01]
