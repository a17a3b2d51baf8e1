# @package _global_
defaults:
  - invariant

data:
  batch_size: 256

model:
  closure:
    _target_: closures.models.nonlocal_network.NonLocal
    members: 6
    resolution: 0.4 # in skin depths: much finer grids are averaged to it for the surroundings; 0: never
  learning_rate: 0.03
  weight_decay: 0.1

# Longer fits overfit the few islands of the training times.
trainer:
  max_epochs: 6
