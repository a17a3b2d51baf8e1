# Candidates from boosted and mirrored rows, judged on the rows as measured. See docs/wsindy.md.
_target_: closures.discovery.weak_form.module.WSINDyModule
windowing:
  _target_: closures.sparse.weak.Windowing
  half_widths: null # points; one number, or a list for x, y, z, t; null: from the spectra
  stride: null # points between windows; null: a third of the half-width
  tau_hat: 3.0 # larger gives wider automatic windows
  longest: null # the fraction of a non-periodic axis that a window may span; null: 0.25, for MHD 0.5
  wrap: true # let windows cross periodic edges
rule:
  _target_: closures.sparse.parsimony.Parsimony
  price: 0.004 # the fall in the relative residual that a term must bring
  asymmetry: 0.05 # the further fall that a term must bring if it breaks the symmetries
  boosts: [4.0, 8.0] # times the RMS speed; [0]: reflections only; []: no symmetry
trust:
  _target_: closures.sparse.trust.TrustTest
  max_residual: 0.3 # of the left side
  max_excess: 0.06 # the limit of the residual beyond the noise, for MHD; otherwise its upper bound
  solver_error: 0.005 # and its lower bound: raise it for a first-order or shock-capturing solver
  max_drift: 0.5 # the limit of a coefficient's change between halves and widths
  max_uncertainty: 0.5 # the limit of a coefficient's relative sampling error
  max_hidden: 0.09 # for fields other than MHD's: the limit of a term that the noise could hide
  max_interval: 0.3 # and of the relative half-width of a coefficient's interval
targets: null # the equations to look for, such as [c]; null: all
left_side: d_t # for fields other than MHD's: d_tt gives wave equations
degree: 3 # for those fields, the most factors in a term
order: null # and the highest derivative; null: 4 in 1D, otherwise 2
