"""Modified sequential thresholding (arXiv:2007.02848) with the loss of arXiv:2312.05339."""

from typing import Annotated

import numpy as np
from jaxtyping import Float
from numba import njit
from pydantic import Field

from closures.runtime.validation import Integer, Positive, validated_dataclass
from closures.sparse.factor import Factor
from closures.sparse.kernels import back_substitute, restrict


@validated_dataclass
class MSTLS:
    """Tries `count` thresholds, evenly spaced in the logarithm from `lowest` to 1.

    At threshold s, a term stays while both its coefficient and its size relative to the target
    lie between s and 1 / s. The result therefore depends on the data's units.
    """

    lowest: Annotated[Positive, Field(le=1)] = 1e-6
    count: Annotated[Integer, Field(ge=2, le=10_000)] = 50

    def __call__(self, factor: Factor) -> Float[np.ndarray, " columns"]:
        """The model of least |G (w - w_ls)| / |G w_ls| + terms / columns, the first of equals."""
        models, full = self.compute_path(factor)
        fit = factor.r[:, :-1]
        distance = np.linalg.norm((models - full) @ fit.T, axis=1)
        loss = distance / (np.linalg.norm(fit @ full) or 1.0) + (models != 0).mean(axis=1)
        return models[loss.argmin()]

    def compute_path(
        self, factor: Factor
    ) -> tuple[Float[np.ndarray, "count columns"], Float[np.ndarray, " columns"]]:
        """The model at each threshold, and the least-squares one that they all start from."""
        # Only columns that would make the solve divide by rounding errors are left out.
        usable = factor.find_independent(tolerance=1e-12)
        models = np.zeros((self.count + 1, factor.columns))
        if usable.any() and factor.norms[-1]:
            ratios = factor.norms[-1] / factor.norms[:-1][usable]
            thresholds = self.lowest ** (1 - np.arange(-1, self.count) / (self.count - 1))
            thresholds[0] = 0
            models[:, usable] = _apply_thresholds(factor.restrict(usable).r, ratios, thresholds)
        return models[1:], models[0]


@njit(cache=True, nogil=True, error_model="numpy")
def _apply_thresholds(
    r: Float[np.ndarray, "columns+1 columns+1"],
    ratios: Float[np.ndarray, " columns"],
    thresholds: Float[np.ndarray, " models"],
) -> Float[np.ndarray, "models columns"]:
    """`thresholds` ascend, so the support after the first iteration only shrinks."""
    models = np.zeros((len(thresholds), len(ratios)))
    first_r, first_active = r, np.arange(len(ratios))
    full = back_substitute(r)
    first_margins = _compute_margins(full, ratios, first_active)
    for k, threshold in enumerate(thresholds):
        kept = np.flatnonzero(first_margins >= threshold)
        active, w = np.arange(len(ratios)), full
        if len(kept):
            if len(kept) < len(first_active):
                first_r = restrict(first_r, kept)
                first_active, first_margins = first_active[kept], first_margins[kept]
            r, active = first_r, first_active
        # An iteration that would remove every term is not taken.
        while len(kept):
            w = back_substitute(r)
            kept = np.flatnonzero(_compute_margins(w, ratios, active) >= threshold)
            if len(kept) in (0, len(active)):
                break
            r, active = restrict(r, kept), active[kept]
        for i in range(len(active)):
            models[k, active[i]] = w[i]
    return models


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_margins(w: np.ndarray, ratios: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Return the highest threshold at which each term is kept."""
    margins = np.empty(len(w))
    for i in range(len(w)):
        size, ratio = abs(w[i]), ratios[active[i]]
        margins[i] = min(size / max(1.0, ratio), min(1.0, ratio) / size)
    return margins
