"""Streaming reduction of the rows of a regression to one triangular matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from typing import Annotated

import numpy as np
from jaxtyping import Bool, Float, Int
from pydantic import Field
from scipy.linalg.lapack import dtpqrt, dtrtri

from closures.errors import RegressionError
from closures.runtime.validation import Integer, validate_arguments
from closures.sparse import kernels
from closures.sparse.terms import require_library_size

# Relative tolerance of linear dependence, just above the float32 rounding of simulation output.
DEPENDENT = 1e-6
FoldCount = Annotated[Integer, Field(ge=2, le=100)]


@dataclass(frozen=True, eq=False)
class Factor:
    """R of the QR decomposition of [columns | target], with the column sums and the row count."""

    r: Float[np.ndarray, "columns+1 columns+1"]
    sums: Float[np.ndarray, " columns+1"]
    rows: int

    @classmethod
    def empty(cls, columns: int) -> Factor:
        require_library_size(columns)
        return cls(np.zeros((columns + 1, columns + 1)), np.zeros(columns + 1), 0)

    @classmethod
    def from_rows(
        cls, columns: Float[np.ndarray, "rows columns"], target: Float[np.ndarray, " rows"]
    ) -> Factor:
        return cls.empty(columns.shape[1]).with_rows(columns, target)

    def with_rows(
        self, columns: Float[np.ndarray, "rows columns"], target: Float[np.ndarray, " rows"]
    ) -> Factor:
        block = np.empty((len(target), len(self.r)), order="F")
        block[:, :-1], block[:, -1] = columns, target
        sums = block.sum(axis=0)
        if not np.isfinite(sums).all():
            raise RegressionError("The rows hold NaN or infinite values. Repair the data.")
        return Factor(_stack(self.r, block), self.sums + sums, self.rows + len(block))

    def __add__(self, other: Factor) -> Factor:
        r = _stack(self.r, other.r, triangular=True)
        return Factor(r, self.sums + other.sums, self.rows + other.rows)

    @property
    def columns(self) -> int:
        return len(self.r) - 1

    @cached_property
    def norms(self) -> Float[np.ndarray, " columns+1"]:
        return np.linalg.norm(self.r, axis=0)

    @property
    def spreads(self) -> Float[np.ndarray, " columns+1"]:
        """Standard deviations. A constant column has its magnitude instead."""
        square = self.norms**2 / self.rows
        variance = square - (self.sums / self.rows) ** 2
        return np.sqrt(np.where(variance > DEPENDENT**2 * square, variance, square))

    def scale(self, divisors: Float[np.ndarray, " columns+1"]) -> Factor:
        return Factor(self.r / divisors, self.sums / divisors, self.rows)

    def with_ridge(self, weights: float | Float[np.ndarray, " columns"]) -> Factor:
        """The factor of the problem with the penalty sum (weight_j c_j)^2."""
        penalty = np.diag(np.append(np.broadcast_to(weights, self.columns), 0.0))
        return Factor(_stack(self.r, penalty, triangular=True), self.sums, self.rows)

    def restrict(self, support: Bool[np.ndarray, " columns"]) -> Factor:
        if support.all():
            return self
        r = kernels.restrict(self.r, np.flatnonzero(support))
        return Factor(r, self.sums[np.append(support, True)], self.rows)

    def project_out_columns(self, count: int) -> Factor:
        """Return the regression on the other columns, with the first `count` always fitted."""
        r = np.ascontiguousarray(self.r[count:, count:])
        return Factor(r, np.zeros(len(r)), self.rows)

    def find_independent(
        self, support: Bool[np.ndarray, " columns"] | None = None, tolerance: float = DEPENDENT
    ) -> Bool[np.ndarray, " columns"]:
        """The support without the columns that earlier ones span, to a relative `tolerance`."""
        kept = self.norms[:-1] > 0 if support is None else support & (self.norms[:-1] > 0)
        r = self.restrict(kept).r
        while True:
            spanned = np.abs(r.diagonal()[:-1]) <= tolerance * self.norms[:-1][kept]
            if not spanned.any():
                return kept
            # Only the first counts: the diagonal after a dependent column is meaningless.
            first = spanned.argmax()
            kept[np.flatnonzero(kept)[first]] = False
            r = kernels.restrict(r, np.delete(np.arange(len(spanned)), first))

    def solve(self, support: Bool[np.ndarray, " columns"]) -> Float[np.ndarray, " columns"]:
        """Least squares on the support. Columns outside it, or dependent, get zero."""
        kept = self.find_independent(support, tolerance=1e-12)
        coefficients = np.zeros(self.columns)
        coefficients[kept] = kernels.back_substitute(self.restrict(kept).r)
        return coefficients

    def compute_squared_error(
        self, coefficients: Float[np.ndarray, "*models columns"]
    ) -> Float[np.ndarray, "*models"]:
        return np.square(coefficients @ self.r[:, :-1].T - self.r[:, -1]).sum(axis=-1)

    def compute_relative_residual(
        self, coefficients: Float[np.ndarray, "*models columns"]
    ) -> Float[np.ndarray, "*models"]:
        """Return |target - fit| / |target|, which is 1 for a target of zeros."""
        error = np.sqrt(self.compute_squared_error(coefficients))
        return error / self.norms[-1] if self.norms[-1] else np.ones_like(error)


@dataclass(frozen=True, eq=False)
class NoisyRegression:
    """A regression, and the part of the Gram matrix of [columns | target] that is due to noise."""

    factor: Factor
    noise_gram: Float[np.ndarray, "columns+1 columns+1"] | None = None

    def compute_noise_residual(self, coefficients: Float[np.ndarray, " columns"]) -> float:
        """Return the |residual| / |target| that noise alone would leave, or 0 if it is unknown."""
        if self.noise_gram is None:
            return 0.0
        combination = np.append(coefficients, -1.0)
        variance = max(combination @ self.noise_gram @ combination, 0.0)
        return float(variance**0.5 / (self.factor.norms[-1] or 1.0))

    def restrict(self, support: Bool[np.ndarray, " columns"]) -> NoisyRegression:
        kept = np.append(support, True)
        gram = None if self.noise_gram is None else self.noise_gram[kept][:, kept]
        return NoisyRegression(self.factor.restrict(support), gram)

    def compute_noise_fractions(self) -> Float[np.ndarray, " columns"]:
        """Return the fraction that is noise of what each column has and the others lack."""
        if self.noise_gram is None:
            return np.zeros(self.factor.columns)
        inverse = dtrtri(self.factor.r[:-1, :-1])[0]
        duals = inverse @ inverse.T
        return ((duals @ self.noise_gram[:-1, :-1]) * duals).sum(axis=1) / duals.diagonal()

    def subtract_noise(self) -> Factor:
        """Return the factor of the Gram matrix without its noise, whose fits are not attenuated.

        Less is subtracted where that keeps the matrix positive definite, as in Fuller's estimator.
        """
        if self.noise_gram is None:
            return self.factor
        norms = np.where(self.factor.norms > 0, self.factor.norms, 1.0)
        r = self.factor.r / norms
        inverse = dtrtri(_stack(r, 1e-7 * np.eye(len(r)), triangular=True))[0]
        noise = inverse.T @ (self.noise_gram / np.outer(norms, norms)) @ inverse
        values, vectors = np.linalg.eigh(noise)
        largest = values[-1] / max(1 - 4 / self.factor.rows, 0.5)
        root = np.sqrt(1 - values.clip(min=0) / max(largest, 1))[:, None] * vectors.T
        return Factor(_stack(0 * r, root @ r) * norms, self.factor.sums, self.factor.rows)

    def solve(self, support: Bool[np.ndarray, " columns"]) -> Float[np.ndarray, " columns"]:
        """Fit the support, without the attenuation that noise in the columns causes."""
        coefficients = np.zeros(self.factor.columns)
        coefficients[support] = self.restrict(support).subtract_noise().solve(support[support])
        return coefficients


class Folds:
    """One factor of `columns` columns for each of `count` cross-validation folds."""

    @validate_arguments
    def __init__(self, columns: int, count: FoldCount = 10) -> None:
        self.factors = [Factor.empty(columns)] * count

    def add(
        self,
        columns: Float[np.ndarray, "rows columns"],
        target: Float[np.ndarray, " rows"],
        sample: Int[np.ndarray, " rows"],
    ) -> None:
        """Add rows. Row i joins fold `sample[i] % count`, so copies of a sample stay together."""
        fold = sample % len(self.factors)
        for k in np.unique(fold):
            self.factors[k] = self.factors[k].with_rows(columns[fold == k], target[fold == k])

    def merge(self, other: Folds) -> None:
        self.factors = [a + b for a, b in zip(self.factors, other.factors, strict=True)]

    def merge_folds(self) -> Factor:
        return reduce(Factor.__add__, self.factors)

    def make_splits(self) -> list[tuple[Factor, Factor]]:
        """(training, held-out) factors for each fold that has rows."""
        filled = [factor for factor in self.factors if factor.rows]
        if len(filled) < 2:
            raise RegressionError("Cross-validation needs at least two samples. Use more samples.")
        return list(zip(_sum_all_but_one(filled), filled, strict=True))


def _sum_all_but_one(factors: Sequence[Factor]) -> list[Factor]:
    before = list(accumulate(factors[:-1]))
    after = list(accumulate(factors[:0:-1]))[::-1]
    return [after[0], *(a + b for a, b in zip(before, after[1:], strict=False)), before[-1]]


def _stack(r: np.ndarray, block: np.ndarray, triangular: bool = False) -> np.ndarray:
    """R of the triangular `r` on top of `block`."""
    if not len(block):
        return r
    return np.ascontiguousarray(dtpqrt(len(r) if triangular else 0, min(16, len(r)), r, block)[0])
