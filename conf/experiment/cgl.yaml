# @package _global_
defaults:
  - override /data: closure
  - override /model: analytic

data:
  target: both
  sampling: uniform

model:
  closure:
    _target_: closures.models.analytic.CGL
