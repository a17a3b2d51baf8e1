defaults:
  - quiet
  - reading@data
  - _self_

ckpt: null
out: null
format: null # torch, onnx, c, fortran, latex or sympy; null goes by the suffix of `out`
name: closure # of the C function or the Fortran subroutine
units: run # run: as closures.open_run returns them; files: the simulation's own; si
axes: null # vector components: run or files; null is run for units=run, and files otherwise
n0: null # units=si: the run's unit of density per cubic metre, where its files state none
overwrite: false
plugins: []

data:
  path: null # export for this run's reference state, grid, units and axes; null: the training run
  reference: # upstream values, in the run's units, in place of the estimates
    n: null
    B: null
    p: null

# A non-local closure is exported for one grid. Whatever is null is as in the run.
grid:
  shape: null
  spacing: null # in the export's unit of length
  periodic: null

hydra:
  help:
    template: |
      usage: closures export ckpt=FILE out=FILE [units=files] [data.path=RUN] [key=value ...]

      Writes a closure as torch.export (.pt2), ONNX (.onnx), C (.c), Fortran (.f90),
      LaTeX (.tex) or SymPy (.py). The file states its units, axes and reference state.

      Keys (key=value):

      $CONFIG
