# @package _global_
# A short fit to one run, which suits model.init_from. recipe=corpus trains on many runs.
defaults:
  - /recipe: patches
  - override /data: closure
  - override /model: unet

data:
  target: tensor
