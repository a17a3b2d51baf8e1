defaults:
  - gradient

closure:
  _target_: closures.models.mlp.MLP
  hidden: [25, 25, 25]
  activation: relu
  members: 1 # networks in the ensemble
  seed: ${seed}
