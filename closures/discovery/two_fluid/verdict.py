"""The trust test of the sparse core, with the further conditions of the two-fluid equations."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from jaxtyping import Float

from closures.discovery.two_fluid.evidence import CheckRows
from closures.sparse.equation import Equation
from closures.sparse.trust import TrustTest

# Without boosts no error is masked, and a box's usual bias is about 0.1.
_LAB_DISAGREEMENT = 0.2
# Smooth windows match the scheme of a PIC code, so its steps need little allowance for its error.
_PIC_MAX_EXCESS = 0.02


@dataclass(frozen=True)
class LabFrameTest:
    """The limits of a trusted equation, as `TwoFluidModule` documents them."""

    tolerance: float
    disagreement: float
    max_drift: float
    max_excess: float | None

    def build_equation(
        self,
        check: CheckRows,
        coefficients: Float[np.ndarray, " columns"],
        mass_ratio: float | None,
        details: dict[str, Any],
    ) -> Equation:
        """Return the equation with its verdict. `mass_ratio` is from `find_mass_error`."""
        test = TrustTest(max_residual=self.tolerance, max_drift=self.max_drift)
        if self.max_excess or check.plan.has_pic_steps:
            test = replace(test, max_excess=self.max_excess or _PIC_MAX_EXCESS)
        support = coefficients != 0
        terms, values = list(compress(check.problem.library, support)), coefficients[support]
        evidence = check.build_evidence(support)
        verdict = test(terms, values, evidence)
        if mass_ratio is not None and check.flux_columns:
            reason = f"P fits a mass of {mass_ratio:.2g} times the species' mass. Check data.mass."
            verdict = replace(verdict, reason=reason)

        refitted = evidence.lab.solve(np.ones(len(terms), bool))
        changes = np.abs(refitted - values) / np.maximum(np.abs(refitted), np.abs(values))
        disagreement = float(changes.sum() / max(len(changes), 1))
        limit = self.disagreement if details["boosted"] else _LAB_DISAGREEMENT
        if disagreement >= limit:
            verdict = verdict.reject(
                f"A lab-frame refit changes the coefficients by {disagreement:.1%} on average, "
                f"and the limit is {limit:.1%}."
            )
        target, details = check.problem.target, {"lab_disagreement": disagreement, **details}
        return Equation.from_verdict(target, terms, values, evidence.lab, verdict, **details)
