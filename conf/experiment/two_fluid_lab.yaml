# @package _global_
defaults:
  - override /data: two_fluid
  - override /model: two_fluid
  - override /problem: two_fluid
