# @package problem
# Appendices A and C of arXiv:2506.14048. For its closures, set 625 particles and shape_order 2.
nx: 480
ny: 640
dt: 0.06666666666666667
t_end: 1000.0
particles_per_cell: 1600
shape_order: 1
block: 1
window_times: [233.33, 288.67, 344.0, 399.33]
window_steps: 30
