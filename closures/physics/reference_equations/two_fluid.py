"""The true moment equations of the Vlasov equation. They score a discovery and never steer it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from closures.physics.lorentz import FIELD_COMPONENTS
from closures.physics.moment_equations import EQUATIONS, list_flux_derivatives
from closures.physics.moments import get_moment_name

Coefficients = Mapping[tuple[str, ...], float]
"""Coefficients by the building blocks that each term multiplies."""


def build_true_equation(equation: str, axes: Sequence[str], charge_to_mass: float) -> Coefficients:
    """Return the right side of `equation` on a grid with `axes`, where q/m is `charge_to_mass`.

    d_t n<p..> = -d_j n<v_j p..> + (q/m) n<(E + v x B) . d(p..)/dp>
    """
    terms: dict[tuple[str, ...], float] = defaultdict(float)
    for block in list_flux_derivatives(equation, axes):
        terms[block,] = -1.0
    momenta = EQUATIONS[equation]
    for index, k in enumerate(momenta):
        others = momenta[:index] + momenta[index + 1 :]
        after, before = k % 3 + 1, (k + 1) % 3 + 1
        terms[get_moment_name(0, *others), FIELD_COMPONENTS[k - 1]] += charge_to_mass
        terms[get_moment_name(after, *others), FIELD_COMPONENTS[before + 2]] += charge_to_mass
        terms[get_moment_name(before, *others), FIELD_COMPONENTS[after + 2]] -= charge_to_mass
    return dict(terms)


def compute_invariance_measure(found: Coefficients, true: Coefficients) -> float:
    """Return the deviation of `found` from Lorentz invariance (Appendix F of arXiv:2506.14048).

    Invariance fixes each derivative's coefficient, but only the ratios of the force terms. So
    the measure is the mean distance of the former from 1 and of the latter from their own mean,
    with each coefficient in units of its true value.
    """
    ratios = {term: found.get(term, 0.0) / value for term, value in true.items()}
    forces = {term: ratio for term, ratio in ratios.items() if not term[0].startswith("d_")}
    return fmean(
        abs(ratio - (fmean(forces.values()) if term in forces else 1))
        for term, ratio in ratios.items()
    )
