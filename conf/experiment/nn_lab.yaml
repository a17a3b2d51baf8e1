# @package _global_
defaults:
  - /recipe: fast
  - override /data: closure
  - override /model: mlp
