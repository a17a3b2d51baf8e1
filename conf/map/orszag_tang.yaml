# @package _global_
# Figure 13 of arXiv:2312.05339. Its 10,000 steps reach about t = 3 from the standard start.
x: { key: v0, start: 0.0, stop: 1.0, count: "${oc.select:sizes.${size}.x}" }
y: { key: b0, start: 0.0, stop: 1.0, count: "${oc.select:sizes.${size}.y}" }
noise: 0.2
draws: "${oc.select:sizes.${size}.draws}"
example: { x: 0.2, y: 0.2, equation: E } # where to show the wrong terms
contours: null
problem:
  nx: "${oc.select:sizes.${size}.nx}"
  stride: "${oc.select:sizes.${size}.stride}"
  t_end: "${oc.select:sizes.${size}.t_end}"
  dumps: "${oc.select:sizes.${size}.dumps}"
sizes:
  reduced: { x: 6, y: 6, draws: 6, nx: 100, stride: 1, t_end: 1.5, dumps: 101 }
  paper: { x: 21, y: 21, draws: 40, nx: 500, stride: 5, t_end: 3.0, dumps: 201 }
