# @package _global_
defaults:
  - two_fluid_lab

data:
  boost:
    copies: 1
    keep_lab: false
