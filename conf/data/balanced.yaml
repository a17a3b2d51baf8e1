# @package _global_
# Both pressures from all over the box, with most cells from the latest training times.
defaults:
  - closure

data:
  target: both
  sampling: uniform
  points: 5000
  recency: 4
