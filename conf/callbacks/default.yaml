# Lightning callbacks by name; null removes one. A null dirpath is the job's checkpoints directory.
best_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: null
  filename: best
  monitor: val/loss
  enable_version_counter: false
last_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: null
  filename: last
  save_on_train_epoch_end: true # a fit resumed from the end of an epoch repeats exactly
  enable_version_counter: false
progress_bar: # shown in a terminal, unless progress=false
  _target_: lightning.pytorch.callbacks.RichProgressBar
  refresh_rate: 20
