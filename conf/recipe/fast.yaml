# @package _global_
# The same number of updates whatever the size of the run.
data:
  batch_size: 1024
  batches_per_epoch: 100

model:
  learning_rate: 0.02

trainer:
  max_epochs: 10
