"""Choose the size of a model by cross-validation."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float

from closures.runtime.validation import NonNegative, validated_dataclass
from closures.sparse.factor import Folds
from closures.sparse.paths import Elimination, Path

# The square of float32 rounding, below which errors do not distinguish models.
_FVU_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Selection:
    """Every model along a path, fold by fold, and the one at the knee.

    `fvu` is the held-out mean squared error over the variance of the target, so an offset
    counts as error. `coefficients` are the chosen terms refitted on all rows.
    """

    supports: Bool[np.ndarray, "folds models columns"]
    fvu: Float[np.ndarray, "folds models"]
    chosen: int
    coefficients: Float[np.ndarray, " columns"]

    @property
    def support(self) -> Bool[np.ndarray, " columns"]:
        return self.coefficients != 0

    def summarise_path(self) -> dict[str, list[float] | int]:
        """Error against size, as plain values for checkpoints and figures."""
        return {
            "size": self.supports.sum(axis=2).mean(axis=0).tolist(),
            "fvu": self.fvu.mean(axis=0).tolist(),
            "fvu_low": self.fvu.min(axis=0).tolist(),
            "fvu_high": self.fvu.max(axis=0).tolist(),
            "form_variance": compute_form_variance(self.supports).tolist(),
            "chosen": self.chosen,
        }


def compute_form_variance(
    supports: Bool[np.ndarray, "folds models columns"],
) -> Float[np.ndarray, " models"]:
    """Sum over terms of the spread of their inclusion over folds; zero where all folds agree."""
    fraction = supports.mean(axis=0)
    return np.sqrt(fraction * (1 - fraction)).sum(axis=1)


@validated_dataclass
class CrossValidation:
    """Run `path` on every fold and take the model at the knee of error against size.

    The knee minimises ln FVU + `price` * terms, so each term must remove about that fraction of
    the remaining error. A model on which the folds disagree is penalised as two more terms.
    """

    path: Path = field(default_factory=Elimination)
    price: NonNegative = 0.1

    def __call__(self, folds: Folds) -> Selection:
        splits = folds.make_splits()
        pooled = splits[0][0] + splits[0][1]
        variance = pooled.spreads[-1] ** 2 or 1.0
        supports, fvu = [], []
        for training, held_out in splits:
            models = self.path(training)
            supports.append(models != 0)
            fvu.append(held_out.compute_squared_error(models) / (held_out.rows * variance))
        included, errors = np.stack(supports), np.stack(fvu)

        term_counts = included.sum(axis=2).mean(axis=0) + 2 * (compute_form_variance(included) > 0)
        chosen = int(np.argmin(np.log(errors.mean(axis=0) + _FVU_FLOOR) + self.price * term_counts))
        forms, votes = np.unique(included[:, chosen], axis=0, return_counts=True)
        return Selection(included, errors, chosen, pooled.solve(forms[votes.argmax()]))
