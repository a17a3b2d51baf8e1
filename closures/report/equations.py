"""Discovered equations as a table, formulas, metrics and equations.json."""

from collections.abc import Mapping
from dataclasses import asdict
from statistics import fmean
from typing import Any

from closures.report.content import Cell, Formula, Report, Table
from closures.sparse.equation import Equation, Score
from closures.sparse.printing import format_latex, format_term_latex, format_text
from closures.sparse.terms import Term
from closures.sparse.trust import Verdict


def build_equation_report(
    equations: Mapping[str, Equation],
    known: Mapping[str, Mapping[Term, float]] | None = None,
    symbols: Mapping[str, str] | None = None,
) -> Report:
    """Equations that have an entry in `known` are also scored against it."""
    scores = {
        name: Score.from_terms(equations[name].terms, terms)
        for name, terms in (known or {}).items()
        if name in equations
    }
    report = Report(
        metrics=_collect_metrics(equations, scores), tables=[_build_table(equations, scores)]
    )
    for equation in equations.values():
        left_side = format_term_latex(equation.target, symbols)
        latex = f"{left_side} = {format_latex(equation.terms, symbols)}"
        report.formulas.append(Formula(str(equation), latex))
    add_verdicts(report, {name: equation.verdict for name, equation in equations.items()})
    for name, equation in equations.items():
        for terms in equation.alternatives:
            report.notes.append(
                f"Equally good for {name}: {equation.target} = {format_text(terms)}"
            )
    report.documents["equations"] = {
        name: _build_entry(equation, scores.get(name)) for name, equation in equations.items()
    }
    return report


def add_verdicts(report: Report, verdicts: Mapping[str, Verdict]) -> None:
    """Add the trust tests of the named models to the tables, notes and metrics of `report`."""
    rows: list[list[Cell]] = [
        [name, verdict.trusted, verdict.drift, verdict.noise_residual, verdict.excess_residual]
        for name, verdict in verdicts.items()
    ]
    header = ["equation", "trusted", "drift", "noise residual", "excess residual"]
    intervals: list[list[Cell]] = [
        [name, term, f"{low:.5g}", f"{high:.5g}"]
        for name, verdict in verdicts.items()
        for term, (low, high) in verdict.intervals.items()
    ]
    report.tables.append(Table("Trust test", header, rows))
    report.tables.append(Table("95% intervals", ["equation", "term", "low", "high"], intervals))
    for name, verdict in verdicts.items():
        values = {"drift": verdict.drift, "excess_residual": verdict.excess_residual}
        report.metrics |= {f"{name}/{key}": x for key, x in values.items() if x is not None}
        if not verdict.trusted:
            report.notes.append(f"{name} is not trusted. {verdict.reason}")


def describe_verdict(verdict: Verdict) -> dict[str, Any]:
    """Return the keys that `verdict` contributes to an entry of equations.json."""
    return {"trusted": verdict.trusted, **asdict(verdict)}


def _build_entry(equation: Equation, score: Score | None) -> dict[str, Any]:
    entry = {
        "target": str(equation.target),
        "terms": {str(term): value for term, value in equation.terms.items()},
        "lab_residual": equation.lab_residual,
        **describe_verdict(equation.verdict),
        "alternatives": [
            {str(term): value for term, value in terms.items()} for terms in equation.alternatives
        ],
    }
    if score is not None:
        entry |= {"missing": list(map(str, score.missing)), "extra": list(map(str, score.extra))}
        entry |= _get_score_values(score)
    return entry | dict(equation.details)


def _get_score_values(score: Score) -> dict[str, float]:
    return {
        "exact": score.exact,
        "tpr": score.tpr,
        "mean_coefficient_error": score.mean_error,
        "max_coefficient_error": score.max_error,
    }


def _collect_metrics(
    equations: Mapping[str, Equation], scores: Mapping[str, Score]
) -> dict[str, float]:
    metrics: dict[str, float] = {
        "equations/found": len(equations),
        "equations/trusted": sum(equation.trusted for equation in equations.values()),
    }
    if scores:
        metrics["equations/exact"] = sum(score.exact for score in scores.values())
        metrics["equations/mean_coefficient_error"] = fmean(s.mean_error for s in scores.values())
    for name, equation in equations.items():
        values = {"terms": len(equation.terms), "lab_residual": equation.lab_residual}
        values |= _get_score_values(scores[name]) if name in scores else {}
        metrics |= {f"{name}/{key}": float(value) for key, value in values.items()}
    return metrics


def _build_table(equations: Mapping[str, Equation], scores: Mapping[str, Score]) -> Table:
    header = ["equation", "terms", "lab residual", "trusted"]
    header += ["exact", "missing", "extra", "mean coefficient error"] if scores else []
    rows = []
    for name, equation in equations.items():
        row: list[Cell] = [name, len(equation.terms), equation.lab_residual, equation.trusted]
        if score := scores.get(name):
            row += [score.exact, len(score.missing), len(score.extra), score.mean_error]
        rows.append(row + [None] * (len(header) - len(row)))
    return Table("Equations", header, rows)
