defaults:
  - quiet
  - reading@data
  - _self_

path: ${data.path}
out: null
overwrite: false
progress: true
data:
  path: null

t: null
x: null
y: null
z: null
stride: 1
average: 1
t_stride: 1
t_average: 1
quantities: null
other_series: true

hydra:
  help:
    template: |
      usage: closures convert RUN out=FILE [key=value ...]

      Writes a run as one HDF5 store, with every species unless data.species names one.

        t=[0,250] x=[-4,null]   keep these ranges, in the run's units; also y and z
        average=4               means over blocks of cells: one number, or one per axis
        stride=2                then keep every second point: one number, or one per axis
        t_average, t_stride     the same for snapshots
        quantities=[n,B]        keep only these; p_par, p_perp, J and Az are stored only if listed
        other_series=false      leave out the run's other series, which are only ever cropped

      Keys (key=value):

      $CONFIG
