# @package _global_
defaults:
  - nn_lab

data:
  boost:
    copies: 1
