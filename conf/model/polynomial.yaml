_target_: closures.training.regression_module.RegressionModule
closure:
  _target_: closures.models.polynomial.Polynomial
  target: ${data.target}
  blocks: [n, vx, vy, vz, Bx, By, Bz] # Ex, Ey and Ez can be added
  degree: 2
folds: 10
selection: # null leaves the choice to layer.threshold
  _target_: closures.sparse.selection.CrossValidation
  price: 0.01 # the fraction of the error that each term has to remove
  path:
    _target_: closures.sparse.paths.Elimination
    negligible: 0.01
layer:
  _target_: closures.sparse.layer.STLS
  threshold: 0.0
  alpha: 1.0e-6
  scaling: relative
  max_iter: 20
trust: # when a formula is trusted; see docs/sparse.md
  _target_: closures.sparse.trust.TrustTest
optimizer: null # any pysindy optimizer, such as {_target_: pysindy.SR3}
