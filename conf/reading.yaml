# What a run's files leave open. These are the fields of closures.io.options.ReadOptions.
species: null
mass: null # of the species, in electron masses, where the files lack it
charge: null # of the species, in e, where the files lack it
gamma: null # the adiabatic index, where the files lack it
relativistic: null # Athena++: whether the run solved the special-relativistic equations, if its input file does not tell
periodic: null # one flag per axis, to overrule the files
series: null # which of a run's outputs; particles or grids to take every moment from those
averaged: null # OSIRIS: true for spatial averages, false for the full grid
staggering: null # yee or none, to overrule the positions that the files give for E and B
fraction: null # the random fraction of the particles that a dump holds
n0: null # files in SI: the unit of density, per cubic metre; null: the first dump's mean
momentum_lag: null # particle dumps: whether momenta trail positions by half a step, if the files do not tell
deck: null # the input file of the simulation, if it is not beside the dumps
unit_density: null # plasma units: renormalise the run so that this density becomes 1
units: null # plasma, mhd, si or arbitrary, where the files state none
names: {} # our name of a quantity: its name in the files
axes: null # plain arrays: the order of their dimensions, such as [t,y,x]; i: components, n: trajectories
spacing: {} # plain arrays: the step along an axis that has no coordinates
trajectories: null # plain arrays: the indices to read along a trajectory axis; null: the first 32
