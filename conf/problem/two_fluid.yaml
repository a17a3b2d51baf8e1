# The cells, step and particle shape of arXiv:2506.14048, in a sixteenth of its box and with a
# sixteenth of its particles per cell. A larger seed brings the nonlinear stage forward.
defaults:
  - reconnection

lx: 12.0
ly: 16.0
delta_b: 0.05
nx: 120
ny: 160
dt: 0.0666666666667
t_end: 92.0
particles_per_cell: 100
shape_order: 1
dump_every: 10.0
block: 4
window_times: [45.0, 60.0, 75.0, 90.0]
window_steps: 30
