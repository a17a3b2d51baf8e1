# @package _global_
defaults:
  - override /data: balanced
  - override /model: invariant

data:
  batches_per_epoch: 256

trainer:
  max_epochs: 16
