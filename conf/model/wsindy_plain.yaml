# The method of arXiv:2312.05339. See docs/wsindy.md.
_target_: closures.discovery.weak_form.module.WSINDyModule
windowing:
  _target_: closures.sparse.weak.Windowing
  half_widths: null # points; one number, or a list for x, y, z, t; null: from the spectra
  stride: 5 # points between windows
  tau_hat: 2.0 # larger gives wider automatic windows
  longest: 1.0 # the fraction of an axis that an automatic window may span
  wrap: false # let windows cross periodic edges
rule:
  _target_: closures.sparse.mstls.MSTLS
  lowest: 1.0e-6 # the least threshold
  count: 50 # thresholds from there to 1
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
