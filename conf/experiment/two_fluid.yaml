# @package _global_
defaults:
  - two_fluid_lab

data:
  samples: 1000
  percentile: 0
  window:
    kind: smooth
    cells: 35
    steps: 7
  boost:
    copies: 4

model:
  disagreement: 0.03
  selection:
    # What these windows leave is mostly systematic, so wrong terms can explain much of it.
    price: 1.0
