"""Choose among candidate models on the rows as measured."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Annotated, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field

from closures.runtime.validation import NonNegative, validated_dataclass
from closures.sparse.factor import Factor, NoisyRegression
from closures.sparse.subsets import extend_support, find_best_subsets
from closures.sparse.trust import compute_excess_residual

MAX_MODEL_TERMS = 40
# A term must lower chi^2 by this, plus the fraction of chi^2 that errors of the noise model can.
_MIN_CHI_SQUARED, _MIN_CHI_SQUARED_FRACTION = 20.0, 0.1
# A weak term must divide the residual by this factor; each further one by its square root.
_WEAK_TERM_FACTOR = 2.5
# Below this fraction of the target, a term cannot be told from the error of a good solver.
NEGLIGIBLE_RESIDUAL = 3e-4


class FitQuality(NamedTuple):
    """A model's number of terms, and its residual and noise residual relative to the target."""

    size: int
    residual: float
    noise_residual: float = 0.0

    @property
    def misfit(self) -> float:
        """The residual without the part that is expected from noise."""
        return max(self.residual**2 - self.noise_residual**2, 0) ** 0.5

    @classmethod
    def from_model(cls, regression: NoisyRegression, model: np.ndarray) -> "FitQuality":
        residual = float(regression.factor.compute_relative_residual(model))
        return cls(int(np.count_nonzero(model)), residual, regression.compute_noise_residual(model))


def is_significant(old: FitQuality, new: FitQuality, row_count: int) -> bool:
    """Return whether the terms that `new` adds lower chi^2 by more than chance can.

    Each residual is measured in its own model's noise, so a term gains nothing by cancelling the
    noise of another column.
    """
    systematic = max(new.residual**2 - new.noise_residual**2, NEGLIGIBLE_RESIDUAL**2 / row_count)
    before, after = (fit.residual**2 / (fit.noise_residual**2 + systematic) for fit in (old, new))
    threshold = _MIN_CHI_SQUARED / max(row_count - new.size, 1) + _MIN_CHI_SQUARED_FRACTION
    return before - after > threshold * (new.size - old.size)


def is_decisive(old: FitQuality, new: FitQuality, row_count: int) -> bool:
    """Return whether the terms that `new` adds, however weak, remove most of the misfit."""
    factor = _WEAK_TERM_FACTOR ** ((1 + new.size - old.size) / 2)
    is_noise = not compute_excess_residual(new.residual, new.noise_residual, row_count)
    return (
        old.misfit**2 - new.misfit**2 > NEGLIGIBLE_RESIDUAL**2
        and (is_noise or old.residual > factor * new.residual)
        and is_significant(old, new, row_count)
    )


@validated_dataclass
class Parsimony:
    """Selects among the best subsets of each size, whatever the data's units.

    A term must be significant against the noise. It must also lower the relative residual by
    `price`, or else remove most of the misfit that is left.

    With symmetries, the subsets are fitted with the rows of all mirrored frames and of those that
    move at one of `boosts` times the data's speed. Fits to the lab rows alone compete too, since
    the data may lack the symmetry. They can mimic a solver's numerical dissipation, so they are
    penalised by `asymmetry` for each term that the best symmetric model lacks, and for one at
    least. `boosts=[0]` keeps only the reflections, and `[]` nothing.
    """

    price: NonNegative = 0.004
    asymmetry: NonNegative = 0.05
    boosts: Annotated[tuple[NonNegative, ...], Field(max_length=20)] = (4.0, 8.0)

    def __call__(self, lab: Factor | NoisyRegression) -> Float[np.ndarray, " columns"]:
        """Return the best model for the lab rows alone."""
        regression = lab if isinstance(lab, NoisyRegression) else NoisyRegression(lab)
        model, candidates = self._search_subsets(regression)
        # Among collinear columns a subset can be missed at its own size and found within a larger.
        kept = candidates
        while 1 < kept.sum() < len(kept):
            narrowed = np.zeros(len(model))
            narrowed[kept] = self._search_subsets(regression.restrict(kept))[0]
            if kept is not candidates and (narrowed != 0).sum() == kept.sum():
                break
            model, kept = narrowed, narrowed != 0
        return model

    def _search_subsets(self, regression: NoisyRegression) -> tuple[np.ndarray, np.ndarray]:
        """Return the best model, and the mask of the columns of all candidates."""
        factor = regression.factor
        floor = abs(factor.r[-1, -1]) / (factor.norms[-1] or 1.0)
        best_model = np.zeros(factor.columns)
        best = FitQuality.from_model(regression, best_model)
        supports, candidates = find_best_subsets(regression.subtract_noise()), best_model != 0
        for support in islice(supports, 1, MAX_MODEL_TERMS + 1):
            model, candidates = regression.solve(support), candidates | support
            quality = FitQuality.from_model(regression, model)
            if self._is_better(best, quality, factor.rows):
                best_model, best = model, quality
            elif not self._is_better(best, quality._replace(residual=floor), factor.rows):
                break
        return best_model, candidates

    def _is_better(self, old: FitQuality, new: FitQuality, row_count: int) -> bool:
        if old.misfit - new.misfit > self.price * (new.size - old.size):
            return not new.noise_residual or is_significant(old, new, row_count)
        return is_decisive(old, new, row_count)

    def select_with_symmetry(
        self, lab: Factor, allowed: Bool[np.ndarray, " columns"], augmented: Sequence[Factor]
    ) -> tuple[Float[np.ndarray, " columns"], bool]:
        """The best model, and whether it is a symmetric one. `augmented` has `allowed` columns."""
        tracker, embedding = BestModelTracker(lab, self.price), np.eye(lab.columns)[allowed]
        for factor in augmented:
            supports = find_best_subsets(factor)
            tracker.update(factor.solve(support) @ embedding for support in supports)
        symmetric = tracker.best_model
        support = symmetric != 0

        def compute_penalty(model: np.ndarray) -> float:
            return self.asymmetry * max(1, int(np.count_nonzero(model[~support])))

        if tracker.floor + self.asymmetry < tracker.loss:
            tracker.update(map(lab.solve, extend_support(lab, support)), compute_penalty)
            tracker.update(map(lab.solve, find_best_subsets(lab)), compute_penalty)
        model = tracker.best_model
        supports = islice(extend_support(lab, model != 0), 2)
        fits = [lab.solve(columns) for columns in supports]
        old, new = (FitQuality.from_model(NoisyRegression(lab), fits[i]) for i in (0, -1))
        if is_decisive(old, new, lab.rows):
            model = fits[-1]
        return model, model is symmetric


class BestModelTracker:
    """Keeps the model of least lab residual + `price` * terms."""

    def __init__(self, lab: Factor, price: float) -> None:
        self.lab, self.price = lab, price
        self.best_model, self.loss = np.zeros(lab.columns), 1.0
        self.floor = abs(lab.r[-1, -1]) / (lab.norms[-1] or 1.0)

    def update(
        self,
        models: Iterable[np.ndarray],
        compute_penalty: Callable[[np.ndarray], float] = lambda _: 0,
    ) -> None:
        """`models` grow in size, so they are read only while a perfect fit could have less loss."""
        for model in islice(models, MAX_MODEL_TERMS + 1):
            cost = self.price * np.count_nonzero(model)
            if self.floor + cost >= self.loss:
                return
            loss = self.lab.compute_relative_residual(model) + cost + compute_penalty(model)
            if loss < self.loss:
                self.best_model, self.loss = model, float(loss)
