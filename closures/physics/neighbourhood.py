"""Scalars and tensors that describe a cell's surroundings.

Lengths are in electron skin depths. Every scalar is unchanged by boosts, rotations, reflections
and B -> -B.
"""

from collections.abc import Sequence
from math import prod

import torch
from jaxtyping import Float
from torch import Tensor

from closures.physics.field_lines import average_along_field_lines
from closures.physics.galilean import cross
from closures.physics.smoothing import Smoother
from closures.physics.tensors import COLUMNS, ROWS, compute_symmetric_product

SCALARS, TENSORS = 25, 7

# Gaussian widths. Gradients are taken at _NEAR: sharper ones fit no better, and make a fluid
# unstable, since a pressure that depends on a slope drives short waves.
_CLOSE, _NEAR, _WIDE, _FAR = 0.7, 1.5, 4.0, 25.0
# Field lines are followed in steps of this length, to 3, 12, 24 and 48.
_STEP, _DOUBLINGS = 0.75, 6
# On cells above this size they are followed on a finer grid, or they would blur across the field.
_COARSE, _LINE_WIDTH = 0.5, 0.25
# Softens lengths of vectors near zero, at the level of particle noise in a gradient.
_SOFT = 1e-2


class Neighbourhood:
    """The surroundings of every cell, from ln N, ln H and B/B0 on a grid."""

    def __init__(
        self,
        logarithms: Float[Tensor, "2 *grid"],
        B: Float[Tensor, "3 *grid"],
        spacing: Sequence[float],
        periodic: Sequence[bool],
    ) -> None:
        self.logarithms, self.B, self.spacing, self.periodic = logarithms, B, spacing, periodic
        self.direction = B / logarithms[1].exp()
        self.near = self._make_smoother(_NEAR)
        self.close_logarithms = self._make_smoother(_CLOSE).mean(logarithms)
        smooth = self.near.mean(torch.cat([logarithms, B]))
        self.smooth_logarithms, self.b = smooth[:2], smooth[2:] / _soft_norm(smooth[2:])
        slopes = self.near.gradient(torch.cat([logarithms, B, self.direction]))
        self.grad_n, self.grad_B = slopes[:, 0], slopes[:, 1]
        self.current = _curl(slopes[:, 2:5])
        self.curvature = (self.b[:, None] * slopes[:, 5:]).sum(dim=0)

    def compute_scalars(self) -> Float[Tensor, "scalars *grid"]:
        return torch.stack(
            [*self._compute_means(), *self._compute_gradients(), *self._compute_line_means()]
        )

    def compute_mixing(self) -> Float[Tensor, "*grid"]:
        """The mean of (ln N)^2 far around, which grows as reconnection goes on."""
        return self._make_smoother(_FAR).mean(self.close_logarithms[:1].square())[0].clamp_min(0)

    def compute_tensors(self, v: Float[Tensor, "3 *grid"]) -> Float[Tensor, "tensors 6 *grid"]:
        """Symmetric tensors from strain, curvature and current: the ways to break gyrotropy."""
        b, gradient = self.b, self.near.gradient(v)
        strain = (gradient + gradient.transpose(0, 1)) / 2
        along, rotated = (strain * b).sum(dim=1), cross(b[:, None], strain)
        return torch.stack(
            [
                strain[ROWS, COLUMNS],
                rotated[ROWS, COLUMNS] + rotated[COLUMNS, ROWS],
                compute_symmetric_product(b, along),
                compute_symmetric_product(b, cross(b, along)),
                compute_symmetric_product(self.curvature, self.curvature),
                compute_symmetric_product(self.current, self.current),
                compute_symmetric_product(b, self.current) * _dot(b, self.current),
            ]
        )

    def _compute_means(self) -> list[Tensor]:
        means = [*self.close_logarithms, *self.smooth_logarithms]
        for smoother in (self.near, self._make_smoother(_WIDE)):
            direction = smoother.mean(self.direction)
            means += [_dot(direction, self.direction), _soft_norm(direction)]
        return means

    def _compute_gradients(self) -> list[Tensor]:
        vectors = (self.current, self.curvature, self.grad_n, self.grad_B)
        inward = self.curvature / _soft_norm(self.curvature)
        return [
            *map(_soft_norm, vectors),
            _soft_norm(_dot(self.current, self.b)[None]),
            _dot(self.grad_n, inward),
            _dot(self.grad_B, inward),
            _dot(self.grad_n, self.grad_B) / _soft_norm(self.grad_B),
        ]

    def _compute_line_means(self) -> list[Tensor]:
        """ln(n/B) tells how much a flux tube has shortened, and the last two how it is held."""
        ln_n, ln_B = self.smooth_logarithms
        bend = _dot(self.curvature, self.curvature)
        channels = [
            self.logarithms[0] - self.logarithms[1],
            self.logarithms[1],
            bend,
            torch.exp(2 * ln_B) * (bend - _dot(self.grad_B, self.curvature)),
            torch.exp(ln_n) * _dot(self.grad_n, self.curvature),
        ]
        factors = _choose_refinement(self.spacing)
        fine = self._make_smoother(_LINE_WIDTH, factors).mean(
            torch.cat([torch.stack(channels), self.B])
        )
        spacing = [h / factor for h, factor in zip(self.spacing, factors, strict=True)]
        direction = fine[-3:] / _soft_norm(fine[-3:])
        means = average_along_field_lines(
            fine[None, :-3], direction[None], _STEP, _DOUBLINGS, spacing, self.periodic
        )
        points = (slice(None), *(slice(None, None, factor) for factor in factors))
        short, middle, long, longest = (means[k][0][points] for k in (2, 4, 5, 6))
        bend = long[2].clamp_min(0)
        return [
            *short[:2],
            *middle[:2],
            *longest[:2],
            (bend + _SOFT**2).sqrt(),
            *(long[3:] / (bend + 20 * _SOFT**2)),
        ]

    def _make_smoother(self, width: float, refine: Sequence[int] | None = None) -> Smoother:
        return Smoother(width, self.spacing, self.periodic, refine)


def estimate_working_bytes(shape: Sequence[int], spacing: Sequence[float]) -> int:
    """About the most memory that describing one snapshot takes, in float64."""
    return 900 * prod(shape) * (1 + prod(_choose_refinement(spacing)))


def _choose_refinement(spacing: Sequence[float]) -> list[int]:
    return [2 if h > _COARSE * (1 + 1e-5) else 1 for h in spacing]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=0)


def _soft_norm(vector: Tensor) -> Tensor:
    return (_dot(vector, vector) + _SOFT**2).sqrt()


def _curl(gradient: Float[Tensor, "3 3 *grid"]) -> Tensor:
    return gradient[[1, 2, 0], [2, 0, 1]] - gradient[[2, 0, 1], [1, 2, 0]]
