"""Weak sparse identification of a set of equations (WSINDy, arXiv:2007.02848)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from closures.errors import RegressionError
from closures.sparse.alternatives import prefer_lowest_degree
from closures.sparse.assessment import assess_dissipative_model, assess_smooth_model
from closures.sparse.equation import Equation
from closures.sparse.factor import Factor
from closures.sparse.modes import ModalRegression
from closures.sparse.mstls import MSTLS
from closures.sparse.nuisance import fit_diffusion, replace_time_step_error, split_truncation_error
from closures.sparse.parsimony import Parsimony
from closures.sparse.samples import Samples
from closures.sparse.search import Search, build_polynomial_searches
from closures.sparse.symmetry import AugmentedRegression, Symmetries
from closures.sparse.terms import Term, collect_terms, expand_terms, require_library_size
from closures.sparse.trust import TrustTest
from closures.sparse.weak import WeakForm, Windowing

Rule = MSTLS | Parsimony


class Discovery:
    """Finds the equations of `searches` in any runs that have their fields.

    All equations share one pass over the data, which reduces it to a `WeakForm`.
    """

    def __init__(
        self,
        searches: Mapping[str, Search],
        windowing: Windowing,
        rule: Rule,
        symmetries: Symmetries | None = None,
        trust: TrustTest | None = None,
    ) -> None:
        self.searches, self.windowing, self.rule = searches, windowing, rule
        self.trust = trust or TrustTest()
        if windowing.longest is None and not any(search.nuisance for search in searches.values()):
            # Selection on modes makes its own wide test functions, and short ones reach the edges.
            self.windowing = replace(windowing, longest=0.25)
        self._augmented: dict[str, AugmentedRegression] = {}
        if symmetries and isinstance(rule, Parsimony) and rule.boosts:
            self._augmented = {
                name: AugmentedRegression(s, symmetries) for name, s in searches.items()
            }
        # Small libraries first: a regression's factor only reaches down to its last column.
        groups: list[Sequence[Term]] = [
            (*search.library, Term(search.target.powers), search.target)
            for search in sorted(searches.values(), key=lambda search: len(search.library))
        ]
        groups += [(*search.error_terms, *search.probes) for search in searches.values()]
        groups += [augmented.sources for augmented in self._augmented.values()]
        self.terms = tuple(dict.fromkeys(term for group in groups for term in group))
        require_library_size(len(self.terms))
        self.columns = max(len(search.library) for search in searches.values())

    def compute_weak_form(self, samples: Samples, run_count: int = 1) -> WeakForm:
        """The forms of `run_count` runs are pooled by adding them."""
        layout = self.windowing.build_layout(samples, len(self.terms))
        return WeakForm.from_layout(layout, self.terms, run_count)

    def find_equations(self, form: WeakForm) -> dict[str, Equation]:
        """Return one equation for each target that changes in time."""
        if form.factor.rows <= self.columns:
            layouts = " and ".join(
                f"{' x '.join(map(str, w['counts']))} windows of half-widths {w['half_widths']} "
                f"at strides {w['strides']}"
                for w in form.windows
            )
            raise RegressionError(
                f"There are too few rows for {self.columns} columns: {layouts} make "
                f"{sum(prod(w['counts']) for w in form.windows)}. Lower the stride or the "
                "half_widths, or supply more snapshots or runs."
            )
        return {
            name: self._solve(name, form)
            for name, search in self.searches.items()
            if not _is_static(form, search.target)
        }

    def _solve(self, name: str, form: WeakForm) -> Equation:
        search = self.searches[name]
        lab = form.build_regression(search.target, search.library)
        details: dict[str, Any] = {"rows": lab.rows, "columns": lab.columns}
        if isinstance(self.rule, Parsimony):
            details["dependent"] = list(map(str, compress(search.library, ~lab.find_independent())))
        solve = self._solve_dissipative if search.nuisance else self._solve_smooth
        equation = solve(name, form, lab, details)
        if not _is_brief(form):
            return equation
        reason = (
            "The windows all lie at nearly one time, where a good fit can be chance. Supply more "
            "snapshots, or lower the half-width in time."
        )
        return replace(equation, verdict=equation.verdict.reject(reason))

    def _solve_smooth(
        self, name: str, form: WeakForm, lab: Factor, details: dict[str, Any]
    ) -> Equation:
        """`Parsimony` selects on the weighted modes, on which the residual is then measured."""
        search, nuisance = self.searches[name], dict[Term, float]()
        target, library = search.target, search.library
        if isinstance(self.rule, MSTLS):
            terms = collect_terms(library, self.rule(lab))
        else:
            modal = ModalRegression(form.lattices, target, library)
            terms = collect_terms(library, _select_on_modes(self.rule, modal, library))
            terms = replace_time_step_error(terms, form, search)
            terms, nuisance = split_truncation_error(terms, form, target)
            details["nuisance"] = {str(term): value for term, value in nuisance.items()}
            lab = modal.build_regression().factor
        verdict, alternatives = assess_smooth_model(self.trust, search, terms, nuisance, form)
        residual = float(lab.compute_relative_residual(expand_terms(terms, library)))
        return Equation(target, terms, residual, verdict, details, alternatives)

    def _solve_dissipative(
        self, name: str, form: WeakForm, lab: Factor, details: dict[str, Any]
    ) -> Equation:
        search = self.searches[name]
        if isinstance(self.rule, MSTLS):
            terms = collect_terms(search.library, self.rule(lab))
        else:
            terms, nuisance = self._select_beside_diffusion(name, form, self.rule, details)
            details["nuisance"] = {str(term): value for term, value in nuisance.items()}
        verdict, alternatives = assess_dissipative_model(
            self.trust, search, terms, form, lab, details.get("symmetric", False)
        )
        r = form.factor.r[:, [form.position[term] for term in (*terms, search.target)]]
        residual = np.linalg.norm(r @ [*terms.values(), -1]) / np.linalg.norm(r[:, -1])
        return Equation(search.target, terms, float(residual), verdict, details, alternatives)

    def _select_beside_diffusion(
        self, name: str, form: WeakForm, rule: Parsimony, details: dict[str, Any]
    ) -> tuple[dict[Term, float], dict[Term, float]]:
        """Return the terms and the nuisance terms, which are fitted with every candidate."""
        search, free = self.searches[name], len(self.searches[name].nuisance)
        extended = form.build_regression(search.target, (*search.nuisance, *search.library))
        projected: Factor = extended.project_out_columns(free)
        if augmented := self._augmented.get(name):
            frames = augmented.build_regressions(form, rule.boosts)
            model, details["symmetric"] = rule.select_with_symmetry(
                projected, augmented.allowed[free:], [f.project_out_columns(free) for f in frames]
            )
        else:
            model = rule(projected)
        return fit_diffusion(search, extended, model)


def _select_on_modes(
    rule: Parsimony, modal: ModalRegression, library: Sequence[Term]
) -> np.ndarray:
    """Alternate between selecting terms and weighting the modes by the noise of those terms."""
    modal.suppress_short_waves()
    regression = modal.build_regression()
    model = rule(regression)
    for _ in range(2):
        modal.reweight(model)
        regression, previous = modal.build_regression(), model
        model = rule(regression)
        if ((model != 0) == (previous != 0)).all():
            break
    # A column that is mostly noise lowers the residual only by cancelling the noise of others.
    while np.count_nonzero(support := model != 0) > 1:
        fractions = regression.restrict(support).compute_noise_fractions()
        if fractions.max() < 0.5:
            break
        support[np.flatnonzero(support)[fractions.argmax()]] = False
        model = regression.solve(support)
    return prefer_lowest_degree(regression, library, model)


def _is_brief(form: WeakForm) -> bool:
    shifts = ((w["counts"][-1] - 1) * w["strides"][-1] / w["half_widths"][-1] for w in form.windows)
    return sum(shifts) < 1


def _is_static(form: WeakForm, target: Term) -> bool:
    """Return whether the target's change within a window is rounding, whatever its offset."""
    if set(target.derivative) != {"t"}:
        return False
    factor, column = form.factor, form.position[Term(target.powers)]
    size = factor.norms[column]
    spread = np.sqrt(max(size**2 - factor.sums[column] ** 2 / factor.rows, 0))
    duration = max(window["half_duration"] for window in form.windows)
    change = factor.norms[form.position[target]] * duration ** len(target.derivative)
    return bool(change <= min(1e-6 * size, 1e-4 * spread + 1e-12 * size))


def wsindy(
    fields: Mapping[str, np.ndarray],
    times: float | Sequence[float] | np.ndarray,
    spacing: float | Sequence[float],
    *,
    periodic: bool | Sequence[bool] = False,
    degree: int = 3,
    order: int | None = None,
    targets: Sequence[str] | Mapping[str, Term] | None = None,
    left_side: str = "d_t",
    windowing: Windowing | None = None,
    rule: Rule | None = None,
    trust: TrustTest | None = None,
) -> dict[str, Equation]:
    """Find d/dt of each field as a sparse sum of derivatives of products of the fields.

    `fields` are arrays of shape [time, *grid] with 1 to 3 space axes, and `times` has one entry
    per snapshot or is their even step. The library holds the products of up to `degree` fields
    under all derivatives of up to `order`, which defaults to 4 in 1D and 2 otherwise. `targets`
    names the fields to explain, with the derivative `left_side`, or maps names to left sides of
    any form. A field of shape [*grid] is static, and a complex u becomes u_re and u_im.

    >>> t, x = np.linspace(0, 3, 60), np.linspace(0, 2 * np.pi, 80, endpoint=False)
    >>> u = np.exp(np.sin(x - 2 * t[:, None]))
    >>> print(wsindy({"u": u}, t, x[1], periodic=True)["u"])
    d_t(u) = -2 d_x(u)
    """
    samples = Samples.from_arrays(fields, times, spacing, periodic)
    searches = build_polynomial_searches(
        samples.names, samples.axes, degree, order, targets, left_side=left_side
    )
    discovery = Discovery(searches, windowing or Windowing(), rule or Parsimony(), trust=trust)
    return discovery.find_equations(discovery.compute_weak_form(samples))
