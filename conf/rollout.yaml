defaults:
  - job
  - reading@data
  - _self_

ckpt: null # a closure, or [A,B] with one for each species; solver.moments=10 also runs with none
t_start: null # the time of a snapshot; null: the checkpoint's t_max, or else the first snapshot
t_end: null # null: the end of the run
out: null # the store to write; null: rollout.h5 in the output directory
baselines: true # also run the analytic closures, or take them from the cache
device: cpu # or cuda

# Whatever is null comes from the first checkpoint.
data:
  path: null
  p0: null
  reference: # upstream values in the run's units; null: estimated from the run
    n: null
    B: null
    p: null

# Lengths are in c/wp and times in 1/wp. A null is scaled to the run's skin depth and Alfven speed,
# from the value in brackets for the plasma of arXiv:2506.14048.
solver:
  moments: 5 # 10 evolves the pressure tensor
  spacing: null # the largest cell size (0.8)
  viscosity: null # kinematic (0.02)
  filter_rate: null # the damping rate of the shortest wave; it scales as k^8 (2)
  density_filter: null # the same for the total density; it scales as k^4 (0.4)
  limiter: true # clamp a closure's anisotropy to the firehose and mirror thresholds
  refresh: null # five moments: the interval between updates of a closure's non-local inputs (2)
  relaxation_rate: null # ten moments: the rate of relaxation to the closure's pressures (0.01)
  heat_flux: # ten moments: dimensionless constants of the laws, whose effects add
    local: 0.01
    gradient: 0.03
    parallel: 3.0
    hammett_perkins: 0.0
  cfl: 0.9
  precision: float32 # or float64

hydra:
  run:
    dir: outputs/rollout/${now:%Y-%m-%d_%H-%M-%S_%f}
  help:
    template: |
      usage: closures rollout ckpt=FILE [data.path=RUN] [t_start=T] [out=FILE] [key=value ...]

      Runs a closure in a multi-fluid solver from a snapshot, and compares it with the PIC run.

      Keys (key=value):

      $CONFIG
