# Two Harris sheets with a background. These values are those of the GEM challenge, mirrored in y.
# Lengths are in c/wp, times in 1/wp and fields in m c wp/e, with wp that of the background
# electrons. The ion skin depth at the sheets' density is 2.24, and the ion gyrofrequency 0.045.
_target_: closures.simulate.pic.harris.Harris

lx: 57.6
ly: 57.6
b_reconn: 1.12
b_guide: 0.0
delta_b: 0.0275  # the perturbation in By at the sheets
sheet_width: 1.12  # half-width
sheet_density: null  # added to the background's 1; null gives the background's temperature
beta: 0.03333333333333333  # of the background electrons, on b_reconn alone
mass_ratio: 25.0  # 1 gives positrons, more gives ions
temperature_ratio: 5.0  # Ti / Te

nx: 240
ny: 240
dt: 0.15625
t_end: 800.0
particles_per_cell: 16  # of each species, at density 1
shape_order: 2  # 1 linear, 2 quadratic
smooth_current: true  # a binomial pass and its compensator
seed: 1

dump_every: 10.0
block: 3  # dumps are means over block x block cells
third_moment: false  # also dump the ten components of the third moment, Q
window_times: []  # where windows of consecutive steps start
window_steps: 36
window_species: [electrons]
