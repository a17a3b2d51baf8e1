defaults:
  - job
  - reading@data
  - _self_
  - trainer: cpu
  - callbacks: default
  - logger: csv

ckpt: null

data:
  path: null # null: the runs that the fit was scored on
  t_max: null # later times are scored; null: all that the closure has not seen
  t_end: null # the last time to score
  p0: null # null: the checkpoint's
  reference: { n: null, B: null, p: null } # upstream values; null: from the first snapshot

report:
  _target_: closures.training.report.ClosureReporter
  map_time: 600

hydra:
  run:
    dir: outputs/evaluate/${now:%Y-%m-%d_%H-%M-%S_%f}
  help:
    template: |
      usage: closures evaluate ckpt=FILE [data.path=RUN] [key=value ...]

      Scores a closure beside the analytic ones, on its own run's held-out times or on another run.

      Choices (group=name):

      $APP_CONFIG_GROUPS
      Keys (key=value):

      $CONFIG
