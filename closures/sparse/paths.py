"""Rules that turn one regression into a sequence of sparser and sparser models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field
from scipy.linalg.lapack import dtrtri

from closures.runtime.validation import Count, NonNegative, Positive, validated_dataclass
from closures.sparse import kernels
from closures.sparse.factor import Factor

Path = Callable[[Factor], Float[np.ndarray, "models columns"]]
"""Gives each model's coefficients, in the data's units and exactly zero for absent terms."""

# A useless term lowers the squared residual by under 16 / rows of it, at four sigma.
_CHANCE = 16
Scaling = Literal["relative", "columns", "none"]
IterationLimit = Annotated[Count, Field(le=10_000)]


@validated_dataclass
class Elimination:
    """Backward elimination, giving one model of each size from no term to all.

    The rule of arXiv:2506.14048 removes the term with the least |coefficient| times standard
    deviation. Collinear columns defeat it, since their coefficients are large and cancel. So a
    term whose loss raises the squared residual by less than the fraction `negligible`, or than
    chance explains, is removed first. Zero gives the paper's rule; infinity ranks by that alone.
    `ridge`, relative to each column's norm, keeps exactly dependent columns solvable.
    """

    negligible: Annotated[float, Field(ge=0, allow_inf_nan=True)] = 0.01
    ridge: Positive = 1e-6

    def __call__(self, factor: Factor) -> Float[np.ndarray, "models columns"]:
        norms = _replace_zeros(factor.norms)
        unit = factor.scale(norms)
        # The slope makes the later of two identical columns go, in every fold alike.
        r = unit.with_ridge(self.ridge * np.linspace(1.0, 1.1, factor.columns)).r
        path = kernels.eliminate(
            np.ascontiguousarray(dtrtri(r[:-1, :-1])[0]),
            r[:-1, -1].copy(),
            max(r[-1, -1] ** 2, self.ridge**2),
            unit.spreads[:-1],
            max(self.negligible, _CHANCE / factor.rows) if self.negligible else 0.0,
        )
        return path * (norms[-1] / norms[:-1])


@dataclass(frozen=True)
class Thresholded:
    """The result of sequential thresholding. `fitted_on` is the support of the last solve."""

    support: Bool[np.ndarray, " columns"]
    fitted_on: Bool[np.ndarray, " columns"]
    iterations: int
    converged: bool


@validated_dataclass
class Thresholding:
    """Sequentially thresholded least squares, giving one refitted model per threshold.

    `scaling` says what a threshold is compared with: `relative` scales columns and target to
    unit norm, so units do not matter; `columns` and `none` are pysindy's STLSQ with and without
    `normalize_columns`. `alpha` is the ridge penalty on the scaled coefficients. With `positive`,
    negative coefficients count as below any threshold.
    """

    thresholds: Annotated[Sequence[NonNegative], Field(min_length=1, max_length=10_000)] = field(
        default_factory=lambda: np.geomspace(1e-4, 1, 50).tolist()
    )
    alpha: NonNegative = 1e-6
    max_iter: IterationLimit = 20
    scaling: Scaling = "relative"
    positive: bool = False

    def compute_divisors(self, factor: Factor) -> Float[np.ndarray, " columns+1"]:
        scaled = {"relative": factor.columns + 1, "columns": factor.columns, "none": 0}
        is_scaled = np.arange(factor.columns + 1) < scaled[self.scaling]
        return np.where(is_scaled, _replace_zeros(factor.norms), 1.0)

    def apply_thresholds(self, factor: Factor) -> list[Thresholded]:
        scaled = factor.scale(self.compute_divisors(factor))
        # Without any ridge, a dependent column would divide by zero.
        r = scaled.with_ridge(
            np.maximum(self.alpha**0.5, 1e-14 * _replace_zeros(scaled.norms[:-1]))
        ).r
        return [self._iterate(r, threshold) for threshold in self.thresholds]

    def __call__(self, factor: Factor) -> Float[np.ndarray, "models columns"]:
        return np.stack(
            [factor.solve(outcome.support) for outcome in self.apply_thresholds(factor)]
        )

    def _iterate(self, r: np.ndarray, threshold: float) -> Thresholded:
        support = np.ones(len(r) - 1, bool)
        for iteration in range(1, self.max_iter + 1):
            fitted_on = support.copy()
            coefficients = kernels.back_substitute(r)
            large = (coefficients if self.positive else np.abs(coefficients)) >= threshold
            support[fitted_on] = large
            if large.all() or not large.any():
                return Thresholded(support, fitted_on, iteration, converged=True)
            r = kernels.restrict(r, np.flatnonzero(large))
        return Thresholded(support, fitted_on, self.max_iter, converged=False)


def _replace_zeros(norms: np.ndarray) -> np.ndarray:
    return np.where(norms > 0, norms, 1.0)
