# @package _global_
# Figure 5 of arXiv:2506.14048.
defaults:
  - two_fluid_lab

data:
  equations: [continuity]
  repeats: 5
  vary:
    samples: [8, 64, 216, 512, 1000]
    rows: [8, 64, 216, 512, 1000, 4096]

report:
  study: samples
