# @package _global_
defaults:
  - run@_global_.data

data:
  _target_: closures.discovery.weak_form.datamodule.WSINDyDataModule
  t_max: null # the last time to use; null: all
  noise: 0.0 # Gaussian noise on each field, as a fraction of its RMS
  draws: 1 # independent draws of the noise to fit and count over
  quantities: null # fields to use in place of the MHD variables
  coordinates: null # axes whose coordinates are factors of the library, such as [x]

optimized_metric: equations/mean_lab_residual

report:
  _target_: closures.discovery.weak_form.report.WSINDyReport
