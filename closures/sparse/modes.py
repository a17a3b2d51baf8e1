"""A weak-form regression in the Fourier modes that hold signal, weighted by their noise."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg.lapack import dgeqrf

from closures.sparse.factor import Factor, NoisyRegression
from closures.sparse.lattice import LatticeAxis, RowLattice
from closures.sparse.terms import Term

_MIN_MODE_COUNT = 60
# The mean chi^2 per mode that the noise model is expected to reach.
MAX_REDUCED_CHI_SQUARED = 1.3
_FLOOR_FRACTIONS = np.geomspace(1e-6, 1, 19)

Modulation = Callable[[LatticeAxis], Float[np.ndarray, "functions windows"]]
"""Gives the values of some functions at the windows of an axis."""


class ModalRegression:
    """The regression of `target` on `library` in the runs of `lattices`.

    Attributes:
        weights: Of each mode; see `reweight`.
        squared_wavenumbers: (k h)^2 of each mode along each axis, for the grid spacing h.
        floor: The variance of the error that is not noise, in each mode before its weight.
    """

    def __init__(
        self, lattices: Sequence[RowLattice], target: Term, library: Sequence[Term]
    ) -> None:
        terms, names = (*library, target), [name for name, _ in target.powers]
        min_count = -(-max(_MIN_MODE_COUNT, 2 * len(terms)) // len(lattices))
        self._runs = [
            (run, run.find_signal_modes(names, min_count), run.compute_unbiased_rows(terms))
            for run in lattices
        ]
        self._modes = np.vstack([run.transform(rows)[i] for run, i, rows in self._runs]).T
        self._noise = [run.propagate_noise(terms, i) for run, i, _ in self._runs]
        wavenumbers = [run.squared_wavenumbers[:, i] for run, i, _ in self._runs]
        self.squared_wavenumbers = np.hstack(wavenumbers)
        self.axis_names = [axis.name for axis in lattices[0].axes]
        self.weights, self.floor = np.ones(self._modes.shape[1]), 0.0

    @property
    def columns(self) -> Float[np.ndarray, "columns+1 modes"]:
        """The weighted modes of the library and then the target."""
        return self._modes * self.weights

    def compute_covariances(self, model: np.ndarray) -> Float[np.ndarray, "columns+1 modes"]:
        """Return the covariance of each column's noise with that of fit - target, unweighted."""
        combination = np.append(model, -1.0)
        return np.hstack([sum(part.project(combination) for part in run) for run in self._noise])

    def reweight(self, model: Float[np.ndarray, " columns"]) -> None:
        """Weight each mode by the inverse of the error that is expected for `model`.

        That is its noise, and the least `floor` with which the noise explains most residuals.
        """
        combination = np.append(model, -1.0)
        variances = (combination @ self.compute_covariances(model)).clip(min=0)
        squares = np.square(combination @ self._modes)
        floors = max(squares.mean(), variances.mean()) * _FLOOR_FRACTIONS
        if floors[0]:
            chi_squared = np.minimum(squares / (variances + floors[:, None]), 9).mean(axis=1)
            self.floor = float(floors[np.argmax(chi_squared <= MAX_REDUCED_CHI_SQUARED)])
            self.weights = (variances + self.floor) ** -0.5

    def suppress_short_waves(self) -> None:
        """Weight the modes for a first selection, when no model says yet what their noise is.

        Waves that are shorter than the target's hold the noise of the highest derivatives.
        """
        noise = -self.compute_covariances(np.zeros(len(self._modes) - 1))[-1]
        powers = (np.square(self._modes[-1]) - 4 * noise).clip(min=0)
        squares = self.squared_wavenumbers[:-1].sum(axis=0)
        if typical := powers @ squares / (powers.sum() or 1.0):
            self.weights = 1 / (1 + squares / (2 * typical)) ** 2

    def build_regression(self) -> NoisyRegression:
        gram, start = np.zeros(()), 0
        for (_, indices, _), parts in zip(self._runs, self._noise, strict=True):
            squares = self.weights[start : start + len(indices)] ** 2
            gram, start = (
                gram + sum(part.sum_modes(squares) for part in parts),
                start + len(indices),
            )
        return NoisyRegression(_factorise(self.columns), gram)

    def estimate_truncation_error(self) -> float:
        """Return (k h)^2 / 6 in the target: the relative error of a second-order scheme."""
        powers = np.square(self._modes[-1] * self.weights)
        mean_square = powers @ self.squared_wavenumbers.sum(axis=0) ** 2 / (powers.sum() or 1.0)
        return float(mean_square**0.5 / 6)

    def modulate(
        self, support: Bool[np.ndarray, " columns"], axis: int, modulation: Modulation
    ) -> Float[np.ndarray, "functions*support modes"]:
        """Return the weighted modes of the columns in `support`, times functions along `axis`."""
        parts = []
        for run, indices, rows in self._runs:
            functions = modulation(run.axes[axis])[:, None, run.indices[axis]]
            products = functions * rows[:-1][support]
            parts.append(run.transform(products.reshape(-1, rows.shape[1]))[indices])
        return np.vstack(parts).T * self.weights

    def build_subsets(
        self, support: Bool[np.ndarray, " columns"], is_free: Bool[np.ndarray, " columns"]
    ) -> dict[str, Factor]:
        """Return the regression on `support` in each half of the windows and of the wavelengths.

        The columns of `is_free` are fitted too. A half along an axis is posed on all modes, with
        the terms of the other half as further free columns.
        """
        columns, count, subsets = self.columns, int(support.sum()), {}
        free, own, target = columns[:-1][is_free], columns[:-1][support], columns[-1:]
        for axis, name in enumerate(self.axis_names):
            first = self.modulate(support, axis, _mask_first_half)
            r = _factorise(np.vstack([free, own - first, first, target])).r[
                len(free) :, len(free) :
            ]
            swapped = np.hstack([r[:, count:-1], r[:, :count], r[:, -1:]])
            for label, triangle in (("first", r), ("second", _factorise(swapped.T).r)):
                factor = Factor(triangle, np.zeros(len(r)), columns.shape[1])
                subsets[f"on the {label} half in {name}"] = factor.project_out_columns(count)
        order = self.squared_wavenumbers.sum(axis=0).argsort()
        powers = np.square(target[0, order]).cumsum()
        split, modes = np.searchsorted(powers, powers[-1] / 2) + 1, np.vstack([free, own, target])
        for label, indices in (("wide", order[:split]), ("narrow", order[split:])):
            factor = _factorise(modes[:, indices]).project_out_columns(len(free))
            subsets[f"under {label} test functions"] = factor
        return subsets


def _mask_first_half(axis: LatticeAxis) -> Float[np.ndarray, "1 windows"]:
    return np.arange(axis.count)[None] < axis.count // 2


def _factorise(columns: Float[np.ndarray, "columns+1 rows"]) -> Factor:
    size, row_count = columns.shape
    r = np.zeros((size, size))
    if row_count:
        r[:row_count] = dgeqrf(columns.T)[0][:size]
    return Factor(r * _build_upper_mask(size), np.zeros(size), row_count)


@cache
def _build_upper_mask(size: int) -> np.ndarray:
    return np.triu(np.ones((size, size)))
