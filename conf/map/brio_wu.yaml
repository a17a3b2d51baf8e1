# @package _global_
# Figures 8 to 11 of arXiv:2312.05339.
x: { key: p_left, start: 0.1, stop: 1.0, count: "${oc.select:sizes.${size}.x}" }
y: { key: b0, start: 0.0, stop: 1.0, count: "${oc.select:sizes.${size}.y}" }
noise: 0.01
draws: "${oc.select:sizes.${size}.draws}"
example: { x: 0.7, y: 0.1, equation: rho_vy } # where to show the wrong terms
contours: { name: β, powers: { p_left: 1, b0: -2 }, levels: [2.25, 10] }
sizes:
  reduced: { x: 10, y: 11, draws: 40 }
  paper: { x: 19, y: 21, draws: 200 }
