# @package _global_
# Figures 14 and 15 of arXiv:2312.05339.
x: { key: v0, start: "${oc.select:sizes.${size}.start}", stop: "${oc.select:sizes.${size}.stop}", count: "${oc.select:sizes.${size}.x}" }
y: { key: b0, start: 0.0, stop: 10.0, count: "${oc.select:sizes.${size}.y}" }
noise: 0.01
draws: "${oc.select:sizes.${size}.draws}"
example: { x: 5.0, y: 8.0, equation: rho_vx } # where to show the wrong terms
contours: null
problem:
  nx: "${oc.select:sizes.${size}.nx}"
sizes:
  reduced: { start: 1.0, stop: 9.0, x: 5, y: 6, draws: 12, nx: 100 }
  paper: { start: 0.0, stop: 10.0, x: 11, y: 11, draws: 40, nx: 200 }
