# Orszag-Tang vortex in the periodic box [-0.5, 0.5]^2. See docs/mhd.md.
_target_: closures.simulate.mhd.OrszagTang
nx: 500
ny: null  # null gives square cells
t_end: 1.0
dumps: 101
stride: 1  # keep every stride-th cell; the paper keeps every 5th
gamma: 1.6666666666666667
cfl: 0.4
b0: 0.28209479177387814  # 1 / sqrt(4 pi)
v0: 1.0
rho: 0.22104853207207686  # 25 / (36 pi)
p: 0.1326291192432461  # 5 / (12 pi)
