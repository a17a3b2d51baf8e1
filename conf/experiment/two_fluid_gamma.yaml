# @package _global_
# Figures 3 and 7 of arXiv:2506.14048.
defaults:
  - two_fluid_boost

data:
  equations: [continuity, momentum_z, energy_zz]
  repeats: 5
  vary:
    gamma_max: [1.0, 1.02, 1.05, 1.1, 1.2, 1.3, 1.5, 2.0]

report:
  study: gamma
