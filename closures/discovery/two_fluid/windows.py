"""Measurement volumes: the weights under which the integral form averages each term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Literal

import numpy as np
from jaxtyping import Float
from pydantic import Field

from closures.discovery.two_fluid.segments import MIN_POINTS, TimeSegment
from closures.errors import InputError, ParameterError
from closures.io.run import Run
from closures.runtime.validation import Count, validated_dataclass
from closures.sparse.windows import compute_bump_weights

_BUMP_DEGREE = 4
_POINTS_PER_CELL = 31
# Narrower bumps are less accurate, so on a short axis a window may cover over a third of it.
_ACCURATE_WIDTH = 9


@dataclass(frozen=True, eq=False)
class VolumeWeights:
    """Weights `values` on a block of points, with time first and sample intervals `spacing`.

    `slopes[a]`, summed against f, is the weighted mean of df/da. `shape_correction` has one
    matrix per grid axis, applied to a field that multiplies a moment. Where either is absent,
    those means are taken point by point.
    """

    values: Float[np.ndarray, "*block"]
    slopes: Float[np.ndarray, "axis *block"] | None
    shape_correction: Sequence[Float[np.ndarray, "points points"]]
    spacing: Sequence[float]

    @property
    def extent(self) -> tuple[int, ...]:
        """The block's shape with one more point on every side, for centred differences."""
        return tuple(size + 2 for size in self.values.shape)


@validated_dataclass
class Window:
    """A volume of `steps` snapshots by `cells` along each axis, reduced to fit small data.

    A `box` averages centred differences, as in arXiv:2506.14048. A `smooth` window is a bump
    that takes the derivatives by parts. On a PIC run it also has the leapfrog's time stencil
    and, with `shape_correction`, allows for the particles' shape in moment-field products.
    """

    kind: Literal["box", "smooth"] = "smooth"
    cells: Annotated[Count, Field(le=1001)] = 35
    steps: Annotated[Count, Field(le=1001)] = 7
    shape_correction: bool = True

    def __post_init__(self) -> None:
        minimum = 1 if self.kind == "box" else 3
        for key, width in (("cells", self.cells), ("steps", self.steps)):
            if width % 2 == 0 or width < minimum:
                reason = f"A {self.kind} window needs an odd number of at least {minimum}."
                raise ParameterError.from_value(key, width, reason)

    @property
    def corrects_shape(self) -> bool:
        return self.kind == "smooth" and self.shape_correction

    def compute_weights(self, segment: TimeSegment, scale: float = 1) -> VolumeWeights:
        """Return the weights for `segment`, with widths of `scale` (at most 1) times the usual."""
        requested = (self.steps, *[self.cells] * (len(segment.shape) - 1))
        widths = list(map(_limit_width, requested, segment.shape, segment.periodic))
        widths = [max(2 * int(scale * width / 2) + 1, min(width, 3)) for width in widths]
        if min(segment.shape) < MIN_POINTS:
            raise InputError(
                f"{segment.run.source} has a grid of {segment.run.grid.shape}, too small for "
                f"derivatives. Use {MIN_POINTS} points or more along each axis."
            )
        if self.kind == "box":
            return VolumeWeights(np.full(widths, 1 / np.prod(widths)), None, (), segment.spacing)

        pairs = list(map(_build_bump, widths, segment.spacing))
        if segment.has_pic_steps:
            pairs[0] = _build_leapfrog_stencil(widths[0], segment.spacing[0])
        values, *slopes = (
            reduce(np.multiply.outer, [pair[int(a == axis)] for a, pair in enumerate(pairs)])
            for axis in range(-1, len(pairs))
        )
        order = get_particle_shape(segment.run) if self.shape_correction else None
        matrices = [] if order is None else [_build_shape_matrix(w, order) for w, _ in pairs[1:]]
        return VolumeWeights(values, np.stack(slopes), matrices, segment.spacing)


def _limit_width(requested: int, point_count: int, is_periodic: bool) -> int:
    """Return an odd width that leaves distinct volumes along an axis of `point_count` points."""
    limit = max(point_count // 3, min(_ACCURATE_WIDTH, 3 * point_count // 4))
    width = min(requested, limit, point_count if is_periodic else point_count - 2)
    return width - 1 + width % 2


def _build_bump(width: int, spacing: float) -> Float[np.ndarray, "2 width"]:
    """Return the weights for the mean of f and for the mean of its derivative."""
    weights, slopes = compute_bump_weights(width // 2 + 1, spacing, degree=_BUMP_DEGREE)[:, 1:-1]
    # A narrow bump is poorly sampled; this keeps it exact for a linear function.
    return np.stack([weights, slopes / (spacing * slopes @ np.arange(width))])


def _build_leapfrog_stencil(width: int, dt: float) -> Float[np.ndarray, "2 width"]:
    """Over two steps, a mean of half-step momenta changes by the forces weighted 1/4, 1/2, 1/4."""
    bump = compute_bump_weights(width // 2, degree=_BUMP_DEGREE)[0, 1:-1]
    return np.stack([np.convolve(bump, [1, 2, 1]) / 4, np.convolve(bump, [-1, 0, 1]) / (2 * dt)])


def get_particle_shape(run: Run) -> int | None:
    """Return the order of the deposition spline, or None if it is unknown or `run` is averaged."""
    return run.metadata.get("particle_shape") if np.max(run.metadata.get("block", 1)) == 1 else None


def _build_shape_matrix(
    bump: Float[np.ndarray, " points"], order: int
) -> Float[np.ndarray, "points points"]:
    """Return the matrix from a field F to the H for which sum(bump M H) is the particles' sum.

    Particles gather F with a spline of `order`, and are deposited with it as a moment M. So the
    spline of bump H has to be the product of the splines of bump and F, here in least squares.
    To second order in the spline's variance s2, H = F - s2 F' bump' / bump.
    """
    shape = reduce(np.convolve, [np.full(_POINTS_PER_CELL, 1 / _POINTS_PER_CELL)] * (order + 1))
    nodes = np.kron(np.eye(len(bump) + 2 * order), np.eye(1, _POINTS_PER_CELL) * _POINTS_PER_CELL)
    splines = np.array([np.convolve(node, shape) for node in nodes]).T
    interior = splines[:, order : order + len(bump)]
    # Past the ends, where the bump is nearly zero, the field is extrapolated as a constant.
    gathered = splines @ np.pad(np.eye(len(bump)), [(order, order), (0, 0)], "edge")
    return np.linalg.lstsq(interior, (interior @ bump)[:, None] * gathered)[0] / bump[:, None]
