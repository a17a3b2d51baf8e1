"""Apply the trust test to a model that was selected in weak form."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from closures.sparse.alternatives import find_alternatives
from closures.sparse.factor import Factor, NoisyRegression
from closures.sparse.modes import ModalRegression
from closures.sparse.printing import format_text
from closures.sparse.probes import probe_model
from closures.sparse.search import Search
from closures.sparse.terms import Term, collect_terms, expand_terms
from closures.sparse.trust import Evidence, TrustTest, Verdict
from closures.sparse.weak import WeakForm

Assessment = tuple[Verdict, list[dict[Term, float]]]
"""The verdict on a model, and the alternatives that fit equally well."""


def assess_smooth_model(
    test: TrustTest,
    search: Search,
    terms: Mapping[Term, float],
    nuisance: Mapping[Term, float],
    form: WeakForm,
) -> Assessment:
    """Judge `terms` on data that the grid resolves.

    The solver is allowed the truncation error of the grid, of which `nuisance` is the fitted part.
    """
    library = list(dict.fromkeys((*search.library, *nuisance, *search.probes)))
    modal = ModalRegression(form.lattices, search.target, library)
    model, errors = expand_terms(terms, library), expand_terms(nuisance, library)
    support, is_fitted = model != 0, (model != 0) | (errors != 0)
    modal.reweight(model + errors)
    regression = modal.build_regression()
    columns = [*np.flatnonzero(errors), *np.flatnonzero(model)]
    r = regression.factor.r
    lab = replace(Factor.from_rows(r[:, columns], r[:, -1]), rows=regression.factor.rows)
    evidence = Evidence(
        lab.project_out_columns(len(nuisance)),
        modal.build_subsets(support, errors != 0) if terms else {},
        regression.compute_noise_residual(model + errors),
    )
    allowance = min(test.max_excess, max(modal.estimate_truncation_error(), test.solver_error))
    selected = list(compress(library, support))
    verdict = replace(test, max_excess=allowance)(selected, model[support], evidence)
    if not verdict.trusted:
        return verdict, []

    model = regression.solve(is_fitted)
    probe = probe_model(modal, library, model, support)
    excess = max(verdict.excess_residual or 0.0, probe.size)
    verdict = replace(verdict, excess_residual=excess)
    if probe.size > allowance:
        reason = f"A term of {probe.size:.1%} of the left side is missing: {probe.description}."
        return verdict.reject(reason), []
    contributions = _compute_unique_contributions(evidence.lab, model[support])
    if contributions.min() < excess:
        term = selected[contributions.argmin()]
        verdict = verdict.reject(
            f"{term} explains less than the misfit of {excess:.1%} that remains."
        )
    kept = np.arange(len(library)) < len(library) - len(search.probes)
    posed = Search(search.target, tuple(compress(library, kept)))
    verdict, alternatives = _check_uniqueness(
        verdict, posed, regression.restrict(kept), model[kept], support[kept]
    )
    for text, (low, high) in verdict.intervals.items():
        if (width := (high - low) / abs(high + low)) > test.max_interval:
            verdict = verdict.reject(f"The interval of the coefficient of {text} is +-{width:.0%}.")
    if probe.upper_bound > test.max_hidden:
        reason = f"The noise could hide a term of {probe.upper_bound:.0%} of the left side."
        verdict = verdict.reject(reason)
    return verdict, alternatives


def assess_dissipative_model(
    test: TrustTest,
    search: Search,
    terms: Mapping[Term, float],
    form: WeakForm,
    lab: Factor,
    is_symmetric: bool,
) -> Assessment:
    """Judge `terms` on data of a shock-capturing solver, whose error `search.nuisance` models.

    That error is not small, so it is allowed `test.max_excess` at least and is not probed. `lab`
    is the regression on `search.library`. A model that `is_symmetric` was fitted to other frames
    too, which fix its weak terms and exclude the alternatives that `lab` alone would allow.
    """
    library = list(dict.fromkeys((*terms, *search.nuisance)))
    modal = ModalRegression(form.lattices, search.target, library)
    model = expand_terms(terms, library)
    modal.reweight(model)
    regression, support = modal.build_regression(), model != 0
    allowance = max(test.max_excess, modal.estimate_truncation_error())
    evidence = Evidence(
        regression.factor.restrict(support),
        modal.build_subsets(support, ~support) if terms else {},
        regression.compute_noise_residual(model),
        tolerated_error=allowance * is_symmetric,
    )
    verdict = replace(test, max_excess=allowance)(list(terms), model[support], evidence)
    if is_symmetric or not verdict.trusted or terms.keys() & search.nuisance:
        return verdict, []
    # Overlapping windows hold no more information than the modes do.
    lab = replace(lab, rows=regression.factor.rows)
    model = expand_terms(terms, search.library)
    return _check_uniqueness(verdict, search, NoisyRegression(lab), model, model != 0)


def _compute_unique_contributions(factor: Factor, coefficients: np.ndarray) -> np.ndarray:
    """Return the part of each term that the others cannot replace, relative to the target."""
    inverse = np.linalg.inv(factor.r[:-1, :-1] / factor.norms[:-1])
    sizes = np.abs(coefficients) * factor.norms[:-1] / factor.norms[-1]
    return sizes / np.linalg.norm(inverse, axis=1)


def _check_uniqueness(
    verdict: Verdict,
    search: Search,
    regression: NoisyRegression,
    model: np.ndarray,
    support: np.ndarray,
) -> Assessment:
    """Look for alternatives to the terms of `support`. The model's other terms are nuisance.

    One of higher degree does not make the model ambiguous: wherever a field varies little about
    its mean, a power of it fits as well as the field does.
    """
    alternatives, degrees = [], np.array([term.degree for term in search.library])
    for other in find_alternatives(regression, model):
        if not other[support].all():
            alternatives.append(collect_terms(search.library, other * (support | (model == 0))))
            if degrees @ (other != 0) <= degrees @ (model != 0):
                text = format_text(alternatives[-1])
                verdict = verdict.reject(f"The data fit {search.target} = {text} equally well.")
    return verdict, alternatives
