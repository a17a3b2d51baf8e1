# @package _global_
# experiment=unet on stores of problem=corpus; see docs/unet.md.
data:
  path: corpus/train/*.h5
  validation_path: corpus/validation/*.h5
  test_path: corpus/test/*.h5
  all_species: true
  t_max: all
  batch_size: 16
  batches_per_epoch: 2000
  crop_fraction: 0.1
  cache_gigabytes: 8

trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
