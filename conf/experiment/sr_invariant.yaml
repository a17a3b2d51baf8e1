# @package _global_
defaults:
  - override /data: balanced
  - override /model: rational

data:
  batch_size: 2048
  batches_per_epoch: 100

trainer:
  max_epochs: 8
