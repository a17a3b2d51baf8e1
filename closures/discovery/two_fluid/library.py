"""Building blocks of the library of each equation, as in Appendix B of arXiv:2506.14048."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

from closures.physics.lorentz import FIELD_COMPONENTS
from closures.physics.moment_equations import EQUATIONS, list_flux_derivatives
from closures.physics.moments import SPATIAL_INDICES, get_moment_name


def list_building_blocks(equation: str, axes: Sequence[str]) -> list[str]:
    """Return the moments, flux derivatives and fields for `equation` on a grid with `axes`.

    In 2D, their products up to degree 2 are libraries of 91, 136, 190 and 253 terms.
    """
    momenta = EQUATIONS[equation]
    moments: list[tuple[int, ...]] = [(0,)]
    moments += [(0, j) if len(momenta) == 2 else (j,) for j in SPATIAL_INDICES]
    if len(set(momenta)) == 2:
        moments += combinations_with_replacement(SPATIAL_INDICES, 2)
    elif len(momenta) == 2:
        moments += [(j, momenta[0]) for j in SPATIAL_INDICES]
    if momenta:
        moments += [(j, *momenta) for j in SPATIAL_INDICES]
    names = [get_moment_name(*indices) for indices in moments]
    return [*names, *list_flux_derivatives(equation, axes), *FIELD_COMPONENTS]
