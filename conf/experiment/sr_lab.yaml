# @package _global_
defaults:
  - override /data: closure
  - override /model: polynomial
