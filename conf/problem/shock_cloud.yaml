# A flow strikes a dense cloud in the open box [0, 200] x [0, 90]. See docs/mhd.md.
_target_: closures.simulate.mhd.ShockCloud
nx: 200
ny: null  # null gives square cells
t_end: null  # null gives 200 / (0.75 v0)
dumps: 101
stride: 1  # keep every stride-th cell
gamma: 1.6666666666666667
cfl: 0.3
b0: 2.0  # both Bx and By
v0: 5.0  # gas beyond x = front moves towards -x at this speed
p: 1.0
rho_ambient: 1.0
rho_cloud: 5.0
radius: 15.0
cloud_x: 155.0
cloud_y: 45.0
front: 180.0
