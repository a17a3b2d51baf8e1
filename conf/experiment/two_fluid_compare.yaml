# @package _global_
# Figures 2 and 8 and Appendix D of arXiv:2506.14048.
defaults:
  - two_fluid_boost

data:
  repeats: 5
  vary:
    copies: [0, 1]

report:
  study: compare
