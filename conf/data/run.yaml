# What every DataModule takes: where the run is, and what its files leave open.
defaults:
  - /reading@_here_
  - _self_

path: null # a run in any supported format, or a list of runs; null simulates `problem`
seed: ${seed}
