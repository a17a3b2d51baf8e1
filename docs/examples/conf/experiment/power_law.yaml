# @package _global_
defaults:
  - override /data: closure
  - override /model: gradient

plugins: [my_closures.py]

data:
  target: both
  sampling: uniform
  batches_per_epoch: 100
  transforms:
    - _target_: my_closures.reverse_field
      _partial_: true

model:
  closure:
    _target_: my_closures.PowerLaw
  learning_rate: 0.05
  loss: absolute

trainer:
  max_epochs: 5
