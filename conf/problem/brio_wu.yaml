# Shock tube on [-0.5, 0.5] with outflow ends. See docs/mhd.md.
_target_: closures.simulate.mhd.BrioWu
nx: 256
t_end: 0.1
dumps: 201
stride: 1  # keep every stride-th cell
gamma: 2.0
cfl: 0.4
b0: 1.0  # By is b0 on the left and -b0 on the right
bx_ratio: 0.75  # Bx / b0
p_left: 1.0
p_right: 0.1
rho_left: 1.0
rho_right: 0.125
