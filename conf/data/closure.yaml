# @package _global_
defaults:
  - run@_global_.data

data:
  _target_: closures.data.closure_datamodule.ClosureDataModule
  t_max: null # later times are held out; or all; null: 250/wp if that suits, else the first third
  t_end: null # the last time to score
  test_path: null # runs to score in place of those trained on
  validation_fraction: 0.1 # of the snapshots up to t_max, or of the runs
  validation: interleaved # interleaved or latest snapshots, or whole runs
  validation_path: null # runs to validate on instead
  reference: { n: null, B: null, p: null } # upstream values; null: from the first snapshot
  target: p_par # p_par, p_perp, both or tensor
  p0: 0.1 # the unit of the mae metrics
  noise: 0.0 # Gaussian noise on the training snapshots, as a fraction of each quantity's RMS
  sampling: top # top: above the target's percentile; uniform: anywhere
  percentile: 70
  points: 1000 # per snapshot
  recency: 0 # above 0, later training times get more of the points
  boost:
    copies: 0 # boosted copies of each sample
    size: null # the largest velocity component in c; null: 0.4 for p_par, 0.1 for p_perp, less if B/sqrt(n) < 0.5
    redraw: true # new boosts every epoch
  transforms: [] # further augmentations of your own
  batch_size: 512
  batches_per_epoch: null # null: one pass over the samples
  all_species: false # pool every species of each run
  # For closures that train on whole snapshots, such as unet:
  patch_size: null # the most cells along an axis
  crop_fraction: 0.0 # how often a periodic axis is cut open, to train the edges
  cache_gigabytes: 0.5 # memory for snapshots; the rest is read again when needed

optimized_metric: val/relative_error

report:
  _target_: closures.training.report.ClosureReporter
  map_time: 600 # the maps show the held-out snapshot nearest to this
  reconnected_flux: false # for a double current sheet: add its reconnected fraction to errors.csv
