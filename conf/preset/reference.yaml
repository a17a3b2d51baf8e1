# @package problem
# The grid of the OSIRIS run that docs/pic.md compares with, and twice its particles.
nx: 240
ny: 320
dt: 0.13333333333333333
t_end: 1000.0
particles_per_cell: 72
block: 4
window_times: [233.33, 288.67, 344.0, 399.33]
window_steps: 36
