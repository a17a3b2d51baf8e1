# @package _global_
# Section II.2 of arXiv:2506.14048, as written.
data:
  validation_fraction: 0
  batch_size: 10
  batches_per_epoch: null
  boost:
    redraw: false

optimized_metric: null

model:
  learning_rate: 0.001
  weight_decay: 0.01
  schedule: constant
  closure:
    activation: relu

trainer:
  max_epochs: 2000
