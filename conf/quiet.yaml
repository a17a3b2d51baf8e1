# Shared by every verb: Hydra itself logs nothing, and keeps the working directory.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: multirun/${sweep_name:}
    subdir: .
  job:
    chdir: false
  callbacks:
    directories:
      _target_: closures.cli.hydra_app.DirectoryCallback
