"""Fit a polynomial closure by sparse regression."""

from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from closures.data.loaders import Batch
from closures.models.base import BaseClosure
from closures.models.polynomial import Polynomial
from closures.runtime.validation import validate_arguments
from closures.sparse.factor import FoldCount, Folds
from closures.sparse.layer import STLS
from closures.sparse.paths import Elimination
from closures.sparse.selection import CrossValidation
from closures.sparse.trust import TrustTest
from closures.training.closure_module import ClosureModule
from closures.training.evidence import EvidenceAccumulator
from closures.training.single_pass import FoldAccumulator, gather_from_ranks

_DEFAULT_SELECTION = CrossValidation(Elimination(negligible=0.01), price=0.01)


class RegressionModule(ClosureModule):
    """Selects and solves the terms of a `Polynomial` in one pass.

    Validation scores a fit without the validation snapshots. The final fit includes them.

    Args:
        layer: solves for the coefficients of the selected terms.
        selection: narrows the library by cross-validation over `folds`. With None, the
            threshold of `layer` selects from the whole library.
        optimizer: a pysindy optimizer that replaces both, and is given the rows unreduced.
        trust: the test that gives each formula its verdict.
    """

    fit_methods = ("regression",)
    closure: Polynomial

    @validate_arguments
    def __init__(
        self,
        closure: Any,
        layer: STLS | None = None,
        selection: CrossValidation | None = _DEFAULT_SELECTION,
        optimizer: Any = None,
        folds: FoldCount = 10,
        trust: TrustTest | None = None,
    ) -> None:
        super().__init__(closure)
        self.layer, self.selection = layer or STLS(threshold=0.0), selection
        self.pysindy_optimizer, self.fold_count = optimizer, folds
        self.trust = trust or TrustTest()
        self._unrefitted_coefficients: torch.Tensor | None = None

    def on_train_start(self) -> None:
        super().on_train_start()
        # Both are keyed by (output, whether the rows are from validation snapshots).
        self._accumulator = FoldAccumulator[tuple[str, bool]](self.fold_count)
        self._evidence = EvidenceAccumulator(self.closure)
        self._rows: list[tuple[tuple[str, bool], np.ndarray, np.ndarray]] = []

    def accumulate(self, batch: Batch) -> None:
        batch, closure = self.select_outputs(batch), self.closure
        library = closure.compute_library(closure.encode(batch["inputs"]).double()).T
        self._evidence.add(batch, library)
        samples = batch.get("sample", torch.arange(len(library), device=self.device))
        is_validation = batch.get("is_validation", samples < 0)
        for name, targets, weights in zip(
            closure.outputs, batch["targets"].double(), batch["weights"], strict=True
        ):
            for flag in (False, True):
                mask = (weights > 0) & (is_validation == flag)
                columns, target, sample = (
                    x[mask].cpu().numpy() for x in (library, targets, samples)
                )
                self._accumulator.add((name, flag), columns, target, sample)
                if self.pysindy_optimizer is not None:
                    self._rows.append(((name, flag), columns, target))

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._unrefitted_coefficients = self._fit_outputs(include_validation=False)

    def get_validated_closure(self) -> BaseClosure:
        if self._unrefitted_coefficients is None:
            return self.closure
        closure = deepcopy(self.closure)
        closure.coefficients.copy_(self._unrefitted_coefficients)
        return closure

    def solve(self) -> None:
        self.closure.coefficients.copy_(self._fit_outputs(include_validation=True))
        self._rows = []
        for name, terms in self.closure.get_terms().items():
            self.details.setdefault(name, {}).update(
                terms={str(term): coefficient for term, coefficient in terms.items()},
                velocity_terms=sum(any(f[0] == "v" for f in term.factors) for term in terms),
            )
        coefficients = self.closure.coefficients
        for name, evidence in self._evidence.build_evidence(coefficients).items():
            values = coefficients[self.closure.outputs.index(name)].numpy(force=True)
            self.details[name]["verdict"] = asdict(self.trust(self.closure.terms, values, evidence))
            self.details[name]["lab_residual"] = float(
                evidence.lab.compute_relative_residual(values)
            )

    def _fit_outputs(self, include_validation: bool) -> torch.Tensor:
        if self.pysindy_optimizer is not None:
            return self._fit_by_pysindy(include_validation)
        folds = self._accumulator.merge_ranks()
        for name in self.closure.outputs if include_validation else ():
            folds[name, False].merge(folds[name, True])
        return torch.stack([self._fit_by_layer(x, folds[x, False]) for x in self.closure.outputs])

    def _fit_by_layer(self, name: str, folds: Folds) -> torch.Tensor:
        details = self.details[name] = {}
        candidates = np.ones(len(self.closure.terms), bool)
        if self.selection is not None:
            selected = self.selection(folds)
            candidates, details["path"] = selected.support, selected.summarise_path()
        # The rows of the factor pose the same least-squares problem as those of the data.
        r = torch.from_numpy(folds.merge_folds().r)
        solution = self.layer(r[:, :-1] * torch.from_numpy(candidates), r[:, -1])
        details.update(converged=solution.converged, status=solution.status)
        return solution.coefficients

    def _fit_by_pysindy(self, include_validation: bool) -> torch.Tensor:
        rows, coefficients = [row for part in gather_from_ranks(self._rows) for row in part], []
        for name in self.closure.outputs:
            own = [row for row in rows if row[0] in ((name, False), (name, include_validation))]
            columns, target = (np.concatenate([row[k] for row in own]) for k in (1, 2))
            coefficients.append(
                np.ravel(self.pysindy_optimizer.fit(columns, target[:, None]).coef_)
            )
        return torch.from_numpy(np.stack(coefficients))
