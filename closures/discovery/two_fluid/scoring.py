"""Scores of the fits against the true two-fluid equations, over the seeds of each setting."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod
from statistics import fmean

import numpy as np
from jaxtyping import Float

from closures.discovery.two_fluid.module import FitResult
from closures.io.run import AXES, Run
from closures.physics.moment_equations import EQUATIONS
from closures.physics.reference_equations.two_fluid import (
    build_true_equation,
    compute_invariance_measure,
)
from closures.sparse.equation import Score
from closures.sparse.terms import Term

Model = Mapping[Term, float]


def build_true_equations(result: FitResult, run: Run) -> dict[str, Model]:
    """Return the true equations for the species of `run`, with constant fields substituted."""
    species, axes = run.species, AXES[: run.grid.ndim]
    if species is None or not result.equations.keys() <= EQUATIONS.keys():
        return {}
    known: dict[str, Model] = {}
    for name, equation in result.equations.items():
        constants, terms = equation.details["constants"], defaultdict[Term, float](float)
        true = build_true_equation(name, axes, species.charge / species.mass)
        for factors, value in true.items():
            varying = Term.of(*(factor for factor in factors if factor not in constants))
            terms[varying] += value * prod(constants.get(factor, 1.0) for factor in factors)
        known[name] = {term: value for term, value in terms.items() if value}
    return known


class SeedGroup:
    """The `results` of one setting, one per seed. `names` are the equations that can be scored."""

    def __init__(self, results: Sequence[FitResult], run: Run) -> None:
        self.results, self.settings = results, results[0].settings
        self.known = [build_true_equations(result, run) for result in results]
        self.names = [name for name in self.known[0] if all(k.get(name) for k in self.known)]
        self._measures = [
            {
                name: _compute_measures(result.equations[name].terms, known[name])
                for name in self.names
            }
            for result, known in zip(results, self.known, strict=True)
        ]

    @property
    def label(self) -> str:
        return "boosted" if self.settings["copies"] else "lab"

    def get_scores(self, measure: str, name: str | None = None) -> Float[np.ndarray, " seeds"]:
        """Return `measure` for the equation `name`, or its mean over the equations."""
        names = self.names if name is None else [name]
        return np.array([fmean(seed[n][measure] for n in names) for seed in self._measures])

    def get_coefficients(self, name: str) -> dict[Term, Float[np.ndarray, " seeds"]]:
        """Return the coefficients of every term that any seed selected, with zero elsewhere."""
        models = [r.equations[name].terms for r in self.results if name in r.equations]
        terms = dict.fromkeys(term for model in models for term in model)
        return {term: np.array([model.get(term, 0.0) for model in models]) for term in terms}


def compute_std(values: Float[np.ndarray, " seeds"]) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def group_by_settings(results: Sequence[FitResult], run: Run) -> list[SeedGroup]:
    groups = defaultdict(list)
    for result in results:
        groups[str(result.settings | {"seed": None})].append(result)
    return [SeedGroup(group, run) for group in groups.values()]


def _compute_measures(found: Model, known: Model) -> dict[str, float]:
    """`absolute_error` is that of figure 2 of arXiv:2506.14048; `error` is relative."""
    score = Score.from_terms(found, known)
    by_factors = [
        {term.factors: model.get(term, 0.0) for term in known} for model in (found, known)
    ]
    return {
        "error": score.mean_error,
        "absolute_error": fmean(abs(found.get(term, 0.0) - c) for term, c in known.items()),
        "invariance": compute_invariance_measure(*by_factors),
        "exact": score.exact,
    }
