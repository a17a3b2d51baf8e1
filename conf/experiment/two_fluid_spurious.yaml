# @package _global_
# Figure 4 of arXiv:2506.14048.
defaults:
  - two_fluid_compare

data:
  equations: [energy_xy]

report:
  study: spurious
