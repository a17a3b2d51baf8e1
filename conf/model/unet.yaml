defaults:
  - gradient

closure:
  _target_: closures.models.unet.UNet
  widths: [6, 12, 16] # fields of 8 channels at each level
  line_count: 6 # scalars that are averaged along field lines
  use_velocity: true
  resolution: 0.8 # the network's cell size, in skin depths
  seed: ${seed}
learning_rate: 0.003
loss: absolute
threads: null
