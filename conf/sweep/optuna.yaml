# @package _global_
# An Optuna search over the optimiser settings of any experiment that trains by gradient descent.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: ${direction}
    n_trials: 20
    n_jobs: 1 # trials proposed at a time; raise it together with a launcher
    sampler:
      seed: 0 # a repeated search proposes the same trials, and so finds its finished jobs
      n_startup_trials: 6
    params:
      model.learning_rate: tag(log, interval(0.001, 0.1))
      model.weight_decay: tag(log, interval(0.0001, 1.0))
