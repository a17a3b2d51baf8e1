# @package _global_
# Figure 12 of arXiv:2506.14048.
report:
  reconnected_flux: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: nn_lab,nn_boost
      data.t_max: 150,250,450
      seed: 0,1,2,3,4
