defaults:
  - default

early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/loss
  patience: 5 # epochs without improvement
  strict: false
