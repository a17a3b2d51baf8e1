"""The trust test: whether the rows as measured support a sparse model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import sqrt

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, stdtrit

from closures.runtime.validation import Positive, validated_dataclass
from closures.sparse.factor import Factor
from closures.sparse.terms import Term

# A deviation is significant beyond this many standard errors.
SIGNIFICANCE = 3.0
# The factor by which an estimate of the noise level may be too low.
_NOISE_MARGIN = 1.25


@dataclass(frozen=True)
class Evidence:
    """The rows on which a model is tested, without any augmentation.

    Attributes:
        lab: All rows, with the columns of the model's library.
        subsets: The same regression on parts of the data or at other window widths. Each key
            completes the phrase "changes by 40% ...", as in "on the first half in t".
        noise_residual: The |residual| / |target| that noise alone would leave in `lab`. If it is
            unknown, there is no test of the excess residual.
        independent_rows: The effective number of rows in `lab`, if its rows share their noise.
        tolerated_error: For coefficients that other evidence fixes, such as a symmetry: a change
            does not count if it alters the fit by less than this fraction of the target.
    """

    lab: Factor
    subsets: Mapping[str, Factor] = field(default_factory=dict)
    noise_residual: float | None = None
    independent_rows: float | None = None
    tolerated_error: float = 0.0


@dataclass(frozen=True)
class Verdict:
    """The result of a `TrustTest`, as plain values.

    Attributes:
        reason: One line on why the model is not trusted. It is empty for a trusted model.
        drift: The largest relative change of a coefficient in a refit, beyond sampling error.
        excess_residual: The part of a refit's |residual| / |target| that noise does not explain.
        noise_residual: That of the evidence.
        intervals: The 95% interval (low, high) of each coefficient, by the text of its term.
    """

    reason: str = ""
    drift: float | None = None
    excess_residual: float | None = None
    noise_residual: float | None = None
    intervals: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def trusted(self) -> bool:
        return not self.reason

    def reject(self, reason: str) -> Verdict:
        """Return the verdict with `reason`, unless it has one already."""
        return replace(self, reason=self.reason or reason)


@validated_dataclass
class TrustTest:
    """A model is trusted if it fits to within the noise, with coefficients that are stable.

    Attributes:
        max_residual: The limit of |residual| / |target|.
        max_excess: The limit of the excess residual, which allows for a solver's error.
        max_drift: The limit of the drift.
        max_uncertainty: The limit of a coefficient's relative sampling error, at 95%.
        solver_error: Where the solver's error is estimated from the grid, the excess residual
            that is allowed in any case.
        max_hidden: Where omitted terms are probed, the limit of one that noise could hide,
            relative to the target.
        max_interval: There too, the limit of an interval's half-width relative to its coefficient.
    """

    max_residual: Positive = 0.3
    max_excess: Positive = 0.06
    max_drift: Positive = 0.5
    max_uncertainty: Positive = 0.5
    solver_error: Positive = 0.005
    max_hidden: Positive = 0.09
    max_interval: Positive = 0.3

    def __call__(
        self,
        library: Sequence[Term],
        coefficients: Float[np.ndarray, " columns"],
        evidence: Evidence,
    ) -> Verdict:
        """Test the non-zero `coefficients`, which may have been fitted to other rows."""
        lab, noise = evidence.lab, evidence.noise_residual
        row_count = lab.rows if evidence.independent_rows is None else evidence.independent_rows
        residual = float(lab.compute_relative_residual(coefficients))
        support = coefficients != 0
        # Whether the terms are complete is a question of the best fit that they allow.
        least_residual = abs(float(lab.restrict(support).r[-1, -1])) / float(lab.norms[-1] or 1.0)
        excess = (
            None if noise is None else compute_excess_residual(least_residual, noise, row_count)
        )
        if not support.any():
            return Verdict("No term explains the left side.", None, excess, noise)

        terms, values = list(compress(library, support)), coefficients[support]
        regressions = {"in a refit to the rows as measured": lab, **evidence.subsets}
        factors = [factor.restrict(support) for factor in regressions.values()]
        freedoms = np.array([[row_count * f.rows / lab.rows - len(terms)] for f in factors])
        refitted, errors = _refit(factors, freedoms) / np.abs(values)
        changes = np.abs(refitted - np.sign(values))
        quantiles = stdtrit(freedoms.clip(min=1), [ndtr(SIGNIFICANCE), 0.975])
        uncertainties = _estimate_spread(changes, errors) * quantiles[0, 1]
        # The relative change of each coefficient that alters the fit by the tolerated error.
        sizes = np.abs(values) * [factor.norms[:-1] for factor in factors]
        tolerated = evidence.tolerated_error * lab.norms[-1] / sizes.clip(min=1e-300)
        drifts = (changes - quantiles[:, :1] * errors).clip(min=0) * (changes > tolerated)
        sampling_errors = errors[0] * quantiles[0, 1]
        is_uncertain = sampling_errors > tolerated[0].clip(min=self.max_uncertainty)
        half_widths = uncertainties * np.abs(values)
        bounds = np.transpose([values - half_widths, values + half_widths]).tolist()
        intervals = dict(zip(map(str, terms), bounds, strict=True))

        subset, term = np.unravel_index(drifts.argmax(), drifts.shape)
        reason = ""
        if residual >= self.max_residual:
            reason = f"The residual is {residual:.2g}, and the limit is {self.max_residual:g}."
        elif excess is not None and excess > self.max_excess:
            reason = (
                f"A term is missing: the residual beyond the noise is {excess:.2g}, and the limit "
                f"is {self.max_excess:.2g}."
            )
        elif drifts.max() > self.max_drift:
            reason = (
                f"The coefficient of {terms[term]} changes by {changes[subset, term]:.0%} "
                f"{list(regressions)[subset]}."
            )
        elif is_uncertain.any():
            index = (sampling_errors * is_uncertain).argmax()
            percentage = f"{sampling_errors[index]:.0%}"
            reason = f"The data fix the coefficient of {terms[index]} only to within {percentage}."
        return Verdict(reason, float(drifts.max()), excess, noise, intervals)


def compute_excess_residual(residual: float, noise_residual: float, row_count: float) -> float:
    """Return the part of `residual` beyond the most that noise leaves in `row_count` rows."""
    bound = _NOISE_MARGIN * noise_residual * (1 + SIGNIFICANCE / sqrt(2 * row_count))
    return sqrt(max(residual**2 - bound**2, 0.0))


def _refit(
    factors: Sequence[Factor], freedoms: Float[np.ndarray, "fits 1"]
) -> Float[np.ndarray, "2 fits columns"]:
    """Return the least-squares coefficients, and their errors at those degrees of freedom.

    A column that the rows do not determine gets a large error.
    """
    r = np.array([factor.r for factor in factors])
    norms = np.sqrt(np.square(r).sum(axis=1))
    norms[norms == 0] = 1
    r /= norms[:, None]
    diagonal = np.einsum("fii->fi", r)
    diagonal[np.abs(diagonal) < 1e-12] = 1e-12
    inverse = np.linalg.inv(r[:, :-1, :-1])
    deviations = np.abs(diagonal[:, -1:]).clip(min=1e-9) / np.sqrt(freedoms.clip(min=1e-18))
    fits = [
        (inverse @ r[:, :-1, -1:])[..., 0],
        deviations * np.sqrt(np.square(inverse).sum(axis=2)),
    ]
    return np.multiply(fits, norms[:, -1:] / norms[:, :-1])


def _estimate_spread(
    changes: Float[np.ndarray, "fits terms"], errors: Float[np.ndarray, "fits terms"]
) -> Float[np.ndarray, " terms"]:
    """Return the larger of the first fit's standard error and the scatter of the refits.

    The change on a half of the data has the variance of the fit to all of it, as in balanced
    repeated replication. A subset that says less about a term than a half is scaled down.
    """
    scatter = np.square(changes * np.minimum(1, sqrt(2) * errors[0] / errors)).mean(axis=0)
    return np.maximum(errors[0], np.sqrt(scatter))
