"""The lab-frame evidence on which the trust test judges one equation."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from jaxtyping import Bool, Float

from closures.discovery.two_fluid.batches import CheckBatch
from closures.physics.moments import SPACETIME_AXES
from closures.sparse.factor import Factor
from closures.sparse.trust import Evidence

# The mass is refuted if separate coefficients for the thermal and the bulk flux differ by this
# fraction, and divide the residual by at least this gain.
_MASS_TOLERANCE, _MASS_GAIN = 0.1, 1.25


class CheckRows:
    """The rows of the equation `name` in all `batches`, at two window widths."""

    def __init__(self, batches: Sequence[CheckBatch], name: str) -> None:
        # The order of the samples does not depend on the number of ranks.
        order = np.argsort(np.concatenate([batch.sample for batch in batches]))
        self.plan, self.problem = batches[0].plan, batches[0].plan.problems[name]
        self.positions = np.concatenate([batch.positions for batch in batches])[order]
        self.rows, self.narrow_rows, self.bulk_fluxes = (
            np.concatenate(parts)[order]
            for parts in zip(*(batch.rows[name] for batch in batches), strict=True)
        )
        self.flux_columns = list(self.plan.bulk_fluxes[name])

    def build_evidence(self, support: Bool[np.ndarray, " columns"]) -> Evidence:
        """Return the evidence for the library's columns in `support`, and for no others."""
        columns = np.append(support, True)
        rows = self.rows[:, columns]
        lab, narrow = _factorize(rows), _factorize(self.narrow_rows[:, columns])
        subsets = {"in narrower windows": narrow}
        for axis, position in zip(SPACETIME_AXES, self.positions.T, strict=False):
            halves = np.array_split(np.argsort(position, kind="stable"), 2)
            for label, half in zip(("first", "second"), halves, strict=True):
                subsets[f"on the {label} half in {axis}"] = _factorize(rows[half])
        noise = estimate_noise_residual(lab, narrow, self.plan.check_width_ratio)
        return Evidence(lab, subsets, noise, min(self.plan.check_independent_count, len(rows)))

    def find_mass_error(self, coefficients: Float[np.ndarray, " columns"]) -> float | None:
        """Return the mass that the data implies over the stated one, if the two disagree.

        A flux that is built from P is P/m + n v u. A wrong m is absorbed by the flux's
        coefficient, except that the bulk part n v u then needs another coefficient.
        """
        columns = self.flux_columns
        flux, bulk = (x @ coefficients[columns] for x in (self.rows[:, columns], self.bulk_fluxes))
        if not bulk.any():
            return None
        is_other = np.append(coefficients != 0, True)
        is_other[columns] = False
        stated = _factorize(np.column_stack([flux, self.rows[:, is_other]]))
        free = _factorize(np.column_stack([flux - bulk, bulk, self.rows[:, is_other]]))
        if _compute_refit_residual(stated) < _MASS_GAIN * _compute_refit_residual(free):
            return None
        thermal_weight, bulk_weight = free.solve(np.ones(free.columns, bool))[:2]
        is_consistent = abs(bulk_weight - thermal_weight) <= _MASS_TOLERANCE * abs(thermal_weight)
        return None if is_consistent or not thermal_weight else float(bulk_weight / thermal_weight)


def estimate_noise_residual(wide: Factor, narrow: Factor, width_ratio: float) -> float | None:
    """Return the relative residual that noise leaves in `wide`, by Richardson extrapolation.

    Particle noise is correlated between cells, steps and moments, and most of it cancels in a
    true equation, so it cannot be estimated from the fields. What does not cancel falls at least
    as width^-2, while the residual of a missing term is independent of the width. The windows of
    `wide` are `width_ratio` times as wide as those of `narrow`.
    """
    if width_ratio <= 1:
        return None
    residual, narrow_residual = map(_compute_refit_residual, (wide, narrow))
    variance = max(narrow_residual**2 - residual**2, 0.0) / (width_ratio**4 - 1)
    return min(sqrt(variance), residual)


def _factorize(rows: Float[np.ndarray, "rows columns+1"]) -> Factor:
    return Factor.from_rows(rows[:, :-1], rows[:, -1])


def _compute_refit_residual(factor: Factor) -> float:
    return float(factor.compute_relative_residual(factor.solve(np.ones(factor.columns, bool))))
