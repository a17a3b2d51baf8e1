# One member of a seeded design of PIC runs, for training closures. See docs/pic.md:
#   closures simulate -m problem=corpus problem.member='range(100)' 'out=corpus/${problem.member}.h5'
# Ranges are [lowest, highest], and log-uniform unless stated. Lengths are in c/wp.
_target_: closures.simulate.pic.corpus.create_member

member: 0
seed: 0
problems: [reconnection, harris, reconnection, turbulence]  # members cycle through these
guide_ratio: [0.0, 2.0]  # b_guide / b_reconn, or b_guide / b_rms - 1; its square root is uniform
beta: [0.03, 1.0]  # of the electrons
mass_ratio: [1.0, 100.0]
pair_fraction: 0.3  # of runs with mass ratio 1 and equal temperatures, if mass_ratio starts at 1
temperature_ratio: [0.5, 5.0]  # Ti / Te
field_strength: [0.2, 1.0]  # B / sqrt(n), for the B that defines beta
box: [32.0, 128.0]  # the geometric mean of lx and ly
sheet_width: [0.7, 2.5]  # Harris sheets are widened in proportion to a large ion skin depth
dump_spacing: 0.8
dumps: 41
cpu_seconds: 150.0  # the limit on the estimated time of a run, on one core
