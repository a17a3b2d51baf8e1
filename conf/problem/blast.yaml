# Magnetised blast in the periodic box [-1, 1]^2. See docs/mhd.md.
_target_: closures.simulate.mhd.Blast
nx: 128
ny: null  # null gives square cells
t_end: 1.0
dumps: 101
stride: 1  # keep every stride-th cell
gamma: 1.6666666666666667
cfl: 0.3
b0: 1.0
angle: 30.0  # of the field, in degrees from x
p_ratio: 100.0  # pressure inside the disc / p_ambient
p_ambient: 0.1
rho: 1.0
radius: 0.1
