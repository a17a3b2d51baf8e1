# @package _global_
# The values are those of arXiv:2506.14048 for the lab frame.
defaults:
  - run@_global_.data

data:
  _target_: closures.discovery.two_fluid.datamodule.TwoFluidDataModule
  equations: null # some of continuity, momentum_x, energy_xy and so on; null: all ten
  target: null # your own left side, such as 'd_t(Bz)', in place of the ten
  blocks: null # its building blocks, such as ['d_x(Ey)', 'd_y(Ex)', 'n vx']
  degree: 2 # of the products of blocks: 1 or 2
  t_max: null # later snapshots are left out
  samples: 3375 # measurement volumes for each equation
  percentile: 70 # of |target|, above which a volume's centre must lie
  window:
    kind: box # box or smooth
    cells: 5 # along each axis
    steps: 5
    shape_correction: true # for smooth windows
  boost:
    copies: 0 # boosted copies of each sample
    gamma_max: 1.5
    keep_lab: true # fit the samples as measured too
  repeats: 1 # fits with successive seeds, for the standard deviation
  vary: {} # lists of samples, rows, copies or gamma_max: every combination is fitted

optimized_metric: equations/mean_lab_residual # on volumes that are drawn apart from the fit's

report:
  _target_: closures.discovery.two_fluid.report.TwoFluidReporter
  study: null # compare, gamma, samples or spurious: the figures to add
