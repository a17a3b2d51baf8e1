"""Compare discoveries with ideal MHD, after the fit. Does not import torch."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from closures.discovery.weak_form.fields import Variables
from closures.physics import mhd
from closures.physics.reference_equations import mhd as reference_mhd
from closures.sparse.diagnostics import compute_gram_matrix
from closures.sparse.discovery import Discovery
from closures.sparse.equation import Equation, Score
from closures.sparse.substitution import substitute_constants
from closures.sparse.terms import Term
from closures.sparse.weak import WeakForm

LISTED_WRONG_TERMS = 6
SIMILARITY_BINS = 25


def is_ideal_mhd(variables: Variables) -> bool:
    return variables.is_mhd and not variables.is_relativistic


def build_known_equations(
    variables: Variables,
    theory: Callable[
        [Sequence[str]], dict[str, reference_mhd.RightSide]
    ] = reference_mhd.build_true_equations,
) -> dict[str, dict[Term, float]]:
    """A theory's equations in the fields that vary. The constant ones join the coefficients."""
    known = {}
    for name, side in theory(variables.axes).items() if is_ideal_mhd(variables) else ():
        left = prod(variables.constants.get(field, 1.0) for field in mhd.CONSERVED[name])
        if left and mhd.CONSERVED[name][-1] not in variables.constants:
            terms = {
                Term.of(*factors, derivative=axis): c / left for (factors, axis), c in side.items()
            }
            varying = substitute_constants(terms, variables.constants).items()
            known[name] = {term: c for term, c in varying if {*term.factors} - {*variables.steady}}
    return known


def select_from_true_terms(
    discovery: Discovery, form: WeakForm, name: str, known: Mapping[Term, float]
) -> dict[Term, float]:
    """Return the terms that the rule selects from a library of the true terms only."""
    model = discovery.rule(form.build_regression(discovery.searches[name].target, list(known)))
    return {term: float(c) for term, c in zip(known, model, strict=True) if c}


class RecoveryCounts:
    """Counts the exact, Euler-limit and trusted results of each equation over noise draws."""

    def __init__(self, discovery: Discovery, variables: Variables) -> None:
        self.discovery = discovery
        self.known = build_known_equations(variables)
        self.euler = build_known_equations(variables, reference_mhd.build_euler_equations)
        self.counts: dict[str, Counter[str]] = {}
        self.wrong: dict[str, Counter[Term]] = {}
        self.all_exact = 0

    def add(self, equations: Mapping[str, Equation]) -> None:
        scores = {
            name: Score.from_terms(e.terms, self.known[name]) for name, e in equations.items()
        }
        self.all_exact += all(score.exact for score in scores.values())
        for name, score in scores.items():
            equation = equations[name]
            self.wrong.setdefault(name, Counter()).update(score.extra)
            self.counts.setdefault(name, Counter()).update(
                draws=1,
                exact=int(score.exact),
                euler=int(self.is_euler(name, equation)),
                trusted=int(equation.trusted),
            )

    def add_true_only(self, form: WeakForm) -> None:
        for name, counts in self.counts.items():
            kept = select_from_true_terms(self.discovery, form, name, self.known[name])
            counts["true_only"] += len(kept) == len(self.known[name])

    def is_euler(self, name: str, equation: Equation) -> bool:
        return name in self.euler and set(equation.terms) == set(self.euler[name])

    def compute_similarity(self, name: str, form: WeakForm) -> dict[str, Any]:
        """The most frequent wrong terms beside the true ones, as plain values.

        `matrix` is their part of the Gram matrix, true by wrong, and `histogram` counts the
        cosine similarity of all other terms to the true ones, in even bins from 0 to 1.
        """
        search, true = self.discovery.searches[name], list(self.known[name])
        wrong = dict(self.wrong[name].most_common(LISTED_WRONG_TERMS))
        others = [term for term in (*search.library, *search.nuisance) if term not in true]
        matrix = compute_gram_matrix(form.build_regression(search.target, [*true, *others]))[
            : len(true), len(true) :
        ]
        return {
            "true": list(map(str, true)),
            "wrong": {str(term): count for term, count in wrong.items()},
            "matrix": matrix[:, [others.index(term) for term in wrong]].tolist(),
            "histogram": np.histogram(matrix, SIMILARITY_BINS, (0, 1))[0].tolist(),
        }
