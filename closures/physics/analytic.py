"""Analytic closures, for NumPy arrays or tensors.

Each takes N = n/n0 and H = |B|/B0 and returns (p_par, p_perp) in units of p0, where n0, B0 and
p0 describe the upstream plasma.
"""

from math import pi
from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)


def isothermal(N: Array, H: Array) -> tuple[Array, Array]:
    return N, N


def cgl(N: Array, H: Array) -> tuple[Array, Array]:
    """The double-adiabatic laws: p_par = N^3/H^2 and p_perp = N H."""
    return N * (N / H) ** 2, N * H


def le(N: Array, H: Array) -> tuple[Array, Array]:
    """Le's blend of passing (isothermal) and trapped (CGL-like) electrons, by a = N^3/H^2."""
    a = N**3 / H**2
    p_par = N * 2 / (2 + a) + pi / 6 * a * (2 * a / (2 * a + 1))
    return p_par, N / (1 + a) + N * H * a / (a + 1)
