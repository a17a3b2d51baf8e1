"""Fit a formula's exponents by gradient, through the sparse regression for its coefficients."""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from closures.data.loaders import Batch
from closures.models.rational import Rational
from closures.runtime.validation import validate_arguments
from closures.sparse.layer import STLS
from closures.training.closure_module import ClosureModule

_FINAL_ROW_COUNT, _FINAL_PASS_COUNT = 32_768, 5
# Errors below this fraction of the upstream pressure count as squares when reweighting.
_SMALL_ERROR = 0.05


class STLSModule(ClosureModule):
    """On each batch `layer` solves for the coefficients, and the loss flows back through it.

    For the absolute loss, rows are weighted by the inverse of their previous error. At the end
    of an epoch the coefficients are solved from its latest batches together.
    """

    fit_methods = ("stls",)
    closure: Rational

    @validate_arguments
    def __init__(self, closure: Any, layer: STLS | None = None, **settings: Any) -> None:
        defaults: Any = {"learning_rate": 0.1, "weight_decay": 0.0, "loss": "absolute"}
        super().__init__(closure, **defaults | settings)
        self.layer = layer or STLS(threshold=0.03, alpha=1e-4, unbias=False, positive=True)
        self._recent_rows: deque[tuple[Tensor, Tensor, Tensor]] = deque()

    def compute_training_outputs(self, batch: Batch) -> Tensor:
        rows = self.closure.encode(batch["inputs"]), batch["targets"], batch["weights"]
        self._recent_rows.append(rows)
        if (len(self._recent_rows) - 1) * batch["targets"].shape[-1] >= _FINAL_ROW_COUNT:
            self._recent_rows.popleft()
        return self._solve_coefficients(*rows)

    @torch.no_grad()
    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        super().on_train_batch_end(*args, **kwargs)
        if not (self.trainer.is_last_batch or self.trainer.should_stop):
            return
        rows = [torch.cat(parts, dim=-1) for parts in zip(*self._recent_rows, strict=True)]
        self._recent_rows.clear()
        for _ in range(_FINAL_PASS_COUNT):
            self._solve_coefficients(*rows)
        for name, (terms, _) in self.closure.compute_fractions().items():
            self.details[name]["terms"] = {f"N^{a:.4g} H^{b:.4g}": c for c, a, b in terms}

    def _solve_coefficients(self, features: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Update the closure's coefficients, and return its outputs with their gradients."""
        closure = self.closure
        library = closure.compute_library(features)
        if self.loss == "absolute":
            error = (closure.coefficients[:, None] @ library.detach())[:, 0] - targets
            weights = weights / error.abs().clamp_min(_SMALL_ERROR * closure.calibration.upstream.p)
        solutions = [
            self.layer((terms * root).T, target * root)
            for terms, target, root in zip(library, targets, weights.sqrt(), strict=True)
        ]
        coefficients = torch.stack([solution.coefficients for solution in solutions])
        closure.coefficients = coefficients.detach()
        for name, solution in zip(closure.outputs, solutions, strict=True):
            self.details[name] = {"converged": solution.converged, "status": solution.status}
        return (coefficients[:, None] @ library).transpose(0, 1)
