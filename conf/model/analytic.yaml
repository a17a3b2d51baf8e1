_target_: closures.training.closure_module.ClosureModule
closure:
  _target_: ???
  target: ${data.target}
