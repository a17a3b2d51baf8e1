# @package _global_
# Figure 6 of arXiv:2506.14048.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: isothermal,cgl,le,sr_lab,sr_boost,nn_lab,nn_boost
      data.target: p_par
      seed: 0,1,2,3,4
