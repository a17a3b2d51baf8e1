"""Tell a solver's discretisation error from the terms of the equation that it solves."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from closures.sparse.factor import Factor
from closures.sparse.modes import ModalRegression
from closures.sparse.parsimony import FitQuality, is_decisive
from closures.sparse.search import Search
from closures.sparse.terms import Term, collect_terms
from closures.sparse.weak import WeakForm

Model = dict[Term, float]
# Second-order differences of a derivative add the next but one with a factor of at most h^2 / 3.
_TRUNCATION_FACTOR = 1 / 3
_MAX_TRUNCATION_FRACTION = 0.1


def fit_diffusion(
    search: Search, extended: Factor, model: Float[np.ndarray, " columns"]
) -> tuple[Model, Model]:
    """Fit `search.nuisance`, the first columns of `extended`, to the residual of `model`.

    Return the terms and the nuisance terms. Numerical diffusion varies with the flow, so constant
    coefficients fit it poorly. Diffusion that removes most of the residual joins the terms.
    """
    count, target_norm = len(search.nuisance), extended.norms[-1] or 1.0
    residual = extended.r[:, -1] - extended.r[:, count:-1] @ model
    factor = Factor.from_rows(extended.r[:, :count], residual)
    sizes = factor.solve(np.ones(count, bool))
    terms, diffusion = collect_terms(search.library, model), collect_terms(search.nuisance, sizes)
    without = FitQuality(0, factor.norms[-1] / target_norm)
    if not is_decisive(without, FitQuality(1, abs(factor.r[-1, -1]) / target_norm), extended.rows):
        return terms, diffusion
    # Along an axis without physical diffusion, the term stays below what the fit leaves.
    is_physical = np.abs(sizes) * factor.norms[:-1] > abs(factor.r[-1, -1])
    physical = collect_terms(search.nuisance, sizes * is_physical)
    return terms | physical, collect_terms(search.nuisance, sizes * ~is_physical)


def split_truncation_error(terms: Model, form: WeakForm, target: Term) -> tuple[Model, Model]:
    """Return the terms, and those that second-order differences of another term would produce.

    Where there are such terms, far weaker ones are the next order of the same error.
    """
    spacings = {
        axis.name: max(lattice.axes[index].spacing for lattice in form.lattices)
        for index, axis in enumerate(form.lattices[0].axes[:-1])
    }
    norms = form.factor.norms
    sizes = {term: abs(value) * norms[form.position[term]] for term, value in terms.items()}
    errors = [
        term
        for term, value in terms.items()
        if sizes[term] < _MAX_TRUNCATION_FRACTION * norms[form.position[target]]
        and abs(value) <= _bound_truncation_error(term, terms, spacings)
    ]
    limit = max((sizes[term] for term in errors), default=0.0) / 4
    errors += [term for term in terms if sizes[term] < limit or term == target.differentiate("t")]
    truncation = {term: terms[term] for term in errors}
    return {term: value for term, value in terms.items() if term not in truncation}, truncation


def replace_time_step_error(terms: Model, form: WeakForm, search: Search) -> Model:
    """Exchange a term for the error of Euler's method, if a feasible step halves the residual.

    A step dt adds dt / 2 times the second time derivative, which library terms can imitate.
    """
    if len(terms) < 2 or not search.error_terms:
        return terms
    library = [*terms, *search.error_terms]
    modal = ModalRegression(form.lattices, search.target, library)
    modal.reweight(np.array([*terms.values(), 0.0]))
    regression, indices = modal.build_regression(), np.arange(len(library))
    *exchanged, own = (regression.solve(indices != index) for index in indices)
    half_interval = max(lattice.axes[-1].spacing for lattice in form.lattices) / 2
    feasible = [model for model in exchanged if abs(model[-1]) <= 1.1 * half_interval]
    best = min([own, *feasible], key=regression.factor.compute_relative_residual)
    before, after = regression.factor.compute_relative_residual(np.array([own, best]))
    return collect_terms(library, best) if after < before / 2 else terms


def _bound_truncation_error(term: Term, terms: Model, spacings: Mapping[str, float]) -> float:
    bound = 0.0
    for axis, spacing in spacings.items():
        if term.derivative.count(axis) > 2:
            lower = Counter(term.derivative) - Counter({axis: 2})
            parent = terms.get(Term(term.powers, tuple(lower.elements())), 0.0)
            bound += _TRUNCATION_FACTOR * spacing**2 * abs(parent)
    return bound
