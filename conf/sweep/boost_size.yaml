# @package _global_
# How large a boost removes the velocity terms: section II.2 of arXiv:2506.14048.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: sr_boost
      data.boost.size: 0,0.025,0.05,0.1,0.2,0.4
      seed: 0,1,2,3,4
