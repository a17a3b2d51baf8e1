defaults:
  - gradient

closure:
  _target_: closures.models.invariant.Invariant
  hidden: [16, 16]
  activation: silu
  members: 1 # networks in the ensemble
  seed: ${seed}
loss: absolute
