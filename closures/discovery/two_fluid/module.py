"""Select each equation's terms by cross-validation, and test it on lab-frame rows."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from closures.discovery.two_fluid.batches import CheckBatch, FitPlan
from closures.discovery.two_fluid.evidence import CheckRows
from closures.discovery.two_fluid.fit_grid import FitConfig
from closures.discovery.two_fluid.problems import RegressionProblem, format_block
from closures.discovery.two_fluid.verdict import LabFrameTest
from closures.errors import InputError
from closures.runtime.resources import require_memory
from closures.runtime.threads import limit_blas_threads, map_in_threads
from closures.runtime.validation import Positive, validate_arguments
from closures.sparse.equation import Equation
from closures.sparse.factor import DEPENDENT, Factor, FoldCount, Folds
from closures.sparse.paths import Elimination
from closures.sparse.selection import CrossValidation
from closures.sparse.terms import Term
from closures.training.single_pass import FoldAccumulator, SinglePassModule, gather_from_ranks

_Key = tuple[FitConfig, str]


class _Selection(NamedTuple):
    coefficients: Float[np.ndarray, " columns"]
    details: dict[str, Any]
    curve: dict[str, Any]


@dataclass(frozen=True)
class FitResult:
    """The `equations` of one fit, with the curve of error against model size for each."""

    settings: dict[str, Any]
    equations: dict[str, Equation]
    curves: dict[str, dict[str, Any]]


class TwoFluidModule(SinglePassModule):
    """Fits the batches of `TwoFluidDataModule`. The defaults are those of `experiment=two_fluid`.

    Args:
        selection: selects each equation's terms from the factors of the folds.
        folds: the number of cross-validation folds.
        tolerance: the largest lab-frame residual of a trusted equation.
        disagreement: the largest mean relative change of a boosted equation's coefficients in a
            lab-frame refit. Boosts pull those of the derivatives towards 1 on any data.
        max_drift, max_excess: limits of `TrustTest`. The default of `max_excess` is 0.02 for
            consecutive steps of a PIC run, and that of `TrustTest` for other data.
    """

    @validate_arguments
    def __init__(
        self,
        selection: CrossValidation | None = None,
        folds: FoldCount = 10,
        tolerance: Positive = 0.3,
        disagreement: Positive = 0.03,
        max_drift: Positive = 0.25,
        max_excess: Positive | None = None,
    ) -> None:
        super().__init__()
        self.selection = selection or CrossValidation(Elimination(negligible=0.1), price=1.0)
        self.fold_count = folds
        self.test = LabFrameTest(tolerance, disagreement, max_drift, max_excess)
        self.results: list[FitResult] = []
        self._clear_rows()

    @property
    def equations(self) -> dict[str, Equation]:
        """The equations of the first fit, by name."""
        return self.results[0].equations

    def on_train_start(self) -> None:
        super().on_train_start()
        self._clear_rows()

    def accumulate(self, batch: Any) -> None:
        if not self._batch_count:
            self._require_memory(batch.plan)
        self._batch_count += 1
        if isinstance(batch, CheckBatch):
            self._check_batches.append(batch)
            return
        with limit_blas_threads():
            for fit, name, values, sample in batch.iterate_rows():
                self._accumulator.add((fit, name), values[:, :-1], values[:, -1], sample)

    def solve(self) -> None:
        folds = self._accumulator.merge_ranks()
        batches = list(chain.from_iterable(gather_from_ranks(self._check_batches)))
        batch_count = sum(gather_from_ranks(self._batch_count))
        self._clear_rows()
        if not batches or batch_count < batches[0].plan.batch_count:
            raise InputError(
                "The fit needs every batch. Unset fast_dev_run and limit_train_batches."
            )
        plan = batches[0].plan
        checks = {name: CheckRows(batches, name) for name in plan.problems}
        # A left side that is zero, as for pz in a cold plasma, has no equation.
        checks = {name: check for name, check in checks.items() if check.rows[:, -1].any()}
        self.results = [self._solve_fit(plan, folds, checks, fit) for fit in plan.fits]

    def build_record(self) -> dict[str, Any]:
        fits = [
            vars(result) | {"equations": {k: e.to_record() for k, e in result.equations.items()}}
            for result in self.results
        ]
        return {"kind": "equations", "trials": fits}

    def load_record(self, record: dict[str, Any]) -> None:
        self.results = []
        for fit in record["trials"]:
            equations = {name: Equation.from_record(e) for name, e in fit["equations"].items()}
            self.results.append(FitResult(**fit | {"equations": equations}))

    def _clear_rows(self) -> None:
        self._accumulator = FoldAccumulator[_Key](self.fold_count)
        self._check_batches: list[CheckBatch] = []
        self._batch_count = 0

    def _require_memory(self, plan: FitPlan) -> None:
        fits = {*plan.fits, *(fit.drop_boosts() for fit in plan.fits if fit.uses_lab)}
        entry_count = sum(len(problem.pairs) ** 2 for problem in plan.problems.values())
        require_memory(
            f"Cross-validation of {len(plan.fits)} fits",
            8 * entry_count * self.fold_count * len(fits),
            "Lower data.repeats or model.folds, or list fewer data.equations or data.vary values.",
        )

    def _solve_fit(
        self, plan: FitPlan, folds: dict[_Key, Folds], checks: dict[str, CheckRows], fit: FitConfig
    ) -> FitResult:
        selected = map_in_threads(partial(self._select_terms, plan, folds, fit), checks)
        selections = dict(zip(checks, selected, strict=True))
        # A mass that one equation refutes is wrong in all of them.
        errors = (checks[name].find_mass_error(x.coefficients) for name, x in selections.items())
        mass_ratio = next(filter(None, errors), None)
        equations = {
            name: self.test.build_equation(checks[name], x.coefficients, mass_ratio, x.details)
            for name, x in selections.items()
        }
        return FitResult(fit.to_dict(), equations, {k: x.curve for k, x in selections.items()})

    def _select_terms(
        self, plan: FitPlan, folds: dict[_Key, Folds], fit: FitConfig, name: str
    ) -> _Selection:
        problem, is_boosted = plan.problems[name], fit.boosts.copies > 0 and (fit, name) in folds
        fitted = copy(folds[fit if is_boosted else fit.drop_boosts(), name])
        if is_boosted and fit.uses_lab:
            fitted.merge(folds[fit.drop_boosts(), name])

        merged = fitted.merge_folds()
        constants = _find_constants(problem, merged)
        varying = np.array([constants.keys().isdisjoint(t.factors) for t in problem.library])
        if constants:
            fitted.factors = [factor.restrict(varying) for factor in fitted.factors]
        # Volumes overlap, so in a small run the folds have the same noise. The best of many
        # spurious terms then removes about this fraction of the error.
        chance = 2 * np.log(len(varying)) / plan.independent_count
        selected = replace(self.selection, price=max(self.selection.price, chance))(fitted)
        coefficients = np.zeros(len(varying))
        coefficients[varying] = selected.coefficients
        details = {
            "boosted": is_boosted,
            "rows": merged.rows,
            "library_size": int(varying.sum()),
            "constants": constants,
            "runner_up": _find_runner_up(problem.library, coefficients, varying, merged),
        }
        return _Selection(coefficients, details, selected.summarise_path())


def _find_constants(problem: RegressionProblem, factor: Factor) -> dict[str, float]:
    """Return the constant blocks, such as Bx in 1D, whose products would repeat other columns."""
    constants = {}
    for column, block in enumerate(problem.blocks, start=1):
        mean = factor.sums[column] / factor.rows
        square = factor.norms[column] ** 2 / factor.rows
        if square - mean**2 <= DEPENDENT**2 * square:
            constants[format_block(block)] = float(mean)
    return constants


def _find_runner_up(
    library: list[Term],
    coefficients: Float[np.ndarray, " columns"],
    candidates: Bool[np.ndarray, " columns"],
    factor: Factor,
) -> dict[str, Any] | None:
    """Return the unselected term that has the largest Pearson correlation with the residual."""
    weights = np.append(-coefficients, 1.0)
    covariance = (
        factor.r.T @ (factor.r @ weights) - factor.sums * (factor.sums @ weights) / factor.rows
    )
    scale = np.sqrt(max(covariance @ weights, 0.0) * factor.rows) * factor.spreads[:-1]
    unselected = np.flatnonzero(candidates & (coefficients == 0) & (scale > 0))
    if not len(unselected):
        return None
    correlations = covariance[unselected] / scale[unselected]
    best = np.abs(correlations).argmax()
    return {"term": str(library[unselected[best]]), "correlation": float(correlations[best])}
