defaults:
  - gradient

_target_: closures.training.stls_module.STLSModule
closure:
  _target_: closures.models.rational.Rational
  terms: 4 # at most, in the numerator
  seed: ${seed}
layer:
  _target_: closures.sparse.layer.STLS
  threshold: 0.03
  alpha: 1.0e-4
  unbias: false
  positive: true
learning_rate: 0.1
weight_decay: 0.0
loss: absolute
