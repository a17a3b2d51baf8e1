# Two force-free current sheets (arXiv:2506.14048, Appendix A). These values are the demo preset.
# Lengths are in c/wp, times in 1/wp and fields in m c wp/e, with wp that of the electrons.
_target_: closures.simulate.pic.reconnection.Reconnection

lx: 48.0
ly: 64.0
b_reconn: 0.5
b_guide: 0.2
delta_b: 0.01  # the perturbation in By
sheet_width: 1.0  # half-width
beta: 0.1  # of the electrons, on b_reconn alone
mass_ratio: 1.0  # 1 gives positrons, more gives ions
temperature_ratio: 1.0  # Ti / Te

nx: 180
ny: 240
dt: 0.17857142857142858  # 56 steps between dumps
t_end: 700.0
particles_per_cell: 28  # of each species
shape_order: 2  # 1 linear, 2 quadratic
smooth_current: true  # a binomial pass and its compensator
seed: 1

dump_every: 10.0
block: 3  # dumps are means over block x block cells
third_moment: false  # also dump the ten components of the third moment, Q
window_times: [230.0, 340.0]  # where windows start; those that would pass t_end are left out
window_steps: 36
window_species: [electrons]
