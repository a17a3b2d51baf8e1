# @package _global_
defaults:
  - sr_lab

data:
  boost:
    copies: 1
