_target_: closures.discovery.two_fluid.module.TwoFluidModule
folds: 10
selection:
  _target_: closures.sparse.selection.CrossValidation
  price: 0.05 # the decrease of ln(error) that each term must give
  path:
    _target_: closures.sparse.paths.Elimination
    negligible: 0.1 # 0 is the rule of arXiv:2506.14048 as written
tolerance: 0.3 # the largest lab residual of a trusted equation
max_drift: 0.25 # the largest change of a coefficient on half of the data or in narrower windows
max_excess: null # the largest residual beyond the noise; null: 0.02 on PIC steps, otherwise 0.06
disagreement: 0.07 # the most that a lab-frame refit may change a boosted equation's coefficients
