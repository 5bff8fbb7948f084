defaults:
  - _self_
  - graph: sensor

out: demo
history: 4032
frames: 288
attacked: 3
offset: 3.0
duration: 24
seed: 0
