# Any closure with parameters, fitted by AdamW.
_target_: closures.training.closure_module.ClosureModule
closure:
  _target_: ???
  target: ${data.target}
learning_rate: 0.01
weight_decay: 0.01
schedule: one_cycle # or constant
loss: squared # or absolute
threads: 1
init_from: null # a checkpoint to continue from with its closure's settings
fine_tuning_rate: 0.0005 # the learning rate after init_from
