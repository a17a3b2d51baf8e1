# Decaying turbulence with a guide field along z. See docs/pic.md.
# Lengths are in c/wp, times in 1/wp and fields in m c wp/e, with wp that of the electrons.
_target_: closures.simulate.pic.turbulence.Turbulence

lx: 102.4
ly: 102.4
b_rms: 0.2  # of the field in the plane
b_guide: 0.4
alfven_ratio: 1.0  # kinetic energy of the flow / magnetic energy of b_rms
max_mode: 3  # modes with 0 < |m| <= max_mode are excited, with phases that follow the seed
beta: 0.25  # of the electrons, on b_guide^2 + b_rms^2
mass_ratio: 25.0  # 1 gives positrons, more gives ions
temperature_ratio: 1.0  # Ti / Te

nx: 256
ny: 256
dt: 0.25
t_end: 800.0
particles_per_cell: 32  # of each species, at density 1
shape_order: 2  # 1 linear, 2 quadratic
smooth_current: true  # a binomial pass and its compensator
seed: 1

dump_every: 20.0
block: 2  # dumps are means over block x block cells
third_moment: false  # also dump the ten components of the third moment, Q
window_times: []  # where windows of consecutive steps start
window_steps: 36
window_species: [electrons]
