"""Means over measurement volumes of every product of two lab-frame factors.

A factor is the constant 1, a variable or a first derivative of one. A boost is linear in the
factors and the same throughout a volume, so these means give every library term in every
frame, exactly as if each point had been boosted before multiplying.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from numba import njit

from closures.discovery.two_fluid.windows import VolumeWeights
from closures.physics.lorentz import FIELD_COMPONENTS
from closures.physics.moments import MOMENTS, SPACETIME_AXES
from closures.runtime.threads import map_in_threads
from closures.sparse.terms import Term

# Volumes are gathered in groups of about this many values, which stay in the cache.
_GROUP_SIZE = 100_000
_GROUPS_PER_TASK = 8


_Correction = Callable[[np.ndarray, np.ndarray], None]


@dataclass(frozen=True, eq=False)
class ProductMeans:
    """The mean of factor i times factor j is `scaled[:, i, j]` * units[i] * units[j]."""

    factors: Sequence[Term]
    scaled: Float[np.ndarray, "volume factor factor"]
    units: Float[np.ndarray, " factor"]

    def get_linear_means(self, terms: Iterable[Term]) -> Float[np.ndarray, "volume term"]:
        indices = [self.factors.index(term) for term in terms]
        return self.scaled[:, 0, indices] * self.units[indices]


class SegmentArray:
    """The `values` of some `products` of variables on one time segment, held in memory."""

    def __init__(
        self, values: Float[np.ndarray, "product time *grid"], products: Sequence[Term]
    ) -> None:
        self.values = values
        self.indices = {product: index for index, product in enumerate(products)}
        self.strides = np.array(values.strides) // values.itemsize
        # In any units, products of two values then stay within float32.
        self.magnitudes = np.array([max(-v.min(), v.max()) or 1.0 for v in values], float)

    def read_region(
        self, block: Term, starts: Sequence[int], counts: Sequence[int]
    ) -> Float[np.ndarray, "*counts"]:
        """Return the values of `block`, up to a constant, at `counts` points from `starts`."""
        values = self.values[self.indices[Term(block.powers)]]
        step = np.array([axis in block.derivative for axis in SPACETIME_AXES[: values.ndim]])

        def read_shifted(offset: int) -> np.ndarray:
            first = starts + offset * step
            return values[tuple(map(slice, first, first + counts))]

        return read_shifted(1) - read_shifted(-1) if block.derivative else read_shifted(0)

    def compute_means(
        self,
        factors: Sequence[Term],
        weights: VolumeWeights,
        corners: Int[np.ndarray, "volume axis"],
    ) -> ProductMeans:
        """Average over the volumes at `corners`.

        With smooth `weights`, `factors` must include the variable of each derivative in it.
        """
        size, block = len(factors) + 1, weights.values.shape
        offsets = (self.strides[1:] @ np.indices(block).reshape(len(block), -1)).astype(np.uint64)
        starts, steps, units = self._locate_factors(factors, weights.spacing)
        scales = (1 / self.magnitudes)[starts // self.strides[0]].astype(np.float32)
        roots = np.sqrt(weights.values.ravel()).astype(np.float32)
        flat, bases = self.values.reshape(-1), (corners + 1) @ self.strides[1:]
        corrections = []
        if weights.slopes is not None:
            corrections.append(_build_derivative_correction(factors, weights.slopes, roots, units))
        if weights.shape_correction:
            corrections.append(
                _build_shape_correction(factors, weights.shape_correction, roots, block)
            )

        means = np.empty((len(corners), size, size), np.float32)
        group = max(1, _GROUP_SIZE // (size * len(roots)))

        def fill_means(start: int) -> None:
            gathered = np.empty((group, size, len(roots)), np.float32)
            for first in range(start, min(start + per_task, len(bases)), group):
                origins, out = bases[first : first + group], means[first : first + group]
                points = gathered[: len(origins)]
                _gather_points(flat, origins, starts, steps, scales, offsets, roots, points)
                np.matmul(points, points.swapaxes(1, 2), out=out)
                for correct_means in corrections:
                    correct_means(out, points)

        per_task = group * _GROUPS_PER_TASK
        map_in_threads(fill_means, range(0, len(bases), per_task))
        return ProductMeans([Term(), *factors], means, units)

    def _locate_factors(
        self, factors: Sequence[Term], spacing: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each factor's flat offset, the stride of its difference, and its unit."""
        starts, steps, units = [], [], [1.0]
        for factor in factors:
            index = self.indices[Term(factor.powers)]
            axes = [SPACETIME_AXES.index(axis) for axis in factor.derivative]
            starts.append(index * self.strides[0])
            steps.append(sum(self.strides[axis + 1] for axis in axes))
            units.append(self.magnitudes[index] / np.prod([2 * spacing[a] for a in axes]))
        return np.array(starts), np.array(steps), np.array(units)


def _build_derivative_correction(
    factors: Sequence[Term], slopes: np.ndarray, roots: np.ndarray, units: np.ndarray
) -> _Correction:
    """Integrate by parts: the mean of a derivative is its variable summed against `slopes`."""
    rows = {term: row for row, term in enumerate(factors, start=1)}
    derivatives = [term for term in factors if term.derivative]
    linear = [rows[term] for term in derivatives]
    variables = [rows[Term(term.powers)] for term in derivatives]
    axes = [SPACETIME_AXES.index(term.derivative[0]) for term in derivatives]
    weights = (slopes.reshape(len(slopes), -1) / roots).astype(np.float32)
    row_count = max(variables, default=0) + 1

    def correct_means(means: np.ndarray, points: np.ndarray) -> None:
        sums = (points[:, :row_count] @ weights.T)[:, variables, axes]
        means[:, 0, linear] = means[:, linear, 0] = sums * (units[variables] / units[linear])

    return correct_means


def _build_shape_correction(
    factors: Sequence[Term], matrices: Sequence[np.ndarray], roots: np.ndarray, block: Sequence[int]
) -> _Correction:
    """Apply `matrices` to the field in every product with a moment or its derivative."""
    rows = list(enumerate(factors, start=1))
    fields = np.array([row for row, term in rows if str(term) in FIELD_COMPONENTS], int)
    moments = np.array([row for row, term in rows if str(Term(term.powers)) in MOMENTS], int)
    matrices = [matrix.astype(np.float32) for matrix in matrices]

    def correct_means(means: np.ndarray, points: np.ndarray) -> None:
        values = (points[:, fields] / roots).reshape(len(points), len(fields), *block)
        for matrix in reversed(matrices):
            values = np.moveaxis(np.tensordot(values, matrix, (-1, 1)), -1, 3)
        weighted = values.reshape(len(points), len(fields), len(roots)) * roots
        sums = (weighted @ points.swapaxes(1, 2))[:, :, moments]
        means[:, fields[:, None], moments] = means[:, moments, fields[:, None]] = sums

    return correct_means


@njit(cache=True, nogil=True, error_model="numpy")
def _gather_points(
    flat: np.ndarray,
    bases: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    roots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write 1 and each factor at every point of each volume, times sqrt(weight), to `out`."""
    for volume in range(len(bases)):
        for point in range(len(offsets)):
            out[volume, 0, point] = roots[point]
        for k in range(len(starts)):
            row, scale = out[volume, k + 1], scales[k]
            ahead = flat[starts[k] + bases[volume] + steps[k] :]
            if steps[k]:
                behind = flat[starts[k] + bases[volume] - steps[k] :]
                for point in range(len(offsets)):
                    change = ahead[offsets[point]] - behind[offsets[point]]
                    row[point] = change * scale * roots[point]
            else:
                for point in range(len(offsets)):
                    row[point] = ahead[offsets[point]] * scale * roots[point]
