"""A discovered equation, and its comparison with a known one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from closures.sparse.factor import Factor
from closures.sparse.printing import format_text
from closures.sparse.terms import Term, collect_terms
from closures.sparse.trust import Verdict


@dataclass(frozen=True)
class Equation:
    """`target` = sum of coefficient * term.

    Attributes:
        lab_residual: |left - right| / |left| on the rows as measured, before any symmetry was
            applied: augmented rows can be fitted well even where the data obey no equation.
        verdict: The result of the trust test.
        details: Plain values that say how the equation was found.
        alternatives: Other right sides that fit the data equally well.
    """

    target: Term
    terms: Mapping[Term, float]
    lab_residual: float
    verdict: Verdict
    details: Mapping[str, Any] = field(default_factory=dict)
    alternatives: Sequence[Mapping[Term, float]] = field(default_factory=list)

    @classmethod
    def from_verdict(
        cls,
        target: Term,
        library: Sequence[Term],
        coefficients: Float[np.ndarray, " columns"],
        lab: Factor,
        verdict: Verdict,
        **details: Any,
    ) -> Equation:
        """Collect the non-zero `coefficients` of `library`, with their residual on `lab`."""
        residual = float(lab.compute_relative_residual(coefficients))
        return cls(target, collect_terms(library, coefficients), residual, verdict, details)

    @property
    def trusted(self) -> bool:
        return self.verdict.trusted

    def __str__(self) -> str:
        return f"{self.target} = {format_text(self.terms)}"

    def to_record(self) -> dict[str, Any]:
        """Return plain values, for a checkpoint."""
        return {
            "target": _encode_term(self.target),
            "terms": _encode_model(self.terms),
            "lab_residual": self.lab_residual,
            "verdict": asdict(self.verdict),
            "details": dict(self.details),
            "alternatives": list(map(_encode_model, self.alternatives)),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Equation:
        factors, axes = record["target"]
        # Format 1 has a flag in place of the verdict.
        reason = "" if record.get("trusted", True) else "The data do not support it."
        return cls(
            Term.of(*factors, derivative=axes),
            _decode_model(record["terms"]),
            record["lab_residual"],
            Verdict(**record.get("verdict", {"reason": reason})),
            record["details"],
            list(map(_decode_model, record.get("alternatives", ()))),
        )


def _encode_term(term: Term) -> list[list[str]]:
    return [list(term.factors), list(term.derivative)]


def _encode_model(model: Mapping[Term, float]) -> list[list]:
    return [[*_encode_term(term), value] for term, value in model.items()]


def _decode_model(entries: Sequence[Sequence]) -> dict[Term, float]:
    return {Term.of(*factors, derivative=axes): value for factors, axes, value in entries}


@dataclass(frozen=True)
class Score:
    """How a model differs from a known one.

    `tpr` is right terms / (right + missing + extra). The errors are |found / known - 1| over the
    known terms, so a missing term counts as 1.
    """

    missing: tuple[Term, ...]
    extra: tuple[Term, ...]
    tpr: float
    mean_error: float
    max_error: float

    @classmethod
    def from_terms(cls, found: Mapping[Term, float], known: Mapping[Term, float]) -> Score:
        missing = tuple(term for term in known if term not in found)
        extra = tuple(term for term in found if term not in known)
        errors = [abs(found.get(term, 0.0) / value - 1) for term, value in known.items()] or [0.0]
        union = len(known) + len(extra)
        tpr = (len(known) - len(missing)) / union if union else 1.0
        return cls(missing, extra, tpr, float(np.mean(errors)), float(max(errors)))

    @property
    def exact(self) -> bool:
        return not self.missing and not self.extra
