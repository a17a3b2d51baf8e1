# @package _global_
# A short fit on whole snapshots.
data:
  batch_size: 4
  batches_per_epoch: 25

trainer:
  max_epochs: 4
  gradient_clip_val: 1.0
