"""Sequentially thresholded least squares as a differentiable layer."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from closures.runtime.validation import NonNegative, validate_arguments
from closures.sparse.factor import Factor
from closures.sparse.paths import IterationLimit, Scaling, Thresholding


@dataclass(frozen=True, eq=False)
class Solution:
    """The coefficients, with a status that says what to change if the fit failed."""

    coefficients: Float[Tensor, " columns"]
    support: Bool[Tensor, " columns"]
    iterations: int
    converged: bool
    status: str


class STLS(nn.Module):
    """Select terms without gradients, then solve for them in float64 with gradients.

    The gradient with respect to columns and target is exact wherever the support does not
    change. The output is piecewise constant in the threshold, which therefore has none.
    `Thresholding` explains the settings; pysindy's STLSQ is `alpha=0.05, scaling="none"`.
    """

    @validate_arguments
    def __init__(
        self,
        threshold: NonNegative = 0.1,
        alpha: NonNegative = 1e-6,
        max_iter: IterationLimit = 20,
        scaling: Scaling = "relative",
        unbias: bool = True,
        positive: bool = False,
    ) -> None:
        super().__init__()
        self.rule = Thresholding([threshold], alpha, max_iter, scaling, positive)
        self.unbias = unbias

    def forward(
        self, columns: Float[Tensor, "rows columns"], target: Float[Tensor, " rows"]
    ) -> Solution:
        dtype, columns, target = columns.dtype, columns.double(), target.double()
        factor = Factor.from_rows(columns.numpy(force=True), target.numpy(force=True))
        (outcome,) = self.rule.apply_thresholds(factor)
        support = outcome.support
        if self.rule.scaling == "relative":
            support = factor.find_independent(support)
        fitted = support if self.unbias else outcome.fitted_on
        coefficients = columns.new_zeros(columns.shape[1])
        if support.any():
            coefficients[fitted] = self._solve(columns[:, fitted], target, factor, fitted)
        mask = torch.from_numpy(support).to(columns.device)

        if not outcome.converged:
            status = f"still removing terms after {outcome.iterations} iterations; raise max_iter"
        elif not support.any():
            status = "every term fell below the threshold; lower it"
        else:
            status = "converged"
        coefficients = (coefficients * mask).to(dtype)
        return Solution(coefficients, mask, outcome.iterations, outcome.converged, status)

    def _solve(self, columns: Tensor, target: Tensor, factor: Factor, fitted: np.ndarray) -> Tensor:
        scale = columns.new_ones(columns.shape[1])
        if self.rule.scaling != "none":
            norms = columns.norm(dim=0)
            scale = torch.where(norms > 0, norms, scale)
        columns = columns / scale
        if not self.unbias and self.rule.alpha > 0:
            columns = torch.cat(
                [columns, torch.diag(torch.ones_like(scale)) * self.rule.alpha**0.5]
            )
            target = torch.cat([target, torch.zeros_like(scale)])
        elif factor.find_independent(fitted, tolerance=1e-12).sum() < fitted.sum():
            return torch.linalg.pinv(columns) @ target / scale
        q, r = torch.linalg.qr(columns)
        return torch.linalg.solve_triangular(r, (target @ q)[:, None], upper=True)[:, 0] / scale
