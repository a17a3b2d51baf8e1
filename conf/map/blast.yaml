# @package _global_
# Figure 12 of arXiv:2312.05339, whose text does not give the ranges.
x: { key: p_ratio, start: 10.0, stop: 100.0, count: "${oc.select:sizes.${size}.x}" }
y: { key: b0, start: 0.0, stop: 1.0, count: "${oc.select:sizes.${size}.y}" }
noise: 0.05
draws: "${oc.select:sizes.${size}.draws}"
example: { x: 100.0, y: 1.0, equation: rho_vx } # where to show the wrong terms
contours: null
problem:
  nx: "${oc.select:sizes.${size}.nx}"
  dumps: "${oc.select:sizes.${size}.dumps}"
sizes:
  reduced: { x: 4, y: 6, draws: 16, nx: 80, dumps: 61 }
  paper: { x: 10, y: 11, draws: 40, nx: 128, dumps: 101 }
